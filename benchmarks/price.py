"""The price of Tenon's plans over that of Karpenter's packing rule, with the same NodePool and with its best one."""

import itertools
import sys
from statistics import geometric_mean

from benchmarks.first_fit import first_fit
from benchmarks.workloads import POOLS, PROFILES, App, generate, machines, pending_cluster
from domain.scheduling.scheduler import plan_provisioning
from domain.state.options import SchedulingOptions

_SEEDS = (1, 2, 3)
_PODS = (40, 200)
_VCPU_CAPS = (2, 4, 6, 8, 16, 32, 64)


def main() -> int:
    print(f"{'pods':10}{'pool':11}{'count':>6}{'$/h':>8}{'nodes':>7}{'same pool':>11}{'best cap':>10}{'vCPUs':>7}")
    ratios: dict[str, list[tuple[float, float]]] = {pool: [] for pool in POOLS}
    for profile, pool, pods, seed in itertools.product(PROFILES, POOLS, _PODS, _SEEDS):
        apps = generate(profile, pods, seed)
        result = plan_provisioning(pending_cluster(apps, pool), SchedulingOptions())
        if result.unschedulable:
            sys.exit(f"{profile}, seed {seed}: a pod was left out: {result.unschedulable[0].reason}")
        prices = _baselines(apps, pool)
        same, best = prices[max(prices)], min(prices, key=prices.__getitem__)
        ratios[pool].append((result.hourly_price / same, result.hourly_price / prices[best]))
        ours = f"{result.hourly_price:8.3f}{len(result.launches):7}"
        print(f"{profile:10}{pool:11}{pods:6}{ours}{same:11.3f}{prices[best]:10.3f}{best:7}", flush=True)
    for pool, found in ratios.items():
        for title, each in zip(("the same pool", "the best vCPU cap"), zip(*found, strict=True), strict=True):
            print(f"{pool}, over {title}: {geometric_mean(each):.2f} on average, {max(each):.2f} at worst")
    return int(max(best for found in ratios.values() for _, best in found) > 1 + 1e-9)


def _baselines(apps: list[App], pool: str) -> dict[int, float]:
    """Returns the baseline's price under each cap on vCPUs that leaves every pod an instance type."""
    allowed = {cap: machines(pool, cap) for cap in _VCPU_CAPS}
    return {
        cap: sum(machine.price for machine in first_fit(apps, offered))
        for cap, offered in allowed.items()
        if all(any(all(map(int.__le__, app.size, each.room)) for each in offered) for app in apps)
    }


if __name__ == "__main__":
    sys.exit(main())
