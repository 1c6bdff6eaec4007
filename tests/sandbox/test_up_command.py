"""`tenon sandbox up`, run as its user runs it."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.waiting import eventually

UP = [str(Path(sys.executable).with_name("tenon")), "sandbox", "up"]


def run(*command):
    return subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=120, check=False)


def processes_in(directory):
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cwd").readlink().is_relative_to(directory):
                found[(process / "comm").read_text().strip()] = int(process.name)
        except OSError:
            continue
    return found


def rewritten(path, old_text):
    try:
        return path.read_text() != old_text
    except FileNotFoundError:
        return False


async def while_running(process, check):
    def check_both():
        if process.poll() is not None:
            pytest.fail(f"It ended early: {process.stderr.read()}")
        return check()

    return await eventually(check_both, timeout=120)


@pytest.fixture
def launch(sandbox_binaries, tmp_path):
    launched = []

    def launch(directory):
        # Its own process group stands in for a terminal's foreground job.
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        launched.append(subprocess.Popen([*UP, "--dir", directory], cwd=tmp_path, process_group=0, **pipes))
        return launched[-1]

    yield launch
    for process in launched:
        process.kill()
        process.communicate()


@pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")
@pytest.mark.slow
async def test_it_serves_a_shell_survives_a_kill_and_leaves_nothing_running(launch, tmp_path):
    directory = tmp_path / "it's a $(folder)"
    directory.mkdir()
    (directory / "notes.txt").write_text("mine")
    env_file = directory / "env"

    killed = launch(directory)
    await while_running(killed, env_file.exists)
    assert {"etcd", "kube-apiserver", "temporal"} <= processes_in(tmp_path).keys()
    second = run(*UP, "--dir", directory)
    assert (second.returncode, "already running" in second.stderr, env_file.exists()) == (1, True, True)
    stale = env_file.read_text()
    killed.kill()
    await eventually(lambda: not processes_in(tmp_path), what="the servers to follow their parent")

    again = launch(directory)
    await while_running(again, lambda: rewritten(env_file, stale))
    script = '. "$0" && kubectl get nodepools,nodes -o name && helm list && temporal operator cluster health'
    shell = run("sh", "-c", script, env_file)
    assert shell.returncode == 0, shell.stderr
    assert "node/lke" in shell.stdout
    again.terminate()
    output, errors = again.communicate(timeout=30)

    assert (again.returncode, errors) == (0, "")
    assert "Temporal UI" in output
    assert processes_in(tmp_path) == {}
    assert not env_file.exists()
    assert (directory / "notes.txt").read_text() == "mine"


@pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")
@pytest.mark.parametrize("event", ["Ctrl-C", "etcd dies"])
async def test_an_interrupted_start_ends_in_order(launch, tmp_path, event):
    process = launch(tmp_path)
    etcd = await while_running(process, lambda: processes_in(tmp_path).get("etcd"))

    if event == "Ctrl-C":
        os.killpg(process.pid, signal.SIGINT)
    else:
        os.kill(etcd, signal.SIGKILL)
    _, errors = process.communicate(timeout=60)

    if event == "Ctrl-C":
        assert (process.returncode, errors) == (0, "")
    else:
        assert (process.returncode, errors.count("\n"), "etcd.log" in errors) == (1, 1, True)
    assert processes_in(tmp_path) == {}


@pytest.mark.parametrize(
    ("flag", "value"),
    [("--tier", "premium"), ("--mode", "vm"), ("--join-seconds", "-1"), ("--kubernetes-version", "1.35")],
)
def test_an_unsupported_option_is_named(tmp_path, flag, value):
    result = run(*UP, "--dir", tmp_path / "new", flag, value)

    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert f"{flag} " in result.stderr
    assert value in result.stderr
    assert flag != "--kubernetes-version" or "1.31, 1.32, 1.33, 1.34" in result.stderr
    assert not (tmp_path / "new").exists()
