import asyncio

import pytest

from sandbox.cluster import Sandbox, SandboxOptions
from sandbox.errors import SandboxError
from sandbox.servers import binaries


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.delenv("TENON_SANDBOX_PATH", raising=False)
    monkeypatch.setenv("TENON_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def write_programs(folder, programs):
    folder.mkdir(parents=True)
    for program in programs:
        (folder / program).touch(mode=0o755)


async def test_an_interrupted_download_is_done_again_once_for_all_who_wait(cache, monkeypatch):
    downloads = []
    begun = asyncio.Event()

    async def download(staging, _):
        downloads.append(staging)
        write_programs(staging / "prefix" / "bin", binaries.SERVERS + binaries.CLIENTS)
        if not begun.is_set():
            begun.set()
            await asyncio.Future()

    monkeypatch.setattr(binaries, "_download", download)
    interrupted = asyncio.create_task(binaries.ensure_binaries(print))
    await begun.wait()
    waiting = [asyncio.create_task(binaries.ensure_binaries(print)) for _ in range(2)]
    interrupted.cancel()

    first, second = await asyncio.gather(*waiting)

    assert first == second == await binaries.ensure_binaries(print)
    assert first.find("etcd").startswith(str(cache))
    assert len(downloads) == 2


@pytest.mark.parametrize(
    ("failure", "message"),
    [("SolverError", "no build of the sandbox's programs"), ("GatewayError", "check the network")],
)
async def test_a_failed_download_says_what_to_do(cache, monkeypatch, failure, message):
    import rattler.exceptions

    async def solve(*_, **__):
        raise getattr(rattler.exceptions, failure)("first line\nsecond line")

    monkeypatch.setattr(rattler, "solve", solve)

    with pytest.raises(SandboxError, match=f"^[^\n]*{message}[^\n]*TENON_SANDBOX_PATH[^\n]*$"):
        await binaries.ensure_binaries(print)


async def test_the_users_own_programs_are_used_and_a_missing_one_is_named(cache, tmp_path, monkeypatch):
    write_programs(tmp_path / "own", set(binaries.SERVERS) - {"kube-scheduler"})
    monkeypatch.setenv("TENON_SANDBOX_PATH", f"{tmp_path / 'own'}:{tmp_path / 'more'}")
    with pytest.raises(SandboxError, match="kube-scheduler is not in"):
        await binaries.ensure_binaries(print)

    write_programs(tmp_path / "more", ["kube-scheduler"])

    assert (await binaries.ensure_binaries(print)).find("etcd") == str(tmp_path / "own" / "etcd")
    assert not cache.exists()


async def test_the_users_own_programs_must_be_of_the_version_that_is_asked_for(cache, tmp_path, monkeypatch):
    write_programs(tmp_path / "own", binaries.SERVERS)
    (tmp_path / "own" / "kube-apiserver").write_text("#!/bin/sh\necho Kubernetes v1.35.1\n")
    monkeypatch.setenv("TENON_SANDBOX_PATH", str(tmp_path / "own"))

    with pytest.raises(SandboxError, match=r"holds Kubernetes v1\.35\.1: unset TENON_SANDBOX_PATH to have 1\.31"):
        await Sandbox(SandboxOptions(tmp_path / "sandbox", kubernetes_version="1.31")).__aenter__()


async def test_a_cache_that_cannot_be_written_is_explained(cache):
    cache.write_text("a file")

    with pytest.raises(SandboxError, match="TENON_CACHE_DIR"):
        await binaries.ensure_binaries(print)
