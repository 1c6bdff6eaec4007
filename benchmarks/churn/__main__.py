"""Lands 150 pods of 20 Deployments, lets Tenon settle, halves every Deployment, and lets it settle again."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.churn.scenario import Outcome, run
from benchmarks.consolidation.workload import Workload
from benchmarks.workloads import POOLS, web_apps
from domain.scheduling.scheduler import plan_provisioning
from domain.state.options import SchedulingOptions

_COLUMNS = ("planned", "bought", "evicted", "landed", "final", "worker s", "MB", "Temporal s", "MB")
_MOST_OF_PLAN, _MOST_OF_FRESH = 1.05, 1.10


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.churn", description=__doc__)
    parser.add_argument("-f", dest="files", type=Path, nargs="+", help=f"Lists in JSON. {Workload.__doc__}")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--pools", choices=list(POOLS), nargs="+", default=list(POOLS))
    parser.add_argument("--against", metavar="COMMIT", help="also run this commit's worker on each workload")
    parser.add_argument("--jobs", type=int, default=1, help="how many sandboxes run side by side")
    given = parser.parse_args()
    workloads = {file.stem: Workload.read(file) for file in given.files or ()} or {
        f"{pool}-{seed}": Workload.of(web_apps(seed), pool) for pool in given.pools for seed in given.seeds
    }
    commits, misses = [None, *filter(None, [given.against])], []
    print(f"{'':26}" + "".join(f"{each:>11}" for each in _COLUMNS))
    with ProcessPoolExecutor(given.jobs) as processes:
        runs = {name: [processes.submit(run, each, commit) for commit in commits] for name, each in workloads.items()}
        for name, workload in workloads.items():
            ours, *earlier = (each.result() for each in runs[name])
            misses += [f"{name}: {miss}" for miss in _report(name, workload, ours)]
            for theirs in earlier:
                _report(f"  at {given.against}", workload, theirs)
                print(f"  the worker's time is {ours.worker_seconds / theirs.worker_seconds:.2f} of that", flush=True)
    print("\n".join(misses) or "Every run met its targets")
    return int(bool(misses))


def _report(name: str, workload: Workload, outcome: Outcome) -> list[str]:
    """Prints a row, and returns the targets that it misses. The bills are over the price of a plan from no nodes."""
    plan = plan_provisioning(workload.pending(), SchedulingOptions())
    landed, final = outcome.landed / plan.hourly_price, outcome.final / workload.halved().fresh_price()
    used = (outcome.worker_seconds, outcome.worker_megabytes, outcome.temporal_seconds, outcome.temporal_megabytes)
    cells = [
        len(plan.launches),
        outcome.machines,
        outcome.evictions,
        f"{landed:.3f}",
        f"{final:.3f}",
        *map(round, used),
    ]
    row = "".join(f"{each:>11}" for each in cells)
    print(f"{name:26}{row}{'' if outcome.settled else '  (cut short)'}", flush=True)
    missed = {
        "bought over 1.25 times the planned nodes plus two": outcome.machines > 1.25 * len(plan.launches) + 2,
        "evicted over half of the pods": outcome.evictions > sum(workload.replicas.values()) / 2,
        f"landed over {_MOST_OF_PLAN} of the plan": landed > _MOST_OF_PLAN,
        f"ended over {_MOST_OF_FRESH} of a fresh plan": final > _MOST_OF_FRESH,
        "did not settle": not outcome.settled,
    }
    return [target for target, is_missed in missed.items() if is_missed]


if __name__ == "__main__":
    sys.exit(main())
