from dataclasses import replace

import pytest

from domain.apis import names
from domain.apis.decision import Decision, Member
from domain.apis.deletion_reason import DeletionCause, DeletionReason
from domain.apis.launch_record import launch_record
from domain.apis.meta import format_time
from domain.apis.pause import Pause
from domain.apis.taints import closing_patch
from domain.cloudprovider.machine import Search
from domain.nodeclaim.actions import Wait, WaitReason
from domain.nodeclaim.drain import CloseNode, Drain, DrainBatch, DrainKind, DrainResult, decide_drain, stopped_by
from domain.nodeclaim.termination import DeleteMachine, after_drain, decide_deletion, decide_detachment, own_drain
from tests.domain.nodeclaim.scenes import (
    LAUNCHED,
    REGISTERED,
    RETIRING,
    SERVING,
    bought,
    claim,
    lke_pool,
    node,
    outcome,
    record,
    seconds,
)
from tests.support.lifecycle import TIMING, ApiServer, patched
from tests.support.objects import NOW, pod

OPEN = node()
CLOSED = patched(OPEN, closing_patch(OPEN))
WEB, AGENT = pod(node="lke-1", owner="ReplicaSet/web"), pod("agent", node="lke-1", owner="DaemonSet/agent")
LEAVING = DrainResult(Wait(WaitReason.PODS_LEAVING, "1 pod to leave"))
DEADLINE = {names.TERMINATION_TIMESTAMP: format_time(NOW + seconds(30))}
MEMBER = Member(claim="a", node_pool="default", plan="g6-standard-4", hourly_price=1)
DECISION = Decision(id="d", reason="Drifted", decided_at=NOW, candidates=(MEMBER,)).to_annotation()
MOVING = {**RETIRING, **DECISION, names.MOVING: "true"}


def deleted(cause, reached=REGISTERED):
    return claim(reached, DeletionReason(cause, "why").to_annotations(), deleted=True)


def gist(decided):
    if isinstance(decided, CloseNode | DrainBatch):
        return "close" if isinstance(decided, CloseNode) else "evict" if decided.evict else "hold"
    return "in use" if decided.in_use else decided.wait.reason if decided.wait else "drained"


@pytest.mark.parametrize(
    ("its_node", "pods", "paused", "voluntary", "surplus", "orphan", "forced"),
    [
        (OPEN, [WEB], False, "close", "close", "in use", "close"),
        (OPEN, [WEB], True, "Paused", "Paused", "in use", "close"),
        (OPEN, [], True, "Paused", "close", "close", "close"),
        (CLOSED, [WEB], False, "evict", "evict", "in use", "evict"),
        (CLOSED, [WEB], True, "Paused", "Paused", "in use", "evict"),
        (CLOSED, [AGENT], True, "Paused", "evict", "evict", "evict"),
        (CLOSED, [], True, "Paused", "drained", "drained", "drained"),
        (CLOSED, [], False, "drained", "drained", "drained", "drained"),
    ],
)
def test_each_kind_of_drain_heeds_pauses_and_workloads_in_its_own_way(
    its_node, pods, paused, voluntary, surplus, orphan, forced
):
    kinds = DrainKind.VOLUNTARY, DrainKind.SURPLUS, DrainKind.ORPHAN, DrainKind.FORCED
    decided = [decide_drain(Drain(its_node, kind, ""), pods, [Pause()] * paused, TIMING, NOW) for kind in kinds]
    assert list(map(gist, decided)) == [voluntary, surplus, orphan, forced]


def test_a_node_whose_claim_was_given_up_is_closed_even_during_a_pause():
    drain = Drain(OPEN, DrainKind.SURPLUS, "", claim(deleted=True))
    assert gist(decide_drain(drain, [WEB], [Pause()], TIMING, NOW)) == "close"


def test_a_node_that_was_open_waits_for_late_pods_after_it_closes():
    def after(its_node, delay):
        drain = Drain(its_node, DrainKind.FORCED, "").after_closing(TIMING, NOW)
        return gist(decide_drain(drain, [], [], TIMING, NOW + seconds(delay)))

    assert [after(OPEN, 0), after(OPEN, 1), after(node(ready=False), 0)] == ["LatePods", "drained", "drained"]


def test_a_move_evicts_only_the_pods_that_are_due_and_deletes_none():
    other = pod("other", node="lke-1", owner="ReplicaSet/web")
    drain = Drain(CLOSED, DrainKind.VOLUNTARY, "", only=frozenset({other.key}))
    assert decide_drain(drain, [WEB, other], [], TIMING, NOW) == DrainBatch((WEB, other), (other,))
    assert decide_drain(replace(drain, deadline=NOW), [WEB, other], [], TIMING, NOW).delete == ()


@pytest.mark.parametrize(
    ("leaving", "its_node", "kind"),
    [
        (claim(), OPEN, None),
        (claim(annotations=RETIRING), None, None),
        (claim(annotations=MOVING), OPEN, None),
        (claim((*SERVING, "InstanceTerminating"), deleted=True), OPEN, None),
        (claim(annotations=RETIRING), OPEN, DrainKind.VOLUNTARY),
        (claim(annotations=MOVING, deleted=True), OPEN, DrainKind.FORCED),
        (claim(REGISTERED, deleted=True), OPEN, DrainKind.FORCED),
        (deleted(DeletionCause.UNHEALTHY), OPEN, DrainKind.FORCED),
        (deleted(DeletionCause.DRAINED, SERVING), OPEN, DrainKind.FORCED),
        (deleted(DeletionCause.INITIALIZATION_TIMEOUT), node(ready=False), DrainKind.FORCED),
        (deleted(DeletionCause.INITIALIZATION_TIMEOUT), OPEN, DrainKind.SURPLUS),
        (deleted(DeletionCause.LAUNCH_TIMEOUT, ()), OPEN, DrainKind.SURPLUS),
    ],
)
def test_the_kind_of_a_drain_follows_from_why_the_claim_leaves(leaving, its_node, kind):
    assert getattr(own_drain(ApiServer(leaving, its_node).seen, NOW), "kind", None) is kind


@pytest.mark.parametrize(
    ("annotations", "result", "expected", "drained", "clock"),
    [
        (RETIRING, LEAVING, "PodsLeaving", "Unknown", {names.TERMINATION_TIMESTAMP: format_time(NOW + seconds(60))}),
        ({**RETIRING, **DEADLINE}, LEAVING, "PodsLeaving", "Unknown", DEADLINE),
        ({**RETIRING, names.GRACE_LEFT: "30s"}, LEAVING, "PodsLeaving", "Unknown", DEADLINE),
        (RETIRING, stopped_by([Pause()], NOW), "Paused", None, {}),
        (
            {**RETIRING, **DEADLINE},
            stopped_by([Pause(since=NOW - seconds(10))], NOW),
            "Paused",
            None,
            {names.GRACE_LEFT: "40s"},
        ),
        (MOVING, None, "PodsMoving", None, {}),
        ({**RETIRING, **DEADLINE}, DrainResult(), "Drained", "True", DEADLINE),
        (DEADLINE, None, None, None, {}),
    ],
)
def test_the_claim_is_deleted_last_and_its_clock_stops_in_a_pause(annotations, result, expected, drained, clock):
    api = ApiServer(claim(annotations=annotations, terminationGracePeriod="1m"), CLOSED)
    wait = api.apply(after_drain(api.seen, result, NOW))

    assert (outcome(api, wait), (api.condition("Drained") or [None])[0]) == (expected, drained)
    assert {key: text for key, text in api.claim.annotations.items() if key in (*DEADLINE, names.GRACE_LEFT)} == clock
    assert (api.claim.deleting, api.node.has_taint(names.DISRUPTED_TAINT)) == (expected == "Drained", bool(expected))


@pytest.mark.parametrize(
    ("attached", "annotations", "after", "status", "recheck"),
    [
        ([], {}, 0, "True", "done"),
        (["pv-1"], {}, 9000, "Unknown", None),
        (["pv-1"], DEADLINE, 29, "Unknown", seconds(1)),
        (["pv-1"], DEADLINE, 30, "False", "done"),
    ],
)
def test_volumes_are_awaited_until_the_grace_period_ends(attached, annotations, after, status, recheck):
    api = ApiServer(claim(annotations=annotations, deleted=True), CLOSED)
    wait = api.apply(decide_detachment(api.seen, attached, NOW + seconds(after)))
    assert (api.condition("VolumesDetached")[0], wait.recheck if wait else "done") == (status, recheck)


@pytest.mark.parametrize(
    ("reached", "written", "instance_status", "waits_for", "abandoned"),
    [
        ((), {}, None, None, []),
        ((), record(outcome="refused"), None, None, []),
        ((), record(settles_at=NOW + seconds(1)), None, "CreateUnresolved", []),
        ((), record(settles_at=NOW), None, None, ["a"]),
        (LAUNCHED, bought(creates=2), None, None, ["a"]),
        (SERVING, bought(), "deleting", "MachineDeleting", []),
        (SERVING, bought(), "running", "MachineDeleting", []),
        (SERVING, bought(), None, None, []),
    ],
)
def test_a_claim_is_released_only_when_nothing_can_be_left(reached, written, instance_status, waits_for, abandoned):
    api = ApiServer(claim(reached, written, deleted=True), CLOSED)
    wait = api.apply(decide_deletion(api.claim, Search((), NOW), [], instance_status))

    assert (outcome(api, wait), [each.claim for each in api.state.abandoned]) == (waits_for, abandoned)
    assert (api.claim is None, api.node is None) == (not waits_for, not waits_for)
    assert api.token_revoked == (not waits_for and reached != SERVING)


@pytest.mark.parametrize(("written", "recorded"), [(record(), (5, "lke-1")), (bought(pool_id=4), (4, ""))])
def test_a_machine_that_is_found_is_deleted_and_recorded_unless_it_is_a_duplicate(written, recorded):
    api = ApiServer(claim((), written, deleted=True))
    assert api.apply(decide_deletion(api.claim, Search((lke_pool(1),), NOW), [OPEN], None)) == DeleteMachine(
        lke_pool(1)
    )
    assert (launch_record(api.claim).pool_id, launch_record(api.claim).node_name) == recorded
