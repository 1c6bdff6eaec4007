"""Consolidates a cluster under a 50% budget and PDBs, halves its replicas, and lets it consolidate again."""

import argparse
import asyncio
import sys
import tempfile
from pathlib import Path

from benchmarks.consolidation.stage import Stage
from benchmarks.consolidation.witness import Witness
from benchmarks.consolidation.workload import Workload, manifest
from benchmarks.workloads import PROFILES, generate
from sandbox.cluster import Sandbox, SandboxOptions

_BUDGET_PERCENT = 50
_GUARDED_DEPLOYMENTS = 5
_QUIET_SEARCHES = 10
_MOST_OF_FRESH = 1.15
_LONGEST_RUN_SECONDS = 1800


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.consolidation", description=__doc__)
    parser.add_argument("-f", dest="file", type=Path, help=f"a List in JSON. {Workload.__doc__}")
    parser.add_argument("--profile", choices=list(PROFILES), default="services")
    parser.add_argument("--pods", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--log", type=Path, help="where to keep the worker's log")
    given = parser.parse_args()
    apps = generate(given.profile, given.pods, given.seed)
    workload = Workload.read(given.file) if given.file else Workload.of(apps, "open")
    with tempfile.TemporaryDirectory() as directory:
        failures = asyncio.run(_run(workload, Path(directory), given.log or Path(directory, "worker.log")))
    print("\n".join(failures) or "No PDB or budget was exceeded")
    return int(bool(failures))


async def _run(workload: Workload, directory: Path, log: Path) -> list[str]:
    async with Sandbox(SandboxOptions(directory / "sandbox", join_seconds=1)) as sandbox:
        witness = Witness(sandbox.kube, _BUDGET_PERCENT)
        stage = Stage(sandbox, witness, workload, log)
        guarded = sorted(workload.replicas, key=lambda app: -workload.replicas[app])[:_GUARDED_DEPLOYMENTS]
        try:
            async with asyncio.timeout(_LONGEST_RUN_SECONDS), asyncio.TaskGroup() as tasks:
                informers = [tasks.create_task(witness.watch_pods()), tasks.create_task(witness.watch_claims())]
                await stage.build()
                for app in guarded:
                    spec = {"selector": {"matchLabels": {"app": app}}, "maxUnavailable": 1}
                    await sandbox.kube.apply(manifest("policy/v1", "PodDisruptionBudget", app, spec))
                failures = await _settle("packed by first-fit", workload, stage, witness, guarded)
                failures += await _settle("replicas halved", workload.halved(), stage, witness, guarded)
                for watch in informers:
                    watch.cancel()
        finally:
            stage.stop_worker()
        return [*failures, *witness.breaches]


async def _settle(title: str, workload: Workload, stage: Stage, witness: Witness, guarded: list[str]) -> list[str]:
    before, nodes = stage.hourly_price, len(witness.claims)
    witness.start_counting(workload.replicas, guarded)
    await stage.apply(workload)
    await stage.configure_pool(disruption={"consolidateAfter": "0s", "budgets": [{"nodes": f"{_BUDGET_PERCENT}%"}]})
    await stage.until_running(workload)
    await stage.until_still(3)
    await stage.until_running(workload)
    after, fresh, evictions = stage.hourly_price, workload.fresh_price(), len(witness.evicted)
    print(
        f"{title}: ${before:.3f}/hour on {nodes} nodes became ${after:.3f} on {len(witness.claims)}: "
        f"{after / before:.3f} of that, {after / fresh:.3f} of a fresh plan's ${fresh:.3f}\n"
        f"  {len(witness.decisions)} decisions, {evictions} evictions among {sum(workload.replicas.values())} pods, "
        f"{len(witness.stranded)} successors found no node at first",
        flush=True,
    )
    # A worker remembers a fruitless search, and a new one has to make it again.
    await stage.restart_worker()
    await stage.until_still(_QUIET_SEARCHES)
    late = len(witness.evicted) - evictions
    print(f"  {late} evictions in {_QUIET_SEARCHES} further searches, by a new worker", flush=True)
    failures = [f"{title}: it did not settle"] if late else []
    return failures + ([f"{title}: over {_MOST_OF_FRESH} of a fresh plan"] if after > _MOST_OF_FRESH * fresh else [])


if __name__ == "__main__":
    sys.exit(main())
