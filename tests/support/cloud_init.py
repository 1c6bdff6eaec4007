"""cloud-init's own schema: that of an installed cloud-init, or else of the distribution's package, fetched once.

cloud-init is on neither PyPI nor conda-forge. The package is only unpacked, which needs no root.
"""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock

from sandbox.servers.binaries import cache_directory

SCHEMA = "usr/lib/python3*/*-packages/cloudinit/config/schemas/schema-cloud-config-v1.json"
VARIABLE = "TENON_CLOUD_INIT_SCHEMA"


def cloud_init_schema(proxies):
    path = os.environ.get(VARIABLE) or next(Path("/").glob(SCHEMA), None) or _cached(proxies)
    return json.loads(Path(path).read_text())


def _cached(proxies):
    cached = cache_directory() / "schema-cloud-config-v1.json"
    cached.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{cached}.lock"):
        if not cached.exists():
            with tempfile.TemporaryDirectory(dir=cached.parent) as folder:
                _unpack(Path(folder), proxies).rename(cached)
    return cached


def _unpack(folder, proxies):
    fix = f"install cloud-init, or set {VARIABLE} to a copy of its schema-cloud-config-v1.json"
    if shutil.which("apt-get") is None:
        pytest.fail(f"Without apt-get, cloud-init's schema cannot be fetched: {fix}")
    (folder / "lists" / "partial").mkdir(parents=True)
    # Lists of its own, since the machine's may be missing or old, and only root could update them.
    apt = ["apt-get", "-o", f"Dir::State::Lists={folder}/lists", "-o", f"Dir::Cache={folder}/cache"]

    def run(*command):
        done = subprocess.run(
            command, cwd=folder, env=os.environ | proxies, capture_output=True, text=True, check=False
        )
        return done.stderr

    # An update fails as a whole when any one source does, so only the outcome is judged.
    errors = run(*apt, "update")
    # Newer releases keep the code in the second package, and older ones do not have it.
    errors += run(*apt, "download", "cloud-init") + run(*apt, "download", "cloud-init-base")
    for package in folder.glob("*.deb"):
        errors += run("dpkg-deb", "--extract", package, "unpacked")
    return next((folder / "unpacked").glob(SCHEMA), None) or pytest.fail(f"{errors}\nNo schema was fetched: {fix}")
