"""One search for savings on 250 nodes and 5,000 pods: against planning those pods, and beside a new pod's round."""

import math
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import median

from benchmarks.workloads import generate, pending_cluster
from domain.apis.nodepool import Budget, DisruptionSettings
from domain.disruption.candidates import Proposal, find_candidates
from domain.disruption.search import propose
from domain.explain.preview import carried_out
from domain.scheduling.scheduler import plan_provisioning
from domain.state.cluster import Cluster
from domain.state.learned import State
from domain.state.options import SchedulingOptions

_PODS = 5_000
_NODES = 250
_MOST_OF_PLANNING = 5
_SEEDS = (1, 2, 3)
_OPTIONS = SchedulingOptions(max_nodes=500)


def main() -> int:
    # The first large plan loads the solver.
    plan_provisioning(pending_cluster(generate("services", 100, 0), "open"), _OPTIONS)
    print(f"{'cluster':18}{'seed':>5}{'nodes':>7}{'pods':>7}{'plan':>7}{'search':>8}{'ratio':>7}  found")
    ratios = []
    for seed in _SEEDS:
        for title, cluster in (("tightly packed", tight_cluster(seed)), ("a fifth scaled in", _thinned(seed))):
            planning = _planning_seconds(cluster)
            start = time.process_time()
            found = _search(cluster)
            searching = time.process_time() - start
            ratios.append(searching / planning)
            move = f"{len(found.candidates)} nodes to {len(found.launches)}" if found else "nothing"
            size = f"{len(cluster.nodes):7}{len(cluster.pods):7}"
            print(f"{title:18}{seed:5}{size}{planning:7.1f}{searching:8.1f}{ratios[-1]:7.2f}  {move}", flush=True)
    print(f"search over planning: {median(ratios):.2f} in the middle, {max(ratios):.2f} at worst (at most 5)")
    _report_new_pod(tight_cluster(_SEEDS[0]))
    return int(max(ratios) > _MOST_OF_PLANNING)


def _search(cluster: Cluster) -> Proposal | None:
    return propose(cluster, find_candidates(cluster, State()), _OPTIONS).proposal


def _report_new_pod(cluster: Cluster) -> None:
    """In two threads that share Python's lock, as in a worker whose search has no patience left to rest."""
    [newcomer] = pending_cluster([replace(generate("jobs", 1, 0)[0], name="new", size=(30_000, 1000, 1))], "open").pods

    def round_seconds() -> float:
        start = time.perf_counter()
        plan_provisioning(replace(cluster, pods=[*cluster.pods, newcomer]), _OPTIONS)
        return time.perf_counter() - start

    alone, beside = median(round_seconds() for _ in range(5)), list[float]()
    with ThreadPoolExecutor(1) as thread:
        search = thread.submit(_search, cluster)
        while not beside or not search.done():
            beside.append(round_seconds())
    print(
        f"a new pod's round: {alone:.2f} s alone, {median(beside):.2f} s beside a search "
        f"({median(beside) / alone:.1f} times); {len(beside)} rounds ended or began during the one search"
    )


def tight_cluster(seed: int, pods: int = _PODS) -> Cluster:
    """Tenon's own plan, held to the node count. Every node is a candidate, and the budget allows them all."""
    pending = pending_cluster(generate("services", pods, seed), "open")
    free = DisruptionSettings(budgets=(Budget(nodes="100%"),))
    spec = pending.node_pools[0].spec.model_copy(update={"disruption": free})
    pending = replace(pending, node_pools=[pending.node_pools[0].model_copy(update={"spec": spec})])
    # A plan leaves the last tenth of the cap unused.
    plan = plan_provisioning(pending, SchedulingOptions(max_nodes=math.floor(_NODES / 0.9)))
    launches = {f"node-{number}": launch for number, launch in enumerate(plan.launches)}
    return carried_out(pending, launches=launches, placements=(), removed=())


def _thinned(seed: int) -> Cluster:
    cluster = tight_cluster(seed, _PODS * 5 // 4)
    return replace(cluster, pods=random.Random(seed).sample(list(cluster.pods), _PODS))


def _planning_seconds(cluster: Cluster) -> float:
    pending = carried_out(cluster, launches={}, placements=(), removed={claim.name for claim in cluster.node_claims})
    # Processor time, so that other work on the machine does not count.
    start = time.process_time()
    plan_provisioning(pending, _OPTIONS)
    return time.process_time() - start


if __name__ == "__main__":
    sys.exit(main())
