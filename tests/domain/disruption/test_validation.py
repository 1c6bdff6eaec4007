"""A decision is checked again before each step that is harder to undo."""

from dataclasses import replace

import pytest

from tests.domain.disruption.scenes import PROTECTED, changed, decided, machine, pdb, pool, reviewed, running, with_pods
from tests.support.objects import cluster, pod


def three_to_one(stage="validating"):
    nodes = [machine(name, cpu="500m", memory="6349Mi") for name in "abc"]
    return decided(cluster(pool(plans=["g6-standard-4", "g7-highmem-1"]), *nodes), stage)


def with_replacement_memory(made, memory):
    small = changed(made.nodes[-1], status={"allocatable": {"cpu": "2", "memory": memory, "pods": "110"}})
    return replace(made, nodes=[*made.nodes[:-1], small])


def test_a_decision_stands_while_nothing_changes():
    assert reviewed(*three_to_one()).keep == ("a", "b", "c")
    assert reviewed(*three_to_one("ready"), committed=True).keep == ("a", "b", "c")


def test_35_a_protected_pod_that_arrives_during_the_wait_drops_the_whole_decision():
    decision, made = three_to_one()

    annotated = reviewed(decision, with_pods(made, running("b", app="job", meta=PROTECTED)))
    guarded = reviewed(decision, replace(with_pods(made, running("b", app="db")), pdbs=[pdb("db", allowed=0)]))

    assert annotated.keep == guarded.keep == ()
    assert "do-not-disrupt" in annotated.why
    assert "PodDisruptionBudget default/db" in guarded.why


def test_a_pod_that_the_replacement_has_no_room_for_drops_the_decision():
    decision, made = three_to_one()

    outcome = reviewed(decision, with_pods(made, running("b", "2", app="late")))

    assert outcome.keep == ()
    assert "did not plan" in outcome.why


def test_a_budget_that_has_closed_drops_the_decision():
    decision, made = three_to_one()

    outcome = reviewed(decision, replace(made, node_pools=[pool(plans=["g6-standard-4"], budgets=[{"nodes": "2"}])]))

    assert outcome.keep == ()
    assert "budget" in outcome.why


def test_r8_one_old_node_stays_beside_a_replacement_that_is_smaller_than_predicted():
    decision, made = three_to_one("ready")

    assert len(reviewed(decision, with_replacement_memory(made, "18Gi"), committed=True).keep) == 2


@pytest.mark.parametrize(("cpu_limit", "moved"), [("6", 2), ("5", 0)])
def test_a_node_stays_beside_the_replacement_only_if_the_pools_limit_holds_both(cpu_limit, moved):
    decision, made = three_to_one("ready")
    limited = replace(made, node_pools=[changed(made.node_pools[0], spec={"limits": {"cpu": cpu_limit}})])

    outcome = reviewed(decision, with_replacement_memory(limited, "18Gi"), committed=True)

    assert (len(outcome.keep), "past a limit" in outcome.why) == (moved, not moved)
    assert len(reviewed(decision, limited, committed=True).keep) == 3


def test_a_replacement_too_small_to_save_anything_takes_no_pod():
    decision, made = three_to_one("ready")

    assert reviewed(decision, with_replacement_memory(made, "10Gi"), committed=True).keep == ()


def test_emptiness_goes_on_with_the_nodes_that_are_still_empty():
    decision, made = decided(cluster(pool(), machine("a"), machine("b"), machine("c")))

    assert reviewed(decision, with_pods(made, [*running("a", "4"), pod("waiting")])).keep == ("c",)
