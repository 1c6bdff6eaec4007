"""The explanation that a node's page, its `status` query and `tenon why` share."""

from datetime import timedelta

import pytest

from domain.apis.pause import Pause
from domain.explain.claim_view import ClaimView, EvictedPod, Waiting, explain_node, is_protected
from domain.explain.why_kept import why_drifted_nodes_stay
from domain.nodeclaim.actions import Observed, Wait, WaitReason
from domain.nodeclaim.drain import awaiting_pods, stopped_by
from domain.nodeclaim.expiration import decide_expiration
from domain.nodeclaim.initialization import Unready, await_readiness
from domain.nodeclaim.launch import decide_launch_deadline
from domain.nodeclaim.registration import await_node
from domain.nodeclaim.termination import drain_of
from domain.state.learned import State
from domain.state.timing import Timing
from tests.domain.disruption.scenes import OPTIONS, drifted, pdb, pool, running
from tests.domain.nodeclaim import scenes
from tests.support.objects import NOW, cluster

POLLING = Wait(WaitReason.MACHINE_STARTING, "its Linode", polling=True)
TIMED = Pause(until=NOW + timedelta(hours=2))


def seen(*args, **more):
    return Observed(scenes.claim(*args, age=61, **more), None, Timing())


def draining(**spec):
    return [awaiting_pods(drain_of(scenes.claim(annotations=scenes.RETIRING, **spec), scenes.node(), NOW), "1 pod")]


@pytest.mark.parametrize(
    ("actions", "minutes", "then"),
    [
        (decide_launch_deadline(seen(()), POLLING, NOW), 4, "gives up"),
        (decide_launch_deadline(seen((), scenes.bought()), POLLING, NOW), 5, "gives up"),
        (await_node(seen(scenes.LAUNCHED), "its Node", NOW), 14, "gives up"),
        (await_readiness(seen(scenes.REGISTERED), Unready("Taints", "a taint"), NOW), 14, "gives up"),
        (decide_expiration(scenes.claim(expireAfter="1h"), None, (), NOW), 60, "is drained"),
        (decide_expiration(scenes.claim(expireAfter="Never"), None, (), NOW), None, "never expires"),
        (draining(terminationGracePeriod="10m"), 10, "past its PodDisruptionBudget"),
        (draining(), None, "never forces"),
        ([stopped_by([TIMED], NOW).wait], 120, "runs out"),
        ([stopped_by([TIMED, Pause()], NOW).wait], None, "until someone lifts it"),
    ],
)
def test_each_wait_has_its_deadline_and_what_happens_then(actions, minutes, then):
    [wait] = (each for each in actions if isinstance(each, Wait))

    assert wait.deadline == (minutes and NOW + timedelta(minutes=minutes))
    assert then in wait.at_deadline


@pytest.mark.parametrize(
    ("deleting", "reason", "protected"),
    [(False, "InService", True), (True, "PodsLeaving", False), (True, "Paused", True)],
)
def test_a_pause_does_not_protect_a_node_that_is_being_deleted(deleting, reason, protected):
    view, waiting = ClaimView(deleting=deleting), Waiting(waiting_for="something", wait_reason=reason)

    said = " ".join(explain_node(view, waiting, [Pause(node_pool="web", annotated=True)], (), gone=False))

    assert is_protected(view, waiting, [Pause()]) is protected
    assert ("does not protect this node" not in said) is protected
    assert "kubectl annotate nodepool/web tenon/paused-" in said


def test_pods_that_were_deleted_are_told_from_those_that_were_evicted():
    pods = [EvictedPod(at=NOW, pod="shop/web-1"), EvictedPod(at=NOW, pod="shop/db-0", forced=True)]

    _, evicted, deleted = explain_node(ClaimView(leaving_because="Expired"), Waiting(), (), pods, gone=True)

    assert evicted == "Evicted 1 pod: shop/web-1"
    assert "past any PodDisruptionBudget" in deleted
    assert deleted.endswith("shop/db-0")


@pytest.mark.parametrize(
    ("objects", "why"),
    [
        ((pool(), running("a", app="db")), "PodDisruptionBudget default/db"),
        ((pool(budgets=[{"nodes": "0"}]), running("a")), "the budget of NodePool default"),
        ((pool(), running("a", nodeSelector={"disk": "gone"})), "it has drifted, but"),
    ],
)
def test_what_keeps_a_drifted_node_is_named(objects, why):
    made = cluster(*objects, drifted("a"), pdbs=[pdb("db", allowed=0)])

    assert why in why_drifted_nodes_stay({"a"}, made, State(), OPTIONS)["a"]


def test_a_drifted_node_that_nothing_keeps_waits_for_its_turn():
    assert why_drifted_nodes_stay({"a"}, cluster(pool(), drifted("a"), running("a")), State(), OPTIONS) == {"a": ""}
