"""One sandbox for each test process, and an environment that cannot lead outside it."""

import os
import socket
from unittest import mock

import pytest

from sandbox.cluster import Sandbox, SandboxOptions
from sandbox.servers.binaries import ensure_binaries, toolset_for
from sandbox.servers.versions import DEFAULT_VERSION, VERSIONS, serves_dra

OUTWARD_PREFIXES = ("LINODE_", "TEMPORAL_", "KUBERNETES_", "OTEL_", "HELM_", "CLUSTER_", "KARPENTER_")
PROXIES = pytest.StashKey[dict]()


def pytest_addoption(parser):
    parser.addoption("--kubernetes-version", choices=VERSIONS, help=f"of the sandbox (default {DEFAULT_VERSION})")


def pytest_configure(config):
    config.stash[PROXIES] = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session):
    """Runs before any test module is imported, as clients read their defaults then, but after xdist has forked."""
    for name in list(os.environ):
        if name.startswith(OUTWARD_PREFIXES) or name in session.config.stash[PROXIES]:
            del os.environ[name]
    # Bound but not listening: ours, and sure to refuse.
    dead_end = socket.socket()
    dead_end.bind(("127.0.0.1", 0))
    session.config.add_cleanup(dead_end.close)
    address = "{}:{}".format(*dead_end.getsockname())
    os.environ.update(KUBECONFIG=os.devnull, LINODE_URL=f"http://{address}", TEMPORAL_ADDRESS=address)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    version = config.getoption("kubernetes_version") or DEFAULT_VERSION
    for item in items:
        if item.get_closest_marker("dra") and not serves_dra(version):
            item.add_marker(pytest.mark.skip(reason=f"Kubernetes {version} has no resource.k8s.io/v1"))
        if "sandbox_binaries" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.sandbox)


@pytest.fixture(scope="session")
def download(pytestconfig):
    """Finds a toolset in the cache. A first download is the only step that may use the user's proxy."""

    async def download(toolset):
        with mock.patch.dict(os.environ, pytestconfig.stash[PROXIES]):
            return await ensure_binaries(print, toolset)

    return download


@pytest.fixture(scope="session")
async def sandbox_binaries(download, pytestconfig):
    return await download(toolset_for(pytestconfig.getoption("kubernetes_version")))


@pytest.fixture(scope="session")
def new_sandbox(sandbox_binaries, pytestconfig):
    version = pytestconfig.getoption("kubernetes_version")
    return lambda directory: Sandbox(SandboxOptions(directory, join_seconds=0.3, kubernetes_version=version))


@pytest.fixture(scope="session")
async def running_sandbox(new_sandbox, tmp_path_factory):
    async with new_sandbox(tmp_path_factory.mktemp("sandbox")) as running:
        yield running


@pytest.fixture
async def sandbox(running_sandbox, monkeypatch):
    """The sandbox in its starting state, with the environment pointing at it."""
    await running_sandbox.reset()
    for name, value in running_sandbox.env.items():
        monkeypatch.setenv(name, value)
    return running_sandbox


@pytest.fixture
async def spare_sandbox(new_sandbox, tmp_path):
    """A sandbox for one test, which may do what no reset undoes, such as deleting the CRDs."""
    async with new_sandbox(tmp_path / "sandbox") as running:
        yield running
