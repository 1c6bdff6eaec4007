"""Which nodes may go, and what keeps the others. Numbers are those of Karpenter's edge cases."""

from datetime import timedelta

import pytest

from domain.apis import names
from tests.domain.disruption.scenes import (
    PROTECTED,
    TERMINATING,
    candidates_of,
    changed,
    machine,
    move,
    pdb,
    pool,
    running,
)
from tests.support.objects import NOW, claim, cluster

DAEMON, MIRROR = {"owner": "DaemonSet/agent"}, {"owner": "Node/a"}
FINISHED = {"status": {"phase": "Succeeded"}}


def reasons(*pods, **more):
    nodes = candidates_of(cluster(pool(), machine("a"), *pods, **more))
    return nodes.candidates[0].reasons if nodes.candidates else nodes.kept["a"].why


def test_29_daemons_and_terminating_pods_leave_a_node_empty_unless_a_stateful_set_awaits_the_end():
    assert reasons(running("a", app="agent", **DAEMON), running("a", meta=TERMINATING)) == ("Empty",)
    assert reasons(running("a", meta=TERMINATING, owner="StatefulSet/db")) == ("Underutilized",)


@pytest.mark.parametrize("kind", [{}, DAEMON, MIRROR])
def test_30_do_not_disrupt_blocks_on_any_active_pod(kind):
    assert reasons(running("a", meta=PROTECTED, **kind)) == f"pod default/web-a-0 has {names.DO_NOT_DISRUPT}"


@pytest.mark.parametrize("state", [{"meta": PROTECTED, **FINISHED}, {"meta": PROTECTED | TERMINATING}])
def test_30_do_not_disrupt_ends_with_its_pod(state):
    assert reasons(running("a", **state)) == ("Empty",)


def test_a_do_not_disrupt_duration_runs_from_the_start_of_the_pod():
    def started(minutes_ago):
        meta = {"annotations": {names.DO_NOT_DISRUPT: "30m"}}
        return running("a", meta=meta, status={"startTime": NOW - timedelta(minutes=minutes_ago)})

    assert "until 2026-01-05T12:01:00Z" in reasons(started(29))
    assert reasons(started(30)) == ("Underutilized",)


def test_31_a_spent_pdb_blocks_on_a_daemon_pod():
    assert "allows no eviction" in reasons(running("a", **DAEMON), pdbs=[pdb(allowed=0)])


@pytest.mark.parametrize("state", [MIRROR, FINISHED, {"meta": TERMINATING}])
def test_31_a_spent_pdb_does_not_block_on_a_pod_that_is_not_evicted(state):
    assert reasons(running("a", **state), pdbs=[pdb(allowed=0)]) == ("Empty",)


def test_31_two_pdbs_on_one_pod_always_block():
    assert "several PodDisruptionBudgets" in reasons(running("a"), pdbs=[pdb(), pdb(name="second")])


def test_a_pdb_that_lets_unhealthy_pods_go_blocks_only_for_healthy_ones():
    lenient = [pdb(allowed=0, unhealthyPodEvictionPolicy="AlwaysAllow")]
    unready = {"conditions": [{"type": "Ready", "status": "False"}]}

    assert reasons(running("a", status=unready), pdbs=lenient) == ("Underutilized",)
    assert "allows no eviction" in reasons(running("a"), pdbs=lenient)


def test_a_node_that_is_starting_annotated_or_recently_changed_is_kept():
    its_claim, its_node = machine("annotated")
    recent = machine("recent", since=NOW - timedelta(minutes=1))

    nodes = candidates_of(
        cluster(pool(after="5m"), claim("new"), its_claim, changed(its_node, metadata=PROTECTED), recent)
    )

    assert not nodes.candidates
    assert "not initialized" in nodes.kept["new"].why
    assert names.DO_NOT_DISRUPT in nodes.kept["annotated"].why
    assert "ends at 2026-01-05T12:04:00Z" in nodes.kept["recent"].why


def test_when_empty_takes_only_empty_nodes_and_never_takes_none():
    nodes = [*machine("a"), *machine("b", "g6-standard-8", "100m")]

    assert move(cluster(pool(policy="WhenEmpty"), nodes)) == ("Empty", ["a"], [])
    assert move(cluster(pool(policy="WhenEmpty"), nodes[2:])) is None
    assert move(cluster(pool(after="Never"), nodes)) is None


def test_a_budget_that_has_more_healthy_pods_than_it_expects_allows_what_its_status_says():
    status = {"disruptionsAllowed": 1, "currentHealthy": 3, "desiredHealthy": 2, "expectedPods": 2}
    budget = changed(pdb(maxUnavailable=0), status=status)

    assert candidates_of(cluster(pool(), machine("a", cpu="1"), pdbs=[budget])).kept == {}
