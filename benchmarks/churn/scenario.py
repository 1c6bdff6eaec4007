"""One run of the scenario, under a worker with default settings."""

import asyncio
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.consolidation.stage import hourly_price, is_idle, until
from benchmarks.consolidation.witness import Witness
from benchmarks.consolidation.workload import Workload
from benchmarks.processes import peak_megabytes, processor_seconds
from domain.apis import names
from sandbox.cluster import Sandbox, SandboxOptions
from sandbox.commits import UnpackedCommit
from sandbox.worker_process import WorkerProcess

_DISRUPTION = {"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]}
# Three periods of the search for disruptions.
_QUIET_SECONDS = 30
_LONGEST_SETTLING_SECONDS = 360
_LONGEST_RUN_SECONDS = 1500


@dataclass(frozen=True)
class Outcome:
    # In dollars an hour: once all pods run, and at the end.
    landed: float
    final: float
    machines: int
    evictions: int
    # False if Tenon was still moving pods when a phase's time was up.
    settled: bool
    worker_seconds: float
    worker_megabytes: float
    temporal_seconds: float
    temporal_megabytes: float


def run(workload: Workload, commit: str | None) -> Outcome:
    with tempfile.TemporaryDirectory() as directory:
        settings = UnpackedCommit.unpack(commit, Path(directory, "source")).settings if commit else {}
        return asyncio.run(_run(workload, Path(directory), settings))


async def _run(workload: Workload, directory: Path, settings: dict[str, str]) -> Outcome:
    async with Sandbox(SandboxOptions(directory / "sandbox")) as sandbox:
        witness, worker = Witness(sandbox.kube, 100), WorkerProcess(sandbox, directory / "worker.log", settings)
        try:
            async with asyncio.timeout(_LONGEST_RUN_SECONDS), asyncio.TaskGroup() as tasks:
                watches = [tasks.create_task(witness.watch_pods()), tasks.create_task(witness.watch_claims())]
                await worker.until_ready()
                landed = await _land(workload, sandbox, witness)
                settled = await _settle(workload, witness)
                for each in workload.halved().of_kind("Deployment"):
                    await sandbox.kube.apply(each)
                settled &= await _settle(workload.halved(), witness)
                for watch in watches:
                    watch.cancel()
            used = [
                measure(process_id)
                for process_id in (worker.process.pid, sandbox.temporal.process_id)
                for measure in (processor_seconds, peak_megabytes)
            ]
        finally:
            worker.kill()
        machines = len(sandbox.linode.calls("create_pool"))
        return Outcome(landed, hourly_price(sandbox), machines, len(witness.evicted), settled, *used)


async def _land(workload: Workload, sandbox: Sandbox, witness: Witness) -> float:
    """Makes every pod pending before the NodePool exists, and returns the bill once they all run."""
    for kind in (names.NODE_CLASS_KIND, "DaemonSet", "Deployment"):
        for each in workload.of_kind(kind):
            await sandbox.kube.apply(each)
    await until(lambda: len(witness.stranded) == sum(workload.replicas.values()))
    [pool] = workload.of_kind("NodePool")
    await sandbox.kube.apply({**pool, "spec": {**pool["spec"], "disruption": _DISRUPTION}})
    await until(lambda: witness.ready() == workload.replicas)
    return hourly_price(sandbox)


async def _settle(workload: Workload, witness: Witness) -> bool:
    began = busy_at = time.monotonic()
    while time.monotonic() - busy_at < _QUIET_SECONDS:
        if time.monotonic() - began > _LONGEST_SETTLING_SECONDS:
            return False
        await asyncio.sleep(0.5)
        if not is_idle(witness) or witness.ready() != workload.replicas:
            busy_at = time.monotonic()
    return True
