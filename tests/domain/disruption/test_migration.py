"""Migrating a fixed pool, and replacing one node on request."""

from dataclasses import replace
from datetime import timedelta

import pytest

from domain.apis import names
from domain.apis.migration import Stage, stage_patch
from domain.apis.pause import Pause
from domain.apis.planned_pods import planned_pods
from domain.apis.taints import DISRUPTED
from domain.disruption.migration import has_work, next_step, nodes_of, why_tenon_cannot_leave
from domain.disruption.steering import next_move
from domain.explain.preview import carried_out
from domain.scheduling.scheduler import plan_provisioning
from domain.scheduling.waste import after_judging
from domain.state.learned import State
from domain.state.timing import Timing
from tests.domain.disruption.scenes import OPTIONS, PROTECTED, changed, machine, move, pdb, pool, running
from tests.domain.scheduling.builders import node_affinity, plans
from tests.support.objects import NOW, cluster, expression, node, opened, pod, taint, with_launches

UNMANAGED = node_affinity([expression(names.NODE_POOL, "DoesNotExist")])
CRITICAL = "system-cluster-critical"
ASKED = {"annotations": {names.REPLACE: "true"}}


def fixed(name, stage=None, *, pool_id="7", **more):
    closed = [DISRUPTED.to_wire()] if stage in ("closed", "drained") else []
    meta = {"annotations": {names.MIGRATION: stage} if stage else {}}
    return node(f"lke1-{name}", "g6-standard-8", labels={names.LKE_POOL_ID: pool_id}, taints=closed, meta=meta, **more)


def two_nodes(a, b, *more, **parts):
    pods = running("lke1-a", "1500m", count=a != "drained"), running("lke1-b", "1500m")
    return cluster(pool(), fixed("a", a), fixed("b", b), *pods, *more, **parts)


def step(made, pauses=()):
    return next_step("7", made, pauses, OPTIONS)


def test_a_request_on_one_node_closes_all_and_room_is_bought_as_one_set_once_all_are_closed():
    assert step(two_nodes("requested", None)).stages == {"lke1-a": "closed", "lke1-b": "closed"}
    assert plans(plan_provisioning(two_nodes("closed", None), OPTIONS)) == []
    assert plans(plan_provisioning(two_nodes("closed", "closed"), OPTIONS)) == ["g6-standard-4"]


def test_a_node_is_drained_only_once_the_room_for_its_pods_is_ready():
    closed = two_nodes("closed", "closed")
    starting = with_launches(closed, plan_provisioning(closed, OPTIONS))
    ready = carried_out(starting, launches={}, placements=(), removed=())

    assert [(each.phase, each.drain) for each in map(step, (closed, starting))] == [("Buying", None)] * 2
    assert step(ready).drain.name == "lke1-a"
    assert move(ready) is None


def test_the_drain_that_has_begun_is_finished_first():
    made = two_nodes("closed", "closed", machine("new"))
    begun = changed(
        made.nodes[1], metadata={"labels": {**made.nodes[1].labels, names.EXCLUDE_FROM_LOAD_BALANCERS: "x"}}
    )

    assert step(replace(made, nodes=[made.nodes[0], begun, made.nodes[2]])).drain.name == "lke1-b"


@pytest.mark.parametrize(
    ("stays", "why"),
    [
        (pod("bare", node="lke1-b"), "has no controller"),
        (running("lke1-b", app="job", meta=PROTECTED), names.DO_NOT_DISRUPT),
        (running("lke1-b", app="db"), "never allows eviction"),
        (running("lke1-b", app="fussy", nodeSelector={names.LKE_POOL_ID: "7"}), "would have nowhere to go"),
    ],
)
def test_a_node_whose_pod_cannot_move_stays_open_and_gets_nothing_bought(stays, why):
    def at(a, b):
        return two_nodes(a, b, stays, pdbs=[pdb("db", maxUnavailable=0)])

    assert step(at("requested", "closed")).stages == {"lke1-a": "closed", "lke1-b": "kept"}
    assert plans(plan_provisioning(at("closed", "kept"), OPTIONS)) == []
    assert step(at("drained", "kept")).phase == "Blocked"
    assert why in step(at("drained", "kept")).note


def test_a_pause_stops_every_step_but_a_cancellation():
    pauses = [Pause(reason="audit")]

    for made in (two_nodes("requested", None), two_nodes("closed", "closed", machine("new"))):
        assert (step(made, pauses).phase, step(made, pauses).stages, step(made, pauses).drain) == ("Paused", {}, None)
    assert step(two_nodes("cancelled", "closed"), pauses).phase == "Cancelling"


def test_a_cancellation_removes_its_own_request_last_and_keeps_a_cordon():
    assert step(two_nodes("cancelled", "drained")).stages == {"lke1-b": None}
    assert step(two_nodes("cancelled", None)).stages == {"lke1-a": None}
    assert step(two_nodes(None, None)).phase == "Cancelled"
    reopened = {"spec": {"taints": []}, "metadata": {"annotations": {names.MIGRATION: None}}}
    assert stage_patch(fixed("a", Stage.CLOSED, unschedulable=True), None) == reopened


def test_the_end_names_the_command_and_the_pods_that_were_not_evicted_until_lke_adds_a_node():
    made = cluster(fixed("a", "drained"), running("lke1-a", tolerations=[{"operator": "Exists"}]))

    assert step(made).note.endswith("default/web-lke1-a-0. Delete it with: linode-cli lke pool-delete 1 7")
    assert not has_work("7", made)
    assert has_work("7", replace(made, nodes=[*made.nodes, fixed("late")]))


def test_tenon_leaves_a_pool_only_for_another_fixed_one():
    own = running("lke1-a", app="worker", labels={"app.kubernetes.io/name": "tenon"}, affinity=UNMANAGED)

    def why(*others):
        made = cluster(fixed("a"), own, *others)
        return why_tenon_cannot_leave(nodes_of("7", made), made, OPTIONS)

    assert "worker-lke1-a-0 would have nowhere to go" in why()
    assert why(fixed("system", pool_id="8")) is None


def replaced(*more, on_claim=None, **of_claim):
    claim, its_node, *pods = machine("a", cpu="3", meta=on_claim, **of_claim)
    return cluster(pool(after="Never"), claim, changed(its_node, metadata=ASKED), pods, *more)


def test_a_node_is_replaced_on_request_but_never_past_a_pod_that_blocks_or_for_an_inherited_annotation():
    assert move(replaced()) == ("Drifted", ["a"], ["g6-standard-4"])
    assert move(replaced(running("a", app="job", meta=PROTECTED), terminationGracePeriod="1m")) is None
    assert move(replaced(on_claim=ASKED)) is None


def test_tenons_own_pods_get_the_other_fixed_pool_before_larger_pods_do():
    own = running("lke1-a", app="worker", labels={"app.kubernetes.io/name": "tenon"}, affinity=UNMANAGED)
    made = cluster(fixed("a"), own, running("lke1-a", "500m", count=8), node("system", "g6-standard-2"))

    assert why_tenon_cannot_leave(nodes_of("7", made), made, OPTIONS) is None


def test_a_drained_node_that_has_got_a_pod_since_is_drained_again():
    made = cluster(fixed("a", "drained"), running("lke1-a"))

    assert (has_work("7", made), step(made).stages) == (True, {"lke1-a": "closed"})


def test_a_daemon_that_may_not_be_disrupted_keeps_its_node():
    made = two_nodes("closed", "closed", running("lke1-b", app="agent", owner="DaemonSet/agent", meta=PROTECTED))

    assert step(made).stages == {"lke1-b": "kept"}


@pytest.mark.parametrize(
    ("last", "evicted"), [({"tolerations": [{"operator": "Exists"}]}, []), ({"priorityClassName": CRITICAL}, ["agent"])]
)
def test_steering_waits_for_no_pod_that_it_would_never_evict(last, evicted):
    pods = (
        running("lke1-a", "3", **last),
        running("lke1-a", app="agent", owner="DaemonSet/agent"),
        running("lke1-b", "3"),
    )
    made = cluster(pool(), fixed("a", "closed"), fixed("b", "closed"), *pods, machine("x"), machine("y"))

    found = next_move({"lke1-a"}, made, OPTIONS, stuck_after=timedelta(minutes=1))

    assert ([pod.labels["app"] for pod in found.pods], found.remaining) == (evicted, len(evicted))


def test_nodes_that_cannot_take_the_pods_count_as_waste_and_stop_the_purchases():
    closed = two_nodes("closed", "closed")
    first = with_launches(closed, plan_provisioning(closed, OPTIONS))
    claim, its_node = opened(first.node_claims[0], since=NOW - timedelta(seconds=30))
    up = replace(first, node_claims=[claim], nodes=[*first.nodes, its_node])
    tainted = replace(up, nodes=[*first.nodes, changed(its_node, spec={"taints": [taint("late")]})])
    again = with_launches(tainted, plan_provisioning(tainted, OPTIONS), "second")

    def wasted(made):
        return after_judging(State(), made, Timing()).health_of(made.node_pools[0], made).wasted

    assert (wasted(up), wasted(again)) == ((), (claim.name,))
    stopped = replace(closed, stopped_workloads=dict.fromkeys(planned_pods(claim).pods, "three failed"))
    assert step(stopped).stages == {"lke1-a": "kept", "lke1-b": "kept"}
