"""No decision leaves a pod without a node, its own or another decision's."""

import pytest

from domain.apis import names
from domain.disruption.budgets import allowance
from domain.scheduling.scheduler import plan_provisioning
from tests.domain.disruption.scenes import (
    OPTIONS,
    PROTECTED,
    changed,
    decided,
    drifted,
    machine,
    move,
    pdb,
    pool,
    reviewed,
    running,
    with_pods,
)
from tests.support.objects import NOW, cluster

RETIRING = {"annotations": {names.RETIRING: "Expired"}}


@pytest.mark.parametrize("limits", [{}, {"cpu": "4"}])
def test_a_move_does_not_take_the_room_that_a_draining_nodes_pod_counts_on(limits):
    draining = machine("a", meta=RETIRING), running("a", "2", app="one")
    others = (
        machine("b"),
        running("b", "2200m", app="two"),
        machine("d"),
        running("d", "1500m", app="fixed", meta=PROTECTED),
    )

    assert move(cluster(pool(plans=["g6-standard-4"], limits=limits), *draining, *others)) is None


@pytest.mark.parametrize(("cpu", "goes"), [("1", True), ("6", False)])
def test_drift_passes_a_protected_pod_only_if_it_could_run_elsewhere(cpu, goes):
    node = drifted("a", "g6-standard-8", terminationGracePeriod="1h"), running("a", cpu, meta=PROTECTED)

    assert bool(move(cluster(pool(plans=["g6-standard-2"]), *node))) == goes


def test_a_replacement_that_can_take_no_pod_counts_as_failed():
    decision, ready = decided(cluster(pool(), machine("a", "g6-standard-8", cpu="1800m")), "ready")
    crowded = with_pods(ready, running("one-0", "500m", app="static", owner="Node/one-0"))

    assert [reviewed(decision, each, committed=True).wasted for each in (ready, crowded)] == [False, True]


@pytest.mark.parametrize(("replicas", "launches"), [(1, 0), (2, 1)])
def test_r13_nothing_is_bought_for_a_pod_whose_budget_needs_every_replica(replicas, launches):
    budget = changed(pdb(allowed=0, minAvailable=1), status={"desiredHealthy": 1, "expectedPods": replicas})
    expired = cluster(pool(), machine("a", cpu="3", meta=RETIRING), pdbs=[budget])

    assert len(plan_provisioning(expired, OPTIONS).launches) == launches


def test_a_freeze_of_centuries_has_no_opening():
    frozen = pool(budgets=[{"nodes": "0", "schedule": "@daily", "duration": "2500000h"}])

    assert allowance(frozen, cluster(frozen)).opens_at("Empty", NOW) is None
