"""One seed of the comparison with kube-scheduler and the Eviction API."""

import random
from collections import Counter
from dataclasses import dataclass, field

from sandbox.tasks import together
from tests.comparison.clusters import mixed_cluster
from tests.comparison.eviction import compare_eviction
from tests.comparison.placement import compare_placement
from tests.support.scheduler_trial import Trial


@dataclass
class Outcome:
    seed: int
    counts: Counter = field(default_factory=Counter)
    disagreements: list = field(default_factory=list)


async def compare(sandbox, cache, seed):
    case, old_nodes = mixed_cluster(seed)
    trial, outcome = Trial(sandbox, cache, f"seed-{seed}", case), Outcome(seed)
    await trial.prepare()
    await compare_placement(trial, old_nodes, outcome)
    await _clear(trial)
    await compare_eviction(trial, random.Random(seed), outcome)
    await _clear(trial)
    return outcome


async def _clear(trial):
    """Leaves the namespace, whose deletion would cost more than the whole seed, and what does no harm in it."""
    for group, plural in (("apis/apps/v1", "daemonsets"), ("apis/apps/v1", "deployments"), ("api/v1", "pods")):
        path = f"/{group}/namespaces/{trial.name}/{plural}"
        await trial.kube.request("DELETE", path, {"gracePeriodSeconds": 0})
    await together(*map(trial.remove_node, list(trial.lke_pools)))
