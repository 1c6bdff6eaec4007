"""Planning time: against a bare first-fit loop, and as pods with spread and affinity rules grow tenfold."""

import sys
import time
from statistics import median

from benchmarks.first_fit import first_fit
from benchmarks.workloads import App, generate, machines, pending_cluster
from domain.scheduling.scheduler import plan_provisioning
from domain.state.options import SchedulingOptions

_MOST_GROWTH = 12
_SEEDS = (1, 2, 3)


def _planning_seconds(apps: list[App]) -> float:
    cluster = pending_cluster(apps, "open")
    # Processor time, so that other work on the machine does not count.
    start = time.process_time()
    result = plan_provisioning(cluster, SchedulingOptions(max_nodes=500))
    seconds = time.process_time() - start
    if result.unschedulable:
        sys.exit(f"{len(result.unschedulable)} pods were left out: {result.unschedulable[0].reason}")
    return seconds


def main() -> int:
    # The first large plan loads the solver.
    _planning_seconds(generate("services", 100, 0))
    print(f"one pod: {_planning_seconds(generate('services', 1, 0)) * 1000:.0f} ms")

    apps = generate("services", 10_000, 1)
    start = time.process_time()
    first_fit(apps, machines("open"))
    baseline, ours = time.process_time() - start, _planning_seconds(apps)
    shapes = len({app.size for app in apps})
    print(f"10,000 pods of {shapes} sizes: {ours:.1f} s, {ours / baseline:.1f} times first-fit's {baseline:.1f} s")

    small, large = (
        median(_planning_seconds(generate("services", pods, seed, with_rules=True)) for seed in _SEEDS)
        for pods in (1_000, 10_000)
    )
    print(f"with rules: 1,000 pods {small:.1f} s, 10,000 pods {large:.1f} s: {large / small:.1f} times (at most 12)")
    return int(large / small > _MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
