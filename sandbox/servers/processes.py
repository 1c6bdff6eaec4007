"""Runs servers as child processes that cannot outlive this one."""

import asyncio
import os
import platform
import subprocess
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from sandbox.errors import SandboxError
from sandbox.servers.binaries import Binaries

START_SECONDS = 120
PORT_ATTEMPTS = 4


class PortTaken(SandboxError):
    """Another program took a port between our choosing it and the server's binding it."""


class Processes:
    """The sandbox's servers, by program name."""

    def __init__(self, binaries: Binaries, directory: Path) -> None:
        self._binaries = binaries
        self._directory = directory
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._log_starts: dict[str, int] = {}
        # The servers join this guard's process group, out of reach of a terminal's Ctrl-C.
        # However we die, its input closes and it kills the group.
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", "read _; kill -s KILL 0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self.group = self._guard.pid

    def start(self, program: str, arguments: Sequence[str]) -> None:
        executable = self._binaries.find(program)
        with self._log(program).open("ab" if program in self._log_starts else "wb") as log:
            self._log_starts[program] = log.tell()
            try:
                self._running[program] = subprocess.Popen(
                    [executable, *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=self._directory,
                    env=self._environment(),
                    process_group=self._guard.pid,
                )
            except OSError as error:
                raise SandboxError(f"Cannot run {executable} ({error.strerror}): replace or delete it.") from error

    def is_running(self, program: str) -> bool:
        return program in self._running and self._running[program].poll() is None

    async def stop(self, *programs: str) -> None:
        # Killed outright: a graceful stop takes seconds, and protects nothing that is kept.
        stopping = [self._running.pop(program) for program in programs if program in self._running]
        for process in stopping:
            process.kill()
        while any(process.poll() is None for process in stopping):
            await asyncio.sleep(0.005)

    def process_id(self, program: str) -> int:
        return self._running[program].pid

    def close(self) -> None:
        """Ends everything without yielding, so that a cancellation cannot interrupt it."""
        processes = [*self._running.values(), self._guard]
        self._running.clear()
        for process in processes:
            process.kill()
        for process in processes:
            process.wait()
        if self._guard.stdin:
            self._guard.stdin.close()

    def check(self, *programs: str) -> None:
        """Raises if one of these servers, by default any, has ended without being told to."""
        for program in programs or list(self._running):
            process = self._running.get(program)
            if process is None or process.poll() is None:
                continue
            output = self._log(program).read_bytes()[self._log_starts[program] :]
            if b"address already in use" in output:
                raise PortTaken(f"Another program took a port of {program}: see {self._log(program)} and try again.")
            raise SandboxError(f"{program} ended with status {process.returncode}: see {self._log(program)} for why.")

    async def wait_until(self, is_ready: Callable[[], Awaitable[bool]], *programs: str) -> None:
        deadline = time.monotonic() + START_SECONDS
        # Asked in a task, because whatever took our port may accept the connection and never answer.
        asking = asyncio.ensure_future(is_ready())
        try:
            while time.monotonic() < deadline:
                await asyncio.sleep(0.04)
                self.check(*programs)
                if asking.done():
                    if asking.result():
                        return
                    asking = asyncio.ensure_future(is_ready())
        finally:
            asking.cancel()
        raise SandboxError(f"{programs[0]} was not ready after {START_SECONDS} s: see {self._log(programs[0])}.")

    def _log(self, program: str) -> Path:
        return self._directory / f"{program}.log"

    def _environment(self) -> dict[str, str]:
        # Nothing is inherited: the user's proxies, ETCD_*, TEMPORAL_* and OTEL_* could point outside.
        environment = {"PATH": os.defpath, "HOME": str(self._directory), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        if "GOGC" in os.environ:
            # Go's trade of memory for processor time, which the tests make.
            environment["GOGC"] = os.environ["GOGC"]
        if platform.machine() in ("arm64", "aarch64"):
            environment["ETCD_UNSUPPORTED_ARCH"] = "arm64"
        return environment


async def despite_port_races(start: Callable[[], Awaitable[None]]) -> None:
    for _ in range(PORT_ATTEMPTS - 1):
        try:
            return await start()
        except PortTaken:
            continue
    return await start()
