"""The demo's script: a sandbox, a worker, a scale-up and a scale-down."""

import asyncio
import shlex
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from rich.console import Console
from rich.text import Text
from temporalio.client import Client
from temporalio.service import RPCError

from activities.contract import STATUS, claim_workflow_id
from domain.apis.formatting import counted
from sandbox.cluster import Sandbox, SandboxOptions
from sandbox.errors import SandboxError
from sandbox.worker_process import WorkerProcess
from worker.cli.demo import manifests
from worker.cli.stopping import until_signalled
from worker.errors import UnreachableError

_TIMEOUT_SECONDS = 180

# A real node takes minutes to join, and Tenon is slower to give one back than it is here.
_JOIN_SECONDS = 5
_SHORTER_WAITS = "disruption_period=2s,validation=3s,minimum_drain=2s"
_INTERRUPTED = 130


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


def run_demo() -> None:
    console = Console(highlight=False, markup=False, soft_wrap=True)
    shown = asyncio.Event()
    try:
        with TemporaryDirectory(prefix="tenon-demo-") as directory:
            asyncio.run(until_signalled(_demo(console, Path(directory), shown)))
    except SandboxError as error:
        raise UnreachableError(str(error)) from error
    if not shown.is_set():
        sys.exit(_INTERRUPTED)


async def _demo(console: Console, directory: Path, shown: asyncio.Event) -> None:
    async with Sandbox(SandboxOptions(directory / "sandbox", _JOIN_SECONDS), report=console.print) as sandbox:
        console.print("Kubernetes and Temporal are real. Linode and its machines are simulated, so nothing is billed.")
        console.print(f"Temporal UI: {sandbox.temporal.ui_url}")
        worker = WorkerProcess(sandbox, directory / "worker.log", {"TENON_TIMING": _SHORTER_WAITS})
        try:
            with console.status("Starting the worker"):
                await worker.until_ready()
            narrator = Narrator(console, sandbox, await Client.connect(sandbox.temporal.address), worker)
            lke_pools_before = set(sandbox.linode.pools)
            await _scale_up(sandbox, narrator)
            await _scale_down(sandbox, narrator, lke_pools_before)
            shown.set()
            if sys.stdin.isatty() and console.is_terminal:
                _print_next_steps(console, sandbox, worker, next(iter(narrator.node_claims)))
                await sandbox.supervise()
        finally:
            worker.kill()


async def _scale_up(sandbox: Sandbox, narrator: Narrator) -> None:
    async def nodes_in_use() -> list[str]:
        pods = await sandbox.kube.list("Pod", "default", labels="app=web")
        return [pod["spec"]["nodeName"] for pod in pods if pod["status"].get("phase") == "Running"]

    async def all_running() -> bool:
        return len(await nodes_in_use()) == manifests.REPLICAS and narrator.all_are("Serving")

    narrator.chapter(f"A Deployment asks for {manifests.REPLICAS} pods of 1 CPU, and no node has room")
    for manifest in (manifests.NODE_CLASS, manifests.NODE_POOL, manifests.DEPLOYMENT):
        await sandbox.kube.apply(manifest)
    await narrator.until(all_running, "the pods to run")
    narrator.say(f"All {manifests.REPLICAS} pods are running on {', '.join(sorted(set(await nodes_in_use())))}")


async def _scale_down(sandbox: Sandbox, narrator: Narrator, lke_pools_before: set[int]) -> None:
    async def given_back() -> bool:
        return set(sandbox.linode.pools) == lke_pools_before and narrator.all_are("Deleted")

    narrator.chapter("The Deployment is scaled to zero")
    await sandbox.kube.patch("Deployment", "web", {"spec": {"replicas": 0}}, "default")
    await narrator.until(given_back, "the node to stay empty for consolidateAfter")
    creates, deletes = (len(sandbox.linode.calls(operation)) for operation in ("create_pool", "delete_pool"))
    narrator.say(
        f"The LKE pool is gone. Linode saw {counted(creates, 'create call')} and {counted(deletes, 'delete call')}"
    )


def _print_next_steps(console: Console, sandbox: Sandbox, worker: WorkerProcess, node_claim_name: str) -> None:
    workflow = quote(claim_workflow_id(node_claim_name), safe="")
    console.print("\nThe sandbox stays up until Ctrl-C.", style="bold")
    console.print(f"  That node's story:  {sandbox.temporal.ui_url}/namespaces/default/workflows/{workflow}")
    console.print(f"  The worker's log:   {worker.log}")
    console.print(f"  In another shell:   . {shlex.quote(str(sandbox.env_file))}")
    console.print("                      kubectl scale deployment web --replicas 20")
    console.print("                      kubectl get nodeclaims --watch")
