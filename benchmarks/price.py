"""The price of Tenon's plans over that of Karpenter's packing rule, for the same pods and plans."""

import itertools
import sys
from statistics import geometric_mean

from benchmarks.first_fit import first_fit
from benchmarks.workloads import FAMILIES, PROFILES, generate, machines, pending_cluster
from domain.scheduling.scheduler import plan_provisioning
from domain.state.options import SchedulingOptions

_SEEDS = (1, 2, 3)
_PODS = (40, 200)


def main() -> int:
    print(f"{'pods':10}{'plans':11}{'count':>6}{'$/h':>8}{'nodes':>7}{'baseline':>10}{'nodes':>7}{'ratio':>7}")
    ratios: dict[str, list[float]] = {families: [] for families in FAMILIES}
    for profile, families, pods, seed in itertools.product(PROFILES, FAMILIES, _PODS, _SEEDS):
        apps = generate(profile, pods, seed)
        result = plan_provisioning(pending_cluster(apps, families), SchedulingOptions())
        if result.unschedulable:
            sys.exit(f"{profile}, seed {seed}: a pod was left out: {result.unschedulable[0].reason}")
        baseline = first_fit(apps, machines(families))
        price = sum(machine.price for machine in baseline)
        ratios[families].append(result.hourly_price / price)
        ours, theirs = f"{result.hourly_price:8.3f}{len(result.launches):7}", f"{price:10.3f}{len(baseline):7}"
        print(f"{profile:10}{families:11}{pods:6}{ours}{theirs}{ratios[families][-1]:7.2f}", flush=True)
    for families, found in ratios.items():
        print(f"plans {families}: {geometric_mean(found):.2f} of the baseline on average, {max(found):.2f} at worst")
    return int(max(map(max, ratios.values())) > 1 + 1e-9)


if __name__ == "__main__":
    sys.exit(main())
