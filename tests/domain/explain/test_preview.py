"""Disruption played to its end, on chosen clusters and on seeded random ones."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from domain.apis import names
from domain.disruption.drift import drift_of
from domain.explain.preview import carried_out, preview
from domain.scheduling.results import Results
from domain.scheduling.scheduler import plan_provisioning
from domain.state.learned import State
from tests.domain.disruption.scenes import OPTIONS, PROTECTED, changed, machine, pdb, pool, price_of, proposed, running
from tests.domain.scheduling.checker import faults
from tests.domain.scheduling.random_clusters import random_cluster
from tests.support.objects import NOW, claim, cluster, pod

RETIRING = {"annotations": {names.RETIRING: "Expired"}}


def outline(made):
    change = preview(made, State(), OPTIONS)
    return (
        sorted((each.instance_type.name, len(each.pods)) for each in change.result.launches),
        {each.node: [pod.name for pod in each.pods] for each in change.result.existing},
        change.removed,
    )


def test_only_the_net_change_is_reported():
    # The node that is first bought for the pending pod is merged away again.
    made = cluster(
        pool(plans=["g6-standard-4", "g7-highmem-1"]), machine("a", cpu="500m", memory="6Gi"), pod(memory="6Gi")
    )

    assert outline(made) == ([("g7-highmem-1", 2)], {}, {"a": "Underutilized"})


def test_each_removal_has_its_reason():
    nodes = [machine("empty"), machine("old", "g6-dedicated-2", "500m"), machine("kept", cpu="3")]

    assert outline(cluster(pool(), *nodes)) == ([], {"kept": ["web-old-0"]}, {"empty": "Empty", "old": "Drifted"})


def test_waits_pass_and_lasting_obstacles_hold():
    def removed(node_pool, **more):
        return list(outline(cluster(node_pool, machine("a", "g6-standard-8", "1", since=NOW), **more))[2])

    assert removed(pool(after="1h"), pdbs=[pdb(allowed=0, maxUnavailable=1)]) == ["a"]
    assert removed(pool(budgets=[{"nodes": "0", "schedule": "@daily", "duration": "23h"}])) == ["a"]
    assert removed(pool(budgets=[{"nodes": "0", "schedule": "@daily", "duration": "24h"}])) == []
    assert removed(pool(budgets=[{"nodes": "0"}])) == []
    assert removed(pool(after="Never")) == []
    assert removed(pool(meta={"annotations": {names.PAUSED: "audit"}})) == []
    assert removed(pool(), pdbs=[pdb(allowed=0, maxUnavailable=0)]) == []


def test_a_starting_node_is_taken_as_ready():
    assert outline(cluster(pool(), claim("starting"), machine("a", "g6-standard-8", "3"))) == (
        [("g6-standard-4", 1)],
        {},
        {"starting": "Empty", "a": "Underutilized"},
    )


def test_pods_that_cost_nothing_to_evict_leave_a_node_empty_only_if_they_need_no_new_one():
    costless = machine("a"), running("a", priority=-(2**26))

    assert outline(cluster(pool(), *costless)) == ([("g6-standard-2", 1)], {}, {"a": "Underutilized"})
    assert proposed(cluster(pool(policy="WhenEmpty"), *costless)) is None
    assert proposed(cluster(pool(policy="WhenEmpty"), *costless, machine("b", cpu="1"))).reason == "Empty"


@pytest.mark.parametrize("seed", range(40))
def test_a_node_is_never_drifted_from_birth(seed):
    made, options = random_cluster(seed)
    launches = {f"new-{number}": each for number, each in enumerate(plan_provisioning(made, options).launches)}
    after = carried_out(made, launches=launches, placements=(), removed={})

    assert [drift_of(after.node_claim(name), after) for name in launches] == [None] * len(launches)


def scaled_in(seed):
    """A random cluster once its pods have nodes and many have gone again. Some of the rest are protected."""
    rng, (made, options) = random.Random(seed), random_cluster(seed)
    settings = {"disruption": {"budgets": [{"nodes": str(rng.choice([1, 2, 50]))}]}}
    made = replace(made, node_pools=[changed(each, spec=settings) for each in made.node_pools], daemon_sets=())
    plan = plan_provisioning(made, options)
    launches = {f"first-{number}": each for number, each in enumerate(plan.launches)}
    made = carried_out(made, launches=launches, placements=plan.existing, removed=())
    left = [each for each in made.pods if each.spec.node_name and rng.random() < 0.6]
    left = [changed(each, metadata=PROTECTED) if rng.random() < 0.05 else each for each in left]
    return replace(made, pods=left), options


@pytest.mark.parametrize("seed", range(80))
def test_every_move_is_valid_cheaper_and_allowed_and_the_moves_end(seed):
    made, options = scaled_in(seed)
    pods = {each.key for each in made.pods}
    for number in range(60):
        move = proposed(made, options)
        if move is None:
            break
        assert proposed(made, options) == move
        for name, count in Counter(each.pool.name for each in move.candidates).items():
            assert count <= int(made.node_pool(name).spec.disruption.budgets[0].nodes)
        assert not any(names.DO_NOT_DISRUPT in pod.annotations for each in move.candidates for pod in each.pods)
        removed = {each.name for each in move.candidates}
        evicted = carried_out(made, launches={}, placements=(), removed=removed)
        assert faults(evicted, options, Results(move.launches, move.existing)) == []
        launches = {f"move-{number}-{index}": each for index, each in enumerate(move.launches)}
        after = carried_out(made, launches=launches, placements=move.existing, removed=removed)
        assert move.reason == "Drifted" or price_of(after) < price_of(made)
        made = after
    assert move is None
    assert {each.key for each in made.pods if each.spec.node_name} == pods


@pytest.mark.parametrize(
    "objects",
    [
        [machine("a", meta=RETIRING), running("a", meta=PROTECTED)],
        [machine("a", meta={"annotations": {names.RETIRING: "Expired", names.PAUSED: "debugging"}})],
        [machine("a", "g6-standard-8", cpu="1"), pdb(allowed=0, minAvailable=1)],
    ],
    ids=["do-not-disrupt", "paused", "the only replica"],
)
def test_a_node_that_could_never_be_drained_is_not_promised_to_go(objects):
    budgets = [each for each in objects if not isinstance(each, list)]
    assert outline(cluster(pool(), *(each for each in objects if isinstance(each, list)), pdbs=budgets)) == ([], {}, {})


def test_a_pod_that_its_deadline_removes_is_planned_for_or_reported():
    def left_out(cpu):
        made = cluster(
            pool(plans=["g6-standard-2"]),
            machine("a", meta=RETIRING, terminationGracePeriod="1h"),
            running("a", cpu, meta=PROTECTED),
        )
        result = preview(made, State(), OPTIONS).result
        return len(result.launches), len(result.unschedulable)

    assert (left_out("1"), left_out("3")) == ((1, 0), (0, 1))
