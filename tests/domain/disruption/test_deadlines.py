"""When the clock alone can next change something."""

from datetime import timedelta

import pytest

from domain.apis import names
from domain.apis.pause import Pause
from domain.disruption.deadlines import until_next_deadline
from domain.state.breakers import PoolHealth, Streak
from domain.state.gates import NODE_REPAIR
from domain.state.learned import Avoidance, State
from tests.domain.disruption.scenes import OPTIONS, machine, move, pool
from tests.support.lifecycle import TIMING, patched
from tests.support.objects import NOW, cluster, pod

MINUTE = timedelta(minutes=1)
SOON = NOW + 7 * MINUTE
THREE_FAILURES = Streak(failed=("a", "b", "c"), retry_at=SOON)


def lasting(**more):
    return machine("a", expireAfter="Never", **more)


def minutes_left(*objects, state=None, **more):
    left = until_next_deadline(cluster(*objects, **more), state or State(), OPTIONS, TIMING)
    return left and left / MINUTE


def test_an_idle_cluster_has_no_deadline_but_expiry():
    assert minutes_left(pool(after="1m")) is None
    assert minutes_left(pool(after="1m"), lasting(cpu="1")) is None
    assert minutes_left(pool(after="1m"), machine("a", cpu="1", expireAfter="25h")) == 60


@pytest.mark.parametrize(
    "state",
    [
        State(pauses=(Pause(until=SOON + MINUTE), Pause(node_pool="default", until=SOON), Pause(node_pool="b"))),
        State(avoided=(Avoidance(plan="g6-standard-4", until=SOON),)),
        State(pool_health={"default": PoolHealth(replacements=Streak(open_until=SOON))}),
        State(pool_health={"default": PoolHealth(initializations={"": Streak(open_until=SOON)})}),
        State(pool_health={"default": PoolHealth(revision="uid-default/0/0", workloads={"web": THREE_FAILURES})}),
    ],
    ids=["pause", "avoided type", "replacements' breaker", "launches' breaker", "a workload's breaker"],
)
def test_what_is_remembered_counts_until_it_runs_out(state):
    assert minutes_left(state=state) == 7
    assert minutes_left(state=state, now=SOON + MINUTE) is None


@pytest.mark.parametrize(("after", "left"), [(0, 60), (59, 1), (60, 30), (89, 1), (90, 23 * 60 + 30)])
def test_a_budgets_window_opens_and_closes(after, left):
    daily = pool(budgets=[{"nodes": "0", "schedule": "0 13 * * *", "duration": "30m"}])
    assert minutes_left(daily, now=NOW + after * MINUTE) == left


def test_a_new_node_is_judged_once_its_pods_should_have_been_bound():
    assert minutes_left(pool(after="Never"), lasting(since=NOW), pod()) == 0.1
    assert minutes_left(pool(after="Never"), lasting(since=NOW)) is None


def test_a_node_becomes_consolidatable():
    assert minutes_left(pool(after="10m"), lasting(since=NOW - 3 * MINUTE)) == 7


def test_a_pod_event_that_is_not_written_yet_is_due_at_its_resolution():
    claim, node = lasting()
    written = patched(claim, {"status": {"lastPodEventTime": NOW - timedelta(seconds=4)}})
    assert minutes_left(pool(), written, node, pod_event_times={"a": NOW}) == 0.1
    assert minutes_left(pool(), written, node) is None


def test_a_fault_is_due_for_repair_only_under_its_gate():
    claim, node = lasting()
    broken = {"type": "Ready", "status": "False", "lastTransitionTime": NOW - 23 * MINUTE}
    objects = pool(), claim, patched(node, {"status": {"conditions": [broken]}})
    assert (minutes_left(*objects, gates=frozenset({NODE_REPAIR})), minutes_left(*objects)) == (7, None)


@pytest.mark.parametrize(("protection", "left"), [("10m", 7), ("true", None)])
def test_a_pods_protection_ends(protection, left):
    meta, status = {"annotations": {names.DO_NOT_DISRUPT: protection}}, {"startTime": NOW - 3 * MINUTE}
    assert minutes_left(pod(node="a", meta=meta, status=status)) == left


def test_an_empty_hourly_node_is_due_when_it_may_go():
    started = NOW - 20 * MINUTE
    objects = pool(meta={"annotations": {names.BILLING: "hourly"}}), lasting(meta={"creationTimestamp": started})
    due = NOW + minutes_left(*objects) * MINUTE
    assert [bool(move(cluster(*objects, now=now))) for now in (due - MINUTE, due)] == [False, True]
