"""What 1,000 PodDisruptionBudgets add to one search for a disruption, on 250 nodes and 5,000 pods."""

import sys
import time
from dataclasses import replace

from benchmarks.search import tight_cluster
from domain.apis.pod import Pod
from domain.apis.workloads import PodDisruptionBudget
from domain.disruption.candidates import find_candidates
from domain.disruption.search import propose
from domain.state.cluster import Cluster
from domain.state.learned import State
from domain.state.options import SchedulingOptions

_BUDGETS = 1000
_MOST_RATIO = 1.5
_SEEDS = (1, 2, 3)
_REPEATS = 3


def main() -> int:
    print(f"{'seed':>4}{'without':>9}{'with':>7}{'ratio':>7}")
    ratios = []
    for seed in _SEEDS:
        cluster = tight_cluster(seed)
        pods = [_labelled(pod, number * _BUDGETS // len(cluster.pods)) for number, pod in enumerate(cluster.pods)]
        without = replace(cluster, pods=pods)
        guarded = replace(without, pdbs=[_budget(number, pods[0].namespace) for number in range(_BUDGETS)])
        plain, slowed = (min(_seconds(each) for _ in range(_REPEATS)) for each in (without, guarded))
        ratios.append(slowed / plain)
        print(f"{seed:4}{plain:9.2f}{slowed:7.2f}{ratios[-1]:7.2f}", flush=True)
    print(f"with over without: {max(ratios):.2f} at worst (at most {_MOST_RATIO})")
    return int(max(ratios) > _MOST_RATIO)


def _labelled(pod: Pod, number: int) -> Pod:
    labels = {**pod.labels, "chart": "shared", "release": str(number)}
    return pod.model_copy(update={"metadata": pod.metadata.model_copy(update={"labels": labels})})


def _budget(number: int, namespace: str) -> PodDisruptionBudget:
    """Returns one that allows an eviction, so that the search has the same work to do."""
    selector = {"matchLabels": {"chart": "shared", "release": str(number)}}
    return PodDisruptionBudget.model_validate(
        {
            "metadata": {"name": f"budget-{number}", "namespace": namespace},
            "spec": {"selector": selector, "maxUnavailable": 1},
            "status": {"disruptionsAllowed": 1},
        }
    )


def _seconds(cluster: Cluster) -> float:
    # A copy has built none of its indexes yet, like a worker's new snapshot.
    fresh, start = replace(cluster), time.process_time()
    propose(fresh, find_candidates(fresh, State()), SchedulingOptions(max_nodes=500))
    return time.process_time() - start


if __name__ == "__main__":
    sys.exit(main())
