"""Each pod that is left out and each node that is kept has a typed cause beside its message."""

from dataclasses import replace

import pytest

from domain.apis import names
from domain.disruption.savings_threshold import SavingsThreshold
from domain.disruption.simulation import Simulation
from domain.scheduling.scheduler import plan_provisioning
from tests.domain.disruption.scenes import OPTIONS, PROTECTED, TERMINATING, candidates_of, machine, pool, running
from tests.domain.scheduling.builders import mounts, near
from tests.support.objects import NOW, claim, cluster, pod

CAPPED = {"annotations": {names.MAX_HOURLY_PRICE: "0.01"}}
TAINTED = {"taints": [{"key": "a", "effect": "NoSchedule"}]}


@pytest.mark.parametrize(
    ("objects", "options", "cause", "limited_pool"),
    [
        ([pool(), pod(nodeSelector={"karpenter.sh/other": "a"})], {}, "InvalidNodeSelector", None),
        ([pool(), pod(volumes=mounts("missing"))], {}, "VolumeUnavailable", None),
        ([pool(meta=TERMINATING), pod()], {}, "NoUsableNodePool", None),
        ([pool(), pod(nodeSelector={"team": "a"})], {}, "IncompatibleRequirements", None),
        ([pool(template=TAINTED), pod()], {}, "UntoleratedTaint", None),
        ([pool(), pod(cpu="100")], {}, "InsufficientResources", None),
        ([pool(), pod(affinity=near("db"))], {}, "TopologyConflict", None),
        ([pool(limits={"cpu": "1"}), pod()], {}, "NodePoolLimitReached", "default"),
        ([pool(meta=CAPPED), pod()], {}, "SpendingCapReached", "default"),
        ([pool(), pod()], {"max_hourly_price": 0.01}, "SpendingCapReached", ""),
        ([pool(), pod()], {"max_nodes": 0}, "MaxNodesReached", ""),
    ],
)
def test_a_refused_pod_has_a_cause_and_only_a_limit_counts_as_one(objects, options, cause, limited_pool):
    [refusal] = plan_provisioning(cluster(*objects), replace(OPTIONS, **options)).unschedulable

    assert refusal.cause == cause
    assert (refusal.limited_pool if refusal.by_a_limit else None) == limited_pool


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        ([pool(), machine("a", meta=TERMINATING)], "AlreadyLeaving"),
        ([pool(), claim("a")], "NotInitialized"),
        ([pool(), machine("a"), running("a", meta=PROTECTED)], "PodBlocksEviction"),
        ([pool(after="Never"), machine("a")], "ConsolidationDisabled"),
        ([pool(after="5m"), machine("a", since=NOW)], "WithinConsolidateAfter"),
        ([pool(policy="WhenEmpty"), machine("a", cpu="1")], "NotEmpty"),
    ],
)
def test_a_node_that_is_no_candidate_has_a_cause(objects, cause):
    assert candidates_of(cluster(*objects)).kept["a"].cause == cause


def test_a_candidate_that_cannot_go_has_a_cause():
    def try_removing(made):
        return Simulation(made, OPTIONS).try_removing("Underutilized", candidates_of(made).candidates)

    assert try_removing(cluster(pool(limits={"cpu": "1"}), machine("a", cpu="3"))).cause == "PodsUnschedulable"
    full = cluster(pool(), machine("a", cpu="3"))
    assert SavingsThreshold(full, OPTIONS).objection(try_removing(full)).cause == "NoSaving"
