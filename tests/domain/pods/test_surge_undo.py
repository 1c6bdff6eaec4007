"""Undoing a move by surge removes the surge pod or nothing, and never a pod that is needed."""

from dataclasses import replace
from itertools import islice
from random import Random

import pytest

from domain.apis import names
from domain.apis.surge_record import LOWEST_COST, deletion_cost_patch, hand_back_patch
from domain.pods.protection import pod_cost
from domain.pods.surge import Evict, Wait
from domain.pods.surge_undo import plan_undo
from tests.domain.disruption.scenes import changed
from tests.domain.pods.replica_sets import MIN_READY, Model
from tests.domain.pods.test_surge import STARTING, begun, draining, patched, step_of, web

COSTS = [None, "-5", "1000", str(LOWEST_COST), str(LOWEST_COST + 1)]


def moving(state="available", **more):
    """Two pods on one node, of which p0 is handed over, and the surge pod p2."""
    model = Model(Random(0), 2, **more)
    model.hand_over("p0")
    if state != "not made":
        model.sync()
    if state in ("starting", "ready", "available"):
        model.start("p2", "new", ready=state != "starting")
    model.wait(MIN_READY if state == "available" else 1)
    return model


def test_left_to_itself_the_replica_set_deletes_an_original():
    model = moving("ready")
    model.pods["p0"] = patched(model.pods["p0"], hand_back_patch(model.pods["p0"], timed_out=False))
    model.sync()

    assert model.deleted in (["p0"], ["p1"])


@pytest.mark.parametrize("cost", COSTS)
@pytest.mark.parametrize("state", ["not made", "pending", "starting", "ready", "available"])
def test_only_the_surge_pod_goes_wherever_a_crash_falls(state, cost):
    for writes in range(5):
        model = moving(state, cost=lambda: cost, min_available=2)
        list(islice(model.undo(["p0"]), writes))
        model.settle()

        assert (set(model.pods), model.handed_over()) == ({"p0", "p1"}, set())
        assert model.has_only_own_costs()


def test_a_pod_that_release_0_1_0_handed_over_is_undone_in_the_same_way():
    model = moving("ready")
    stored = (
        '{"replicaSet":"web-abc","replicaSetUid":"abc","ready":2,'
        '"since":"2026-01-05T12:00:00Z","until":"2026-01-05T12:10:00Z"}'
    )
    model.pods["p0"] = changed(model.pods["p0"], metadata={"annotations": {names.SURGE_RECORD: stored}})
    model.settle()

    assert model.deleted == ["p2"]


@pytest.mark.parametrize("change", ["resumed", "scaled up"])
def test_a_surge_pod_that_stays_after_all_gets_its_own_cost_back(change):
    model = moving(cost=lambda: "7")
    next(model.undo(["p0"]))
    assert not model.has_only_own_costs()
    if change == "scaled up":
        model.replicas = model.sizes["abc"] = 3
    list(model.undo([] if change == "resumed" else ["p0"]))
    model.sync()

    assert (model.deleted, model.has_only_own_costs()) == ([], True)


def test_a_cost_that_the_user_sets_during_an_undo_is_kept():
    chosen = patched(web("a"), deletion_cost_patch(web("a"), LOWEST_COST))
    edited = changed(chosen, metadata={"annotations": {names.POD_DELETION_COST: "9"}})

    assert pod_cost(chosen) == pod_cost(web("a"))
    assert patched(edited, deletion_cost_patch(edited, None)).annotations[names.POD_DELETION_COST] == "9"


def test_no_drain_counts_on_a_pod_that_an_undo_has_chosen():
    old, surge_pod = begun(web("a")), web("twin", "new")
    chosen = patched(surge_pod, deletion_cost_patch(surge_pod, LOWEST_COST))

    assert step_of(old, draining(old, surge_pod)) == Evict()
    assert isinstance(step_of(old, draining(old, chosen)), Wait)


def test_in_a_rollout_the_pod_waits_until_the_new_revision_can_take_its_place():
    model = moving("pending")
    model.sizes = {"abc": 1, "def": 1}
    model.sync()
    model.settle()
    assert (model.available(), model.handed_over()) == ({"p0", "p1"}, {"p0"})

    model.start("p3", "new")
    model.wait(MIN_READY)
    model.settle()
    assert (len(model.available()), len(model.pods), model.handed_over()) == (2, 2, set())


def test_a_deployment_that_is_scaled_to_zero_keeps_no_pod_for_its_budget():
    model = moving(min_available=2)
    model.replicas = model.sizes["abc"] = 0
    model.settle()

    assert not model.pods


@pytest.mark.parametrize(("status", "waits"), [({}, False), (STARTING, True)])
def test_the_surge_pod_stays_while_a_budget_shared_with_another_workload_needs_it(status, waits):
    cluster = moving(min_available=3).cluster()
    other = web("other", "new", owner="StatefulSet/db", status=status)

    [undo] = plan_undo(["default/p0"], {"abc": 2}, replace(cluster, pods=[*cluster.pods, other]))

    assert (bool(undo.hand_back), bool(undo.costs)) == (not waits, not waits)
    assert ["PodDisruptionBudget default/web" in why for _, why in undo.waiting] == [True] * waits


def something_happens(model, random):
    """Anything but an undo. The ReplicaSet controller has dealt with it before the next thing happens."""
    name = random.choice(sorted(model.pods))
    match random.choice(["move", "move", "start", "start", "start", "wait", "crash", "scale", "roll out"]):
        case "move":
            model.hand_over(name)
        case "start":
            for starting in sorted(model.pods.keys() - model.ready()):
                model.start(starting, random.choice(["new", "other", starting]), ready=random.random() < 0.7)
        case "wait":
            model.wait(MIN_READY)
        case "crash":
            model.start(name, "old", ready=False)
        case "scale" if len(model.sizes) == 1:
            model.replicas = model.sizes["abc"] = random.randint(1, 5)
        case "roll out" if model.sizes["abc"]:
            model.sizes = {"abc": model.sizes["abc"] - 1, "def": model.sizes.get("def", 0) + 1}
    model.wait(1)
    model.sync()


@pytest.mark.parametrize("seed", range(40))
def test_no_undo_takes_a_pod_that_the_deployment_or_its_budget_needs(seed):
    random = Random(seed)
    replicas = random.randint(1, 4)
    model = Model(random, replicas, cost=lambda: random.choice(COSTS), min_available=random.choice([0, replicas]))
    for _ in range(12):
        for _ in range(random.randint(1, 5)):
            something_happens(model, random)
        available = min(len(model.available()), model.replicas)
        ready = min(len(model.ready()), model.replicas, model.min_available)
        due = [name for name in sorted(model.handed_over()) if random.random() < 0.7]
        for _ in islice(model.undo(due), random.choice([1, 2, 99])):
            if random.random() < 0.5:
                model.sync()
        model.sync()
        assert len(model.available()) >= available
        assert len(model.ready()) >= ready

    for name in model.pods.keys() - model.ready():
        model.start(name, "new")
    model.wait(MIN_READY)
    model.settle()
    assert (len(model.available()), model.handed_over(), model.has_only_own_costs()) == (model.replicas, set(), True)
