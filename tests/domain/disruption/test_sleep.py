"""Sleep: which nodes go, whose pods wait, and when nodes are bought again."""

from dataclasses import replace
from datetime import timedelta

import pytest

from domain.apis import names
from domain.apis.nodeclaim import deadline_once_running
from domain.apis.sleep_record import SleepRecord
from domain.apis.taints import DISRUPTED
from domain.disruption.deadlines import until_next_deadline
from domain.disruption.sleep import kept_awake, sleep_changes, with_sleep_changes
from domain.explain.preview import preview
from domain.pods.surge_eligibility import Surges
from domain.scheduling.features import prepared
from domain.scheduling.scheduler import plan_provisioning
from domain.scheduling.waste import after_judging
from domain.state.learned import State
from domain.state.sleep import sleep_of
from domain.state.timing import Timing
from tests.domain.disruption.scenes import (
    OPTIONS,
    PROTECTED,
    candidates_of,
    changed,
    decided,
    drifted,
    machine,
    move,
    pdb,
    pool,
    reviewed,
    running,
)
from tests.domain.scheduling.test_capacity_buffers import buffered
from tests.support.objects import LONG_AGO, NOW, claim, cluster, conditions, opened, replicas, with_launches

SECOND, MINUTE, HOUR = timedelta(seconds=1), timedelta(minutes=1), timedelta(hours=1)
# From an hour before NOW until an hour after it.
SCHEDULE = {names.SLEEP_SCHEDULE: "0 11 * * *", names.SLEEP_DURATION: "2h"}
START, END = NOW - HOUR, NOW + HOUR
DRAINING = {"annotations": {names.RETIRING: "Sleep"}}
LOCKED = {"annotations": {names.DELETE_LOCK: "cannot_delete"}}
STATIC = replace(OPTIONS, static_capacity=True)


def sleeper(name="default", annotations=None, **more):
    return pool(name, meta={"annotations": SCHEDULE | (annotations or {})}, **more)


def seen(*objects, state=None, **more):
    return prepared(cluster(*objects, **more), state or State())


def remembered(made):
    """The state as a restarted worker reads it."""
    return State.model_validate(State(sleep=prepared(made, State()).sleep_records).to_wire())


def outcome(made, options=OPTIONS):
    """The pools that buy a node, and the cause for each pod that waits."""
    result = plan_provisioning(made, options)
    return [each.pool.name for each in result.launches], [each.cause for each in result.unschedulable]


def changes(made):
    found = sleep_changes(made, made.pauses)
    return [each.name for each in found.drain], [each.name for each in found.call_off]


@pytest.mark.parametrize(
    ("now", "drain", "call_off", "next_change"),
    [
        (START - SECOND, [], ["held"], START),
        (START, ["serving", "starting"], [], END - 135 * SECOND),
        pytest.param(NOW, ["serving", "starting"], [], END - 135 * SECOND, id="the worker was down at its start"),
        (END - 135 * SECOND, [], ["held"], END),
        pytest.param(END + 5 * HOUR, [], ["held"], START + 24 * HOUR, id="the worker was down at its end"),
    ],
)
def test_the_clock_alone_says_what_is_drained_and_when_to_look_again(now, drain, call_off, next_change):
    joined = LONG_AGO + MINUTE
    nodes = machine("serving", since=joined), claim("starting"), machine("held", since=joined, meta=DRAINING)
    made = seen(sleeper(budgets=[{"nodes": "0"}], annotations={names.MAX_DISRUPTIONS: "0/1h"}), *nodes, now=now)

    assert changes(made) == (drain, call_off)
    assert now + until_next_deadline(made, State(), OPTIONS, Timing()) == next_change


@pytest.mark.parametrize(("launch", "lead"), [(None, 300), (200, 415), (1800, 3600)])
def test_the_lead_is_twice_the_last_launch_and_at_most_half_the_sleep(launch, lead):
    made = seen(sleeper(), state=State(sleep={"default": SleepRecord(launch_seconds=launch)}))

    assert sleep_of(made.node_pools[0], made).buys_at == END - lead * SECOND


def test_a_node_bought_for_waking_stays_however_quickly_it_came_and_however_empty():
    state, now = remembered(cluster(sleeper())), END - 4 * MINUTE
    new = machine("new", since=now, meta={"creationTimestamp": now - 5 * SECOND})
    made = seen(sleeper(), new, state=state, now=now)

    assert (changes(made), move(made)) == (([], []), None)
    assert move(seen(sleeper(), new, state=state, now=END)) == ("Empty", ["new"], [])


def test_a_sleep_as_long_as_its_period_has_no_end():
    made = seen(sleeper(annotations={names.SLEEP_DURATION: "24h"}), replicas("web", 1), now=START - SECOND)

    [refusal] = plan_provisioning(made, OPTIONS).unschedulable
    assert "no end in sight" in refusal.reason


def protected_node():
    its_claim, node = machine("a")
    return [its_claim, changed(node, metadata=PROTECTED)]


@pytest.mark.parametrize(
    ("objects", "cause", "drains"),
    [
        (machine("a", meta={"annotations": {names.PAUSED: "demo"}}), "Paused", False),
        (protected_node(), "DoNotDisrupt", False),
        (machine("a", meta=LOCKED), "DeleteLock", False),
        (machine("a") + running("a", app="db", nodeSelector={names.HOSTNAME: "a"}), "PodPinnedToNode", False),
        (machine("a") + running("a", app="job", meta=PROTECTED), "PodBlocksEviction", True),
        (machine("a", cpu="1"), "PodBlocksEviction", True),
    ],
)
def test_what_keeps_a_node_awake_is_named(objects, cause, drains):
    made = seen(sleeper(), objects, pdbs=[pdb(allowed=0)])

    assert [kept.cause for _, kept in kept_awake(made, made.pauses)] == [cause]
    assert changes(made) == (["a"] * drains, [])


def test_a_locked_node_is_no_candidate_and_no_surplus():
    made = seen(pool(), machine("a", meta=LOCKED))
    static = seen(pool(replicas=0), machine("a", meta=LOCKED), machine("b"))

    assert candidates_of(made).kept["a"].why == "Linode has a cannot_delete lock on its LKE pool"
    assert plan_provisioning(static, STATIC).surplus_claims == ("b",)


def test_a_drain_for_sleep_has_no_deadline_and_starts_no_surge_pod():
    before = seen(sleeper(annotations={names.MOVE: "surge"}), machine("a", cpu="1", terminationGracePeriod="1m"))
    after = with_sleep_changes(before, ())

    assert [deadline_once_running(each.node_claims[0], NOW) for each in (before, after)] == [NOW + MINUTE, None]
    assert [Surges(each).asked(each.pods[0]) for each in (before, after)] == [True, False]


def test_nothing_is_bought_for_the_pods_of_a_draining_node():
    made = with_sleep_changes(seen(sleeper(), pool("other"), machine("a", cpu="3")), ())

    assert outcome(made) == ([], ["NodePoolAsleep"])


@pytest.mark.parametrize(
    ("pending", "now", "bought", "waiting"),
    [
        pytest.param(replicas("web", 1, "3"), NOW, [], 1, id="its own"),
        pytest.param(replicas("web", 3, "3"), NOW, [], 3, id="scaled up"),
        pytest.param(replicas("api", 1, "3"), NOW, ["other"], 0, id="never its own"),
        pytest.param(replicas("api", 1, nodeSelector={names.NODE_POOL: "default"}), NOW, [], 1, id="only it could"),
        pytest.param(replicas("web", 1, nodeSelector={names.NODE_POOL: "other"}), NOW, ["other"], 0, id="moved out"),
        pytest.param(replicas("web", 1, "3"), END - SECOND, ["default"], 0, id="waking"),
        pytest.param(replicas("web", 1, "3"), END, ["other"], 0, id="awake"),
    ],
)
def test_only_its_own_pods_wait_for_it(pending, now, bought, waiting):
    pools = sleeper(), pool("other", weight=10)
    state = remembered(cluster(pools, machine("a", cpu="3")))

    assert outcome(seen(pools, pending, state=state, now=now)) == (bought, ["NodePoolAsleep"] * waiting)


def of_revision(digest):
    return {"owner": f"ReplicaSet/web-{digest}", "labels": {"pod-template-hash": digest}}


def test_a_rollout_during_the_sleep_waits_too():
    pools = sleeper(), pool("other")
    state = remembered(cluster(pools, machine("a"), running("a", **of_revision("one"))))

    assert outcome(seen(pools, replicas("web", 1, **of_revision("two")), state=state)) == ([], ["NodePoolAsleep"])


@pytest.mark.parametrize(("running_elsewhere", "pending", "served"), [(1, 2, 0), (1, 3, 1), (0, 3, 1), (0, 1, 1)])
def test_a_workload_on_two_pools_keeps_its_pods_on_the_one_that_is_awake(running_elsewhere, pending, served):
    pools, elsewhere = (sleeper(), pool("other")), machine("b", cpu="3", pool="other")
    state = remembered(cluster(pools, machine("a", "g6-standard-8", cpu="3", count=2), elsewhere))

    made = seen(pools, *[elsewhere] * running_elsewhere, replicas("web", pending, "3"), state=state)

    assert outcome(made) == (["other"] * served, ["NodePoolAsleep"] * (pending - served))


def test_the_pods_of_a_claim_that_is_still_launching_wait_and_it_is_no_waste():
    pools, pods = (sleeper(weight=10), pool("other")), replicas("web", 1, "3")
    before = seen(pools, pods, now=START - SECOND)
    launching = replace(with_launches(before, plan_provisioning(before, OPTIONS)), now=START)
    up, node = opened(with_sleep_changes(launching, ()).node_claims[0], since=START)
    leaving = cluster(pools, pods, up, node, now=START + MINUTE)

    assert outcome(seen(pools, pods, state=remembered(launching))) == ([], ["NodePoolAsleep"])
    assert after_judging(State(), leaving, Timing()).pool_health == {}


def test_nothing_is_bought_while_a_node_whose_drain_was_called_off_is_still_tainted():
    its_claim, node = machine("a")
    draining = [*its_claim.to_wire()["status"]["conditions"], {**conditions("Drained")[0], "status": "Unknown"}]
    closed = changed(node, spec={"taints": [DISRUPTED.to_wire()]})

    assert outcome(seen(its_claim, closed, replicas("web", 1)))[0] == ["default"]
    assert outcome(seen(changed(its_claim, status={"conditions": draining}), closed, replicas("web", 1))) == ([], [])


@pytest.mark.parametrize(("now", "nodes"), [(NOW, 0), (END - SECOND, 2)])
def test_a_static_pool_has_no_replicas_until_it_wakes(now, nodes):
    assert outcome(seen(sleeper(replicas=2), now=now), STATIC) == (["default"] * nodes, [])


@pytest.mark.parametrize(
    ("node", "bought"),
    [
        pytest.param(machine("a"), [], id="its room was there"),
        pytest.param(machine("a") + running("a", "3", **of_revision("one")), [], id="its workload ran there"),
        pytest.param(machine("a") + running("a", "3", app="api"), ["other"], id="neither"),
    ],
)
def test_a_capacity_buffer_sleeps_with_its_room_or_its_workload(node, bought):
    pools = sleeper(), pool("other")
    state = remembered(buffered(pools, node, replicas=1))

    assert outcome(prepared(buffered(pools, replicas=1), state)) == (bought, [])


@pytest.mark.parametrize(("now", "moved"), [(START - SECOND, ("Drifted", ["b"], [])), (NOW, None)])
def test_no_other_pool_counts_on_its_nodes_or_its_offerings(now, moved):
    pools = sleeper(after="Never"), pool("other", limits={"cpu": "0"})

    assert move(seen(pools, machine("a", meta=LOCKED), drifted("b", cpu="1", pool="other"), now=now)) == moved


@pytest.mark.parametrize(("selector", "replaced"), [({}, False), ({names.NODE_POOL: "default"}, True)])
def test_no_replacement_is_bought_that_its_waiting_pods_would_take(selector, replaced):
    pools, other = (sleeper(), pool("other")), (drifted("b", pool="other"), running("b", "3", app="api"))
    state = remembered(cluster(pools, machine("a", cpu="3")))

    made = seen(pools, *other, replicas("web", 1, "3", nodeSelector=selector), state=state)

    assert bool(move(made)) == replaced


def test_a_decision_is_undone_before_its_nodes_go_to_sleep():
    decision, during = decided(seen(sleeper(), drifted("a", cpu="3"), now=START - SECOND), "ready")
    during = replace(during, now=START)

    review = reviewed(decision, during, committed=True)

    assert (review.keep, review.wasted, "is asleep" in review.why) == ((), False, True)
    assert changes(during) == ([], [])


def test_the_preview_removes_its_nodes_and_leaves_its_pods_waiting():
    made = with_sleep_changes(seen(sleeper(), pool("other"), machine("a", cpu="3")), ())

    after = preview(made, State(), OPTIONS)

    assert (after.removed, after.result.launches, len(after.result.unschedulable)) == ({"a": "Sleep"}, (), 1)
