"""Tells what happens, in the words of each node's own workflow."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from rich.console import Console
from rich.text import Text
from temporalio.client import Client
from temporalio.service import RPCError

from activities.contract import STATUS, claim_workflow_id
from sandbox.cluster import Sandbox
from sandbox.errors import SandboxError
from sandbox.worker_process import WorkerProcess

_TIMEOUT_SECONDS = 180


class Narrator:
    def __init__(self, console: Console, sandbox: Sandbox, temporal: Client, worker: WorkerProcess) -> None:
        # Each NodeClaim seen so far, with how many lines of its story have been printed.
        self.node_claims: dict[str, int] = {}
        self._console = console
        self._sandbox = sandbox
        self._temporal = temporal
        self._worker = worker
        self._began = time.monotonic()
        self._phases: dict[str, str] = {}

    def chapter(self, title: str) -> None:
        self._console.print(Text(f"\n{title}", "bold"))

    def say(self, text: str, about: str = "") -> None:
        elapsed = f"{time.monotonic() - self._began:5.1f} s  "
        self._console.print(Text.assemble((elapsed, "dim"), (f"{about}  " if about else "", "cyan"), text))

    def all_are(self, phase: str) -> bool:
        return all(self._phases.get(name) == phase for name in self.node_claims)

    async def until(self, condition: Callable[[], Awaitable[bool]], awaited: str) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        with self._console.status(f"Waiting for {awaited}") as spinner:
            while True:
                met = await condition()
                spinner.update(Text(f"Waiting for {await self._print_new_lines() or awaited}"))
                if met:
                    return
                if self._worker.process.poll() is not None or time.monotonic() > deadline:
                    ending = "\n".join(self._worker.log.read_text().splitlines()[-5:])
                    raise SandboxError(f"The demo gave up waiting for {awaited}. The worker's log ends: {ending}")
                await asyncio.sleep(0.25)

    async def _print_new_lines(self) -> str:
        """Prints the new lines of each node's story, and returns what a starting or leaving node waits for."""
        for node_claim in await self._sandbox.kube.list("NodeClaim"):
            self.node_claims.setdefault(node_claim["metadata"]["name"], 0)
        awaited = ""
        for name, told in self.node_claims.items():
            try:
                status = await self._temporal.get_workflow_handle(claim_workflow_id(name)).query(STATUS)
            except RPCError:
                # Its workflow is about to start.
                continue
            for line in status["story"][told:]:
                self.say(line["text"], about=name)
            self.node_claims[name], self._phases[name] = len(status["story"]), status["phase"]
            awaited = awaited or (status["waitingFor"] if status["phase"] != "Serving" else "")
        return awaited
