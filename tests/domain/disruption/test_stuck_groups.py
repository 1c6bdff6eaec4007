"""A pod that must join others on a node that is full gets room by the replacement of that node."""

from dataclasses import replace
from datetime import timedelta

import pytest

from domain.apis import names
from domain.disruption.drift import drift_of
from domain.disruption.loop_guard import makes_room, with_move, without_making_room
from domain.disruption.steering import next_move
from domain.explain.preview import preview
from domain.explain.why_kept import why_kept
from domain.nodeclaim.drain import next_batch
from domain.scheduling.features import with_features
from domain.scheduling.scheduler import plan_provisioning
from domain.state.learned import State
from tests.domain.disruption.scenes import (
    OPTIONS,
    PROTECTED,
    TERMINATING,
    candidates_of,
    decided,
    drifted,
    machine,
    move,
    pdb,
    pool,
    proposed,
    reviewed,
    running,
)
from tests.domain.scheduling.builders import near
from tests.support.objects import NOW, bound, cluster, expression, node, pod, replicas, with_launches

SMALL = ("g6-standard-2", "g6-standard-4")


def members(app, *, on, waiting, cpu="1200m", node="a", **more):
    alike = {"labels": {"app": app}, "owner": f"ReplicaSet/{app}", "affinity": near(app)}
    pending = [pod(f"{app}-waits-{number}", cpu, **alike) for number in range(waiting)]
    return [*running(node, cpu, app=app, count=on, affinity=near(app), **more), *pending]


def met_on_one_node(*more, node_pool=None, name="a", **of_machine):
    groups = members("red", on=2, waiting=1, node=name), members("blue", on=1, waiting=2, node=name)
    return with_features(cluster(node_pool or pool(plans=SMALL), machine(name, **of_machine), *groups, *more))


def drift(made, name="a"):
    found = drift_of(made.node_claim(name), made)
    return found and found.reason


def test_s6_two_groups_that_met_on_one_node_get_a_node_each():
    made = met_on_one_node()

    apps = sorted(sorted(pod.labels["app"] for pod in each.pods) for each in proposed(made).launches)

    assert drift(made) == "NoRoomForPodAffinity"
    assert apps == [["blue"] * 3, ["red"] * 3]
    assert preview(made, State(), OPTIONS).result.unschedulable == ()


@pytest.mark.parametrize("stage", ["launching", "ready"])
def test_the_decision_holds_and_nothing_more_is_bought(stage):
    decision, during = decided(met_on_one_node(), stage)
    during = with_features(replace(during, stuck_pods={}))

    assert reviewed(decision, during, committed=stage == "ready").keep == ("a",)
    assert plan_provisioning(during, OPTIONS).launches == ()


def test_nothing_is_bought_for_the_pods_between_the_taint_and_the_purchase_of_the_replacements():
    during = decided(met_on_one_node(), "launching")[1]

    assert plan_provisioning(replace(during, node_claims=during.node_claims[:1]), OPTIONS).launches == ()


def test_a_place_that_was_planned_for_a_pod_is_void_once_the_pod_that_it_follows_runs_elsewhere():
    cache, app = pod("cache", "3", labels={"app": "cache"}), pod("app", "900m", affinity=near("cache"))
    before = cluster(pool(plans=SMALL), cache, app)
    planned = with_launches(before, plan_provisioning(before, OPTIONS))
    assert len(plan_provisioning(planned, OPTIONS).existing[0].pods) == 2

    astray = replace(planned, nodes=[node("a")], pods=[bound(cache, "a"), *running("a", "1"), app])

    assert [each.pod.name for each in plan_provisioning(astray, OPTIONS).unschedulable] == ["app"]


def test_each_group_is_steered_to_its_node_and_away_from_gaps():
    during = decided(met_on_one_node(machine("gap", cpu="2500m")), "moving")[1]

    step = next_move({"a"}, during, OPTIONS, stuck_after=timedelta(minutes=1))

    assert [pod.labels["app"] for pod in step.pods] == ["red", "red"]
    assert len(step.reserved) == 2
    assert "gap" in step.reserved


def test_of_several_full_nodes_that_a_pod_may_join_only_the_easiest_is_replaced():
    caches = [*running("a", "3", app="cache", meta=PROTECTED), *running("b", "3", app="cache")]
    follower = pod("app", "1500m", affinity=near("cache"))

    made = with_features(cluster(pool(), machine("a"), machine("b"), caches, follower))

    assert (drift(made), move(made)) == (None, ("Drifted", ["b"], ["g6-standard-6"]))


@pytest.mark.parametrize(
    "objects",
    [
        pytest.param(members("red", on=3, waiting=1), id="no instance type holds one more"),
        pytest.param(members("red", on=2, waiting=1), id="the node has room"),
        pytest.param(
            [*members("red", on=2, waiting=1), *running("a", "1", meta=TERMINATING)], id="a pod is about to leave"
        ),
        pytest.param(
            [
                *running("a", "1", app="cache"),
                *running("a", "2500m"),
                pod("app", "1", affinity=near("cache")),
                pod("cache-1", "2", labels={"app": "cache"}),
            ],
            id="another pod to join will get a node",
        ),
        pytest.param(
            [node("theirs"), *members("red", on=1, waiting=1, node="theirs"), *running("a", "3")], id="not Tenon's"
        ),
    ],
)
def test_a_node_is_left_alone_where_replacing_it_is_no_help(objects):
    assert with_features(cluster(pool(plans=SMALL), machine("a"), objects)).stuck_pods == {}


def test_a_node_stays_if_a_limit_would_keep_the_pods_waiting_anyway():
    made = met_on_one_node(node_pool=pool(plans=SMALL, limits={"cpu": "4"}))

    assert move(made) is None


@pytest.mark.parametrize(("allowed", "moves"), [(0, False), (1, False), (2, True)])
def test_a_group_moves_only_if_its_budget_lets_all_of_it_go(allowed, moves):
    made = replace(met_on_one_node(terminationGracePeriod="1m"), pdbs=[pdb("red", allowed=allowed)])

    assert (move(made) is not None) == moves
    assert moves or "PodDisruptionBudget default/red" in why_kept("a", made, State(), OPTIONS)


def test_consolidation_too_leaves_a_group_that_its_budget_would_split():
    def with_budget(allowed):
        return cluster(
            pool(), machine("a", "g6-standard-8"), members("red", on=3, waiting=0), pdbs=[pdb("red", allowed=allowed)]
        )

    assert (move(with_budget(1)), move(with_budget(3))[1]) == (None, ["a"])


def test_moves_that_leave_as_many_pods_stuck_come_to_an_end():
    history = None
    for name in "abc":
        made = met_on_one_node(pod(f"cron-{name}", node="elsewhere"), name=name)
        assert makes_room(proposed(made), made)
        assert not (history and history.tripped)
        history = with_move(history, proposed(made), made)

    assert history.tripped
    assert without_making_room(candidates_of(made), made).candidates == ()


def test_a_pod_that_no_replacement_has_room_for_holds_up_no_other_drift():
    group = *running("a", "500m", app="cache"), *running("a", "1500m", count=2, affinity=near("cache"))
    made = cluster(pool(plans=SMALL), drifted("a"), group, pod("aaa", "1500m", affinity=near("cache")))

    assert move(with_features(made)) == ("Drifted", ["a"], ["g6-standard-4"])


def test_no_room_is_made_if_pods_that_stay_out_could_take_an_evicted_pods_place():
    group = *running("a", "200m", app="cache"), *running("a", "1500m", affinity=near("cache"))
    waiting = replicas("batch", 3, "1200m", affinity=near("cache"))

    assert move(with_features(cluster(pool(plans=SMALL), machine("a", "g6-standard-2"), group, waiting))) is None


def test_a_terminating_pod_that_frees_too_little_changes_nothing():
    assert drift(met_on_one_node(running("a", "10m", app="other", meta=TERMINATING))) == "NoRoomForPodAffinity"


def test_a_preview_moves_a_group_whose_budget_lets_all_of_it_go():
    made = replace(met_on_one_node(), pdbs=[pdb("red", allowed=2)])

    assert preview(made, State(), OPTIONS).removed == {"a": "Drifted"}


@pytest.mark.parametrize(("key", "moves"), [(names.HOSTNAME, False), ("rack", False), (names.ZONE, True)])
def test_a_group_stays_if_its_first_successor_could_not_run_on_a_replacement(key, moves):
    racks = pool(requirements=[expression("rack", "In", "a", "b")])
    group = running("a", "500m", count=3, affinity=near("web", key))
    made = cluster(racks, machine("a", "g6-standard-8", labels={"rack": "b"}), group, pdbs=[pdb()])

    assert (move(made) is not None) == moves


@pytest.mark.parametrize(
    ("links", "first"),
    [({"b": "a", "c": "b"}, "a"), ({"a": "b", "b": "a", "c": "a"}, "ab"), ({"a": "a", "b": "gone"}, "abc")],
)
def test_a_drain_evicts_a_pod_only_after_those_that_it_follows(links, first):
    pods = [each for app in "abc" for each in running("n", app=app, affinity=near(links[app]) if app in links else {})]

    batch = next_batch(pods, now=NOW, deadline=None, stuck_after=timedelta(minutes=1))

    assert "".join(each.labels["app"] for each in batch.evict) == first
