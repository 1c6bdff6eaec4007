"""Finds the programs that the sandbox runs, and downloads them from conda-forge on first use."""

import asyncio
import hashlib
import os
import platform
import re
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from sandbox.errors import SandboxError
from sandbox.servers.versions import DEFAULT_VERSION, VERSIONS

SERVERS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "temporal")
CLIENTS = ("kubectl", "helm")
PROGRESS_SECONDS = 10
USE_YOUR_OWN = f"set TENON_SANDBOX_PATH to the folders that hold your own {', '.join(SERVERS)}"

Report = Callable[[str], object]


@dataclass(frozen=True)
class Toolset:
    """Packages that are downloaded together, into a folder of their own."""

    name: str
    packages: tuple[str, ...]
    programs: tuple[str, ...]
    title: str
    megabytes: int

    @property
    def prefix(self) -> Path:
        # The name changes with the packages, so that two releases of Tenon can share one cache.
        fingerprint = hashlib.sha256(repr((self.packages, _platform())).encode()).hexdigest()[:10]
        return cache_directory() / f"{self.name}-{fingerprint}"

    def missing_from(self, prefix: Path) -> list[str]:
        return [program for program in self.programs if not os.access(prefix / "bin" / program, os.X_OK)]


def toolset_for(kubernetes_version: str | None) -> Toolset:
    version = kubernetes_version or DEFAULT_VERSION
    if version not in VERSIONS:
        raise SandboxError(f"The sandbox cannot run Kubernetes {version}: use one of {', '.join(VERSIONS)}.")
    packages = (
        "etcd >=3.4.16,<4",
        f"kubernetes-server {version}.*",
        f"kubernetes-client {version}.*",
        "kubernetes-helm >=3",
        "temporalio-cli >=1.7,<2",
    )
    return Toolset("sandbox", packages, SERVERS + CLIENTS, f"Kubernetes {version} and Temporal", 220)


SANDBOX = toolset_for(DEFAULT_VERSION)


@dataclass(frozen=True)
class Binaries:
    search_path: str
    """Folders, written as in PATH."""

    def find(self, program: str) -> str:
        found = shutil.which(program, path=self.search_path)
        if found is None:
            raise SandboxError(
                f"{program} is not in {self.search_path}: install it there, "
                "or unset TENON_SANDBOX_PATH to have it downloaded."
            )
        return found

    async def kubernetes_version(self) -> str:
        """Asks the API server's program, which gives a version such as v1.34.3."""
        program = self.find("kube-apiserver")
        process = await asyncio.create_subprocess_exec(program, "--version", stdout=asyncio.subprocess.PIPE)
        output, _ = await process.communicate()
        if not (found := re.search(r"v\d+\.\d+\.\d+", output.decode(errors="replace"))):
            raise SandboxError(f"`{program} --version` names no version: replace that program.")
        return found[0]


def cache_directory() -> Path:
    if chosen := os.environ.get("TENON_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "tenon"


async def ensure_binaries(report: Report, toolset: Toolset = SANDBOX) -> Binaries:
    """The user's own programs if named, or else the cached ones. Only an empty cache uses the network."""
    if os.name != "posix":
        raise SandboxError("The sandbox does not run on Windows itself: run it inside WSL.")
    if own := os.environ.get("TENON_SANDBOX_PATH"):
        folders = (Path(folder).expanduser().absolute() for folder in own.split(os.pathsep) if folder)
        binaries = Binaries(os.pathsep.join(map(str, folders)))
        for program in (each for each in toolset.programs if each not in CLIENTS):
            binaries.find(program)
        return binaries
    prefix = toolset.prefix
    try:
        if toolset.missing_from(prefix):
            await _fill_cache(toolset, report)
    except OSError as error:
        raise SandboxError(
            f"Cannot write the sandbox's programs to {prefix.parent} ({error.strerror or error}): "
            "set TENON_CACHE_DIR to a folder with 1.5 GB free."
        ) from error
    return Binaries(str(prefix / "bin"))


def _platform() -> str:
    return f"{platform.system()} {platform.machine()}"


async def _fill_cache(toolset: Toolset, report: Report) -> None:
    prefix = toolset.prefix
    prefix.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{prefix}.lock")
    if not _try_to_take(lock):
        report("Waiting for another sandbox to finish downloading...")
        while not _try_to_take(lock):
            await asyncio.sleep(0.2)
    # Only a finished download is renamed into place, so an interrupted one is simply begun again.
    staging = Path(f"{prefix}.partial")
    try:
        if not toolset.missing_from(prefix):
            return
        shutil.rmtree(staging, ignore_errors=True)
        report(
            f"Downloading {toolset.title} from conda-forge into {prefix.parent} (about {toolset.megabytes} MB, once)..."
        )
        await _with_progress(asyncio.create_task(_download(staging, toolset)), report)
        if missing := toolset.missing_from(staging / "prefix"):
            raise SandboxError(f"conda-forge's packages for {_platform()} lack {', '.join(missing)}: {USE_YOUR_OWN}.")
        shutil.rmtree(prefix, ignore_errors=True)
        (staging / "prefix").rename(prefix)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        lock.release()


def _try_to_take(lock: FileLock) -> bool:
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    return True


async def _with_progress(download: asyncio.Task[None], report: Report) -> None:
    began = time.monotonic()
    try:
        while not (await asyncio.wait([download], timeout=PROGRESS_SECONDS))[0]:
            # A terminal already shows the installer's own bars.
            if not sys.stderr.isatty():
                report(f"Still downloading ({time.monotonic() - began:.0f} s)...")
    finally:
        download.cancel()
    download.result()


async def _download(staging: Path, toolset: Toolset) -> None:
    # Imported here because it is large, and a warm cache never needs it.
    from rattler import Gateway, VirtualPackage, install, solve
    from rattler.exceptions import SolverError

    bars = sys.stderr.isatty()
    try:
        gateway = Gateway(cache_dir=staging / "index", show_progress=bars)
        records = await solve(
            ["conda-forge"], toolset.packages, gateway=gateway, virtual_packages=VirtualPackage.detect()
        )
        await install(
            records,
            target_prefix=staging / "prefix",
            alternative_target_prefix=toolset.prefix,
            cache_dir=staging / "packages",
            show_progress=bars,
        )
    except SolverError as error:
        raise SandboxError(
            f"conda-forge has no build of the sandbox's programs for {_platform()}: "
            f"use Linux on x86-64, or {USE_YOUR_OWN}."
        ) from error
    except Exception as error:  # rattler's errors share no narrower base class.
        cause = " ".join(str(error).split())[:200]
        raise SandboxError(
            f"The download from conda-forge failed ({cause}): check the network and run this again, or {USE_YOUR_OWN}."
        ) from error
