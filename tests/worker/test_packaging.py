"""What an installation gives, and what the image does without."""

import os
import re
import subprocess
import sys
import tomllib

import pytest

from tests.support.chart import ROOT
from worker.cli.sandbox import SANDBOX_LIBRARIES

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# None in sys.modules makes a module look as if it were not installed.
AS_IN_THE_IMAGE = f"import sys; sys.modules.update(dict.fromkeys({list(SANDBOX_LIBRARIES.values())}))\n"
IMPORT_ALL = """
import importlib, pkgutil, zoneinfo
for package in ("domain", "activities", "workflows", "worker"):
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        if module.name not in ("worker.__main__", "worker.cli.demo.run"):
            importlib.import_module(module.name)
print(zoneinfo.ZoneInfo("Europe/Berlin"), "worker.runtime.main" in sys.modules)
"""


def run_as_in_the_image(code, *arguments):
    # An empty PYTHONTZPATH hides the system's time zones, which a base image need not have.
    environment = {**os.environ, "PYTHONTZPATH": ""}
    command = [sys.executable, "-c", AS_IN_THE_IMAGE + code, *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=120)


def test_pip_installs_the_sandboxs_libraries_and_the_image_does_not():
    dependencies = {re.match(r"[\w-]+", each)[0] for each in PROJECT["dependencies"]}
    dockerfile = (ROOT / "Dockerfile").read_text()

    assert set(re.findall(r"--no-install-package ([\w-]+)", dockerfile)) == set(SANDBOX_LIBRARIES) < dependencies
    assert {line.split()[-1] for line in dockerfile.splitlines() if "uv sync" in line} == {"$LEFT_OUT"}
    assert PROJECT["scripts"]["kubectl-tenon"] == PROJECT["scripts"]["tenon"]


def test_all_but_the_demo_imports_in_the_image_and_time_zones_work_there():
    result = run_as_in_the_image(IMPORT_ALL)

    assert result.stdout == "Europe/Berlin True\n", result.stderr


@pytest.mark.parametrize("command", ["demo", "sandbox"])
def test_in_the_image_the_sandbox_says_where_to_get_it(tmp_path, command):
    arguments = ["demo"] if command == "demo" else ["sandbox", "up", "--dir", str(tmp_path)]

    result = run_as_in_the_image("from worker.cli.main import app; app()", *arguments)

    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "pip install ." in result.stderr
