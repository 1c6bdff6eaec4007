"""python -m benchmarks.billing [--seed N ...] [--pool P] [--days D]"""

import argparse

from benchmarks.billing.karpenter import KarpenterRules
from benchmarks.billing.load import DAY, load
from benchmarks.billing.tenon import Tenon
from benchmarks.billing.world import CONSOLIDATE_AFTER, Autoscaler, World
from benchmarks.workloads import POOLS, machines


def compare(seed: int, pool: str, days: float) -> None:
    autoscalers: dict[str, Autoscaler] = {
        "Karpenter's rules": KarpenterRules(machines(pool), CONSOLIDATE_AFTER),
        "  with consolidateAfter: 30m": KarpenterRules(machines(pool), 1800),
        "Tenon": Tenon(pool, hourly=False),
        "Tenon, billing hourly": Tenon(pool, hourly=True),
    }
    print(f"{f'Seed {seed}, {days:g} days':30}   Billed  Of the first  Mean wait  Machines  Evictions")
    baseline = 0.0
    for name, autoscaler in autoscalers.items():
        world = World(autoscaler, seed)
        world.run(load(seed, days), int(days * DAY))
        baseline = baseline or world.dollars
        print(
            f"{name:30} {f'${world.dollars:.2f}':>8} {world.dollars / baseline:13.2f} "
            f"{world.waited / world.pods:8.0f} s {world.machines:9} {world.evictions:10}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="What bursty load is billed, and how long its pods wait.")
    parser.add_argument("--seed", type=int, nargs="+", default=[1])
    parser.add_argument("--pool", choices=list(POOLS), default="tuned")
    parser.add_argument("--days", type=float, default=3)
    arguments = parser.parse_args()
    for each in arguments.seed:
        compare(each, arguments.pool, arguments.days)
