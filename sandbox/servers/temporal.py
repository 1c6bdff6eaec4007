"""Temporal's development server, with its web UI."""

from pathlib import Path

import aiohttp

from sandbox.servers.ports import LOOPBACK, Ports
from sandbox.servers.processes import Processes, despite_port_races

FLAGS = (
    f"--ip={LOOPBACK}",
    "--db-filename=temporal.db",
    # These three more than double the throughput.
    "--sqlite-pragma=journal_mode=WAL",
    "--sqlite-pragma=synchronous=OFF",
    "--dynamic-config-value=history.transferProcessorMaxPollRPS=1000",
    "--dynamic-config-value=frontend.enableServerVersionCheck=false",
)


class Temporal:
    namespace = "default"

    def __init__(self, processes: Processes, ports: Ports, directory: Path) -> None:
        self._processes = processes
        self._ports = ports
        self._directory = directory
        self._port_flags: dict[str, int] = {}

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self._port_flags['port']}"

    @property
    def ui_url(self) -> str:
        return f"http://{LOOPBACK}:{self._port_flags['ui-port']}"

    @property
    def metrics_url(self) -> str:
        return f"http://{LOOPBACK}:{self._port_flags['metrics-port']}/metrics"

    @property
    def process_id(self) -> int:
        return self._processes.process_id("temporal")

    async def start_on_new_ports(self) -> None:
        async def attempt() -> None:
            self._port_flags = {flag: self._ports.take() for flag in ("port", "ui-port", "http-port", "metrics-port")}
            self._delete_database()
            await self._launch()

        await despite_port_races(attempt)

    async def start(self) -> None:
        """Starts again on the same ports, with the database as it was left."""
        # The server picks further ports for its inner services, and can lose those races itself.
        await despite_port_races(self._launch)

    async def stop(self) -> None:
        await self._processes.stop("temporal")

    async def wipe(self) -> None:
        """Restarts with an empty database."""
        await self.stop()
        self._delete_database()
        await self.start()

    def _delete_database(self) -> None:
        for suffix in ("", "-wal", "-shm", "-journal"):
            (self._directory / f"temporal.db{suffix}").unlink(missing_ok=True)

    async def _launch(self) -> None:
        if not self._processes.is_running("temporal"):
            ports = [f"--{flag}={port}" for flag, port in self._port_flags.items()]
            self._processes.start("temporal", ["server", "start-dev", *ports, *FLAGS])
        await self._processes.wait_until(self._is_ready, "temporal")

    async def _is_ready(self) -> bool:
        urls = (
            f"http://{LOOPBACK}:{self._port_flags['http-port']}/api/v1/namespaces/{self.namespace}",
            f"{self.ui_url}/api/v1/settings",
        )
        try:
            async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=5), raise_for_status=True) as session:
                for url in urls:
                    async with session.get(url):
                        pass
        except (aiohttp.ClientError, TimeoutError):
            return False
        return True
