"""The demo's script: a sandbox, a worker, a scale-up and a scale-down."""

import asyncio
import shlex
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from rich.console import Console
from temporalio.client import Client

from activities.contract import claim_workflow_id
from domain.apis.formatting import counted
from sandbox.cluster import Sandbox, SandboxOptions
from sandbox.errors import SandboxError
from sandbox.worker_process import WorkerProcess
from worker.cli.demo import manifests
from worker.cli.demo.narrator import Narrator
from worker.cli.stopping import until_signalled
from worker.errors import UnreachableError

# A real node takes minutes to join, and Tenon is slower to give one back than it is here.
_JOIN_SECONDS = 5
_SHORTER_WAITS = "disruption_period=2s,validation=3s,minimum_drain=2s"
_INTERRUPTED = 130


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
        f"The pool is gone. Linode saw {counted(creates, 'create call')} and {counted(deletes, 'delete call')}"
    )


def _print_next_steps(console: Console, sandbox: Sandbox, worker: WorkerProcess, node_claim_name: str) -> None:
    workflow = quote(claim_workflow_id(node_claim_name), safe="")
    console.print("\nThe sandbox stays up until Ctrl-C.", style="bold")
    console.print(f"  That node's story:  {sandbox.temporal.ui_url}/namespaces/default/workflows/{workflow}")
    console.print(f"  The worker's log:   {worker.log}")
    console.print(f"  In another shell:   . {shlex.quote(str(sandbox.env_file))}")
    console.print("                      kubectl scale deployment web --replicas 20")
    console.print("                      kubectl get nodeclaims --watch")
