"""The price of Tenon's plans over that of Karpenter's packing rule, with the same NodePool and with its best one.

Tenon chooses by what a month costs, and Karpenter by the hour. Both are shown. A month must not cost more.
"""

import itertools
import sys
from collections import defaultdict
from operator import attrgetter
from statistics import geometric_mean

from benchmarks.first_fit import first_fit
from benchmarks.workloads import POOLS, PROFILES, App, Machine, generate, machine_of, machines, pending_cluster
from domain.scheduling.scheduler import plan_provisioning
from domain.state.options import SchedulingOptions

_SEEDS = (1, 2, 3)
_PODS = (40, 200)
_VCPU_CAPS = (2, 4, 6, 8, 16, 32, 64)
_BEST = "the best vCPU cap"
_PRICES = {"hour": attrgetter("price"), "month": attrgetter("steady_price")}


def main() -> int:
    ratios: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    for profile, pool, pods, seed in itertools.product(PROFILES, POOLS, _PODS, _SEEDS):
        apps = generate(profile, pods, seed)
        result = plan_provisioning(pending_cluster(apps, pool), SchedulingOptions())
        if result.unschedulable:
            sys.exit(f"{profile}, seed {seed}: a pod was left out: {result.unschedulable[0].reason}")
        ours, baselines = [machine_of(each.instance_type) for each in result.launches], _baselines(apps, pool)
        for period, price_of in _PRICES.items():
            prices = {cap: sum(map(price_of, bought)) for cap, bought in baselines.items()}
            ratios[period, pool, "the same pool"].append(sum(map(price_of, ours)) / prices[max(prices)])
            ratios[period, pool, _BEST].append(sum(map(price_of, ours)) / min(prices.values()))
    for (period, pool, title), each in sorted(ratios.items()):
        print(f"by the {period}, {pool}, over {title}: {geometric_mean(each):.2f} on average, {max(each):.3f} at worst")
    return int(max(max(ratios["month", pool, _BEST]) for pool in POOLS) > 1 + 1e-6)


def _baselines(apps: list[App], pool: str) -> dict[int, list[Machine]]:
    """Returns what the baseline buys under each cap on vCPUs that leaves every pod an instance type."""
    allowed = {cap: machines(pool, cap) for cap in _VCPU_CAPS}
    return {
        cap: first_fit(apps, offered)
        for cap, offered in allowed.items()
        if all(any(all(map(int.__le__, app.size, each.room)) for each in offered) for app in apps)
    }


if __name__ == "__main__":
    sys.exit(main())
