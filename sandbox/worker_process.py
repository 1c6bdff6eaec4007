"""An unmodified `tenon worker`, run as a child process against a sandbox."""

import asyncio
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import aiohttp

from sandbox.cluster import Sandbox
from sandbox.errors import SandboxError

_START_SECONDS = 120
_STOP_SECONDS = 30
# Only what Python itself needs is inherited: the user's own settings could point outside the sandbox.
_INHERITED = ("HOME", "LANG", "LC_ALL", "TMPDIR", "PYTHONPATH", "LD_LIBRARY_PATH")


class WorkerProcess:
    """Starts at once. `settings` go over the sandbox's own, or stand alone if they are `complete`."""

    def __init__(
        self, sandbox: Sandbox, log: Path, settings: Mapping[str, str] = {}, *, complete: bool = False
    ) -> None:
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        ports = {name: str(sandbox.free_port()) for name in ("HEALTH_PROBE_PORT", "METRICS_PORT")}
        environment = dict(settings) if complete else {**inherited, **sandbox.env, **ports, **settings}
        self.metrics_port = environment["METRICS_PORT"]
        self.metrics_url = f"http://{environment['HEALTH_PROBE_HOST']}:{self.metrics_port}/metrics"
        self.log = log
        self.health_url = f"http://{environment['HEALTH_PROBE_HOST']}:{environment['HEALTH_PROBE_PORT']}"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                # -P, or a folder named `worker` in the current directory would be run instead.
                [sys.executable, "-P", "-m", "worker", "worker"],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                process_group=sandbox.process_group,
            )

    async def until_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while await self.probe("/readyz") != 200:
            if self.process.poll() is not None or time.monotonic() > deadline:
                last_line = "".join(self.log.read_text().splitlines()[-1:])
                raise SandboxError(f"The worker did not become ready. Its last line was: {last_line}")
            await asyncio.sleep(0.1)

    async def probe(self, path: str) -> int | None:
        with suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", self.health_url + path) as reply:
                return reply.status
        return None

    async def stop(self) -> int:
        """Asks it to stop, and returns its exit code."""
        self.process.terminate()
        try:
            return await asyncio.to_thread(self.process.wait, _STOP_SECONDS)
        finally:
            self.kill()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
