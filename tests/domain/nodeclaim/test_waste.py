"""Every purchase is judged by its outcome, and nothing is bought in a loop."""

from itertools import product

import pytest

from domain.apis import names
from domain.apis.decision import Decision
from domain.apis.pause import Pause, PauseRequest
from domain.cloudprovider.errors import classify
from domain.scheduling.results import RefusalCause
from domain.state.failures import Chore, after_attempt
from domain.state.timing import Timing
from tests.domain.nodeclaim.purchases import MINUTE, SECOND, Purchases
from tests.domain.scheduling.builders import node_affinity
from tests.support.lifecycle import patched
from tests.support.objects import NOW, bound, claim, daemon_set, expression, node, opened, pod, pool, replicas

A, B, C, D = TYPES = ("g6-standard-2", "g6-standard-4", "g6-standard-6", "g6-standard-8")
POOL_ID = "lke.linode.com/pool-id"
DONE = {"phase": "Succeeded"}
WEB = replicas("web", 1, "1500m")
FAILURES = (Purchases.no_machine, Purchases.no_join, Purchases.not_ready, Purchases.stays_empty, Purchases.preempts)


def agent(*selecting):
    return daemon_set(cpu="1", affinity=node_affinity([expression(*selecting)]))


def linode_says(status, reason):
    return classify(status, {"errors": [{"reason": reason}]}, {})


@pytest.mark.parametrize("stores", [True, False])
@pytest.mark.parametrize("first", [Purchases.joins, Purchases.opens])
@pytest.mark.parametrize("selecting", [(POOL_ID, "Exists"), ("example.com/kernel", "In", "6")])
def test_the_second_machine_has_room_for_a_daemon_set_that_selects_a_late_label(selecting, first, stores):
    world = Purchases(agent(*selecting), WEB, late_labels={POOL_ID: "7", "example.com/kernel": "6"}, stores=stores)
    assert world.run(first, Purchases.works) == [A, B]


def test_a_late_label_is_remembered_after_its_node_and_forgotten_once_a_newer_node_lacks_it():
    world = Purchases(pool(plans=TYPES), agent("late", "Exists"), WEB, late_labels={"late": "1"})
    assert world.run(Purchases.preempts, Purchases.works) == [A, B]

    def next_purchase():
        world.wait(6 * MINUTE)
        world.change(node_claims=[], nodes=[], pods=WEB)
        return world.run(Purchases.works)[-1]

    world.late_labels = {}
    assert [next_purchase(), next_purchase()] == [B, B]
    # No node of the small type has been seen without it.
    world.wait(7 * 24 * 60 * MINUTE)
    assert next_purchase() == A


def test_a_label_that_only_some_types_get_is_not_expected_of_the_others():
    nodes = [opened(claim(name, name)) for name in (C, D)]
    labelled = nodes[0][0], patched(nodes[0][1], {"metadata": {"labels": {"gpu": "1"}}})
    catalog = Purchases(agent("gpu", "Exists"), labelled, nodes[1]).cluster.catalog
    assert [catalog.late_labels["default", name] for name in (C, D, "")] == [{"gpu": "1"}, {}, {}]


def test_a_daemon_set_that_is_tied_to_one_lke_pool_is_not_expected_on_the_next():
    world = Purchases(pool(plans=TYPES), agent(POOL_ID, "In", "7"), WEB, late_labels={POOL_ID: "7"})
    assert world.run(Purchases.opens, rounds=2) == [A, A]


@pytest.mark.parametrize(("first", "then"), list(product(FAILURES, repeat=2)))
def test_three_machines_are_bought_in_vain_for_a_lone_pod_whatever_the_causes(first, then):
    world = Purchases(pool(plans=TYPES), pool("spare", plans=TYPES), WEB)

    assert len(world.run(first, then, first)) == 3
    assert world.refusals["web-0"].cause is RefusalCause.PURCHASES_WASTED
    assert world.problem() or world.problem("spare")


@pytest.mark.parametrize("stores", [True, False])
@pytest.mark.parametrize("fate", [Purchases.joins, Purchases.opens])
def test_no_fourth_machine_is_bought_before_the_third_is_judged(fate, stores):
    shy = replicas("web", 1, affinity=node_affinity([expression(POOL_ID, "DoesNotExist")]))
    assert len(Purchases(pool(plans=TYPES), shy, late_labels={POOL_ID: "7"}, stores=stores).run(fate)) == 3


def test_machines_that_never_join_stop_the_pool_for_twice_as_long_after_each_retry():
    world = Purchases(pool(plans=[A]), WEB)
    assert (world.run(Purchases.no_join), world.problem()) == ([A] * 3, "InitializationFailing")

    counts = []
    for minutes in (11, 1, 22, 1):
        world.wait(minutes * MINUTE)
        counts.append(len(world.run(Purchases.no_join)))
    assert counts == [3, 4, 4, 5]


def test_machines_that_were_bought_together_are_one_incident():
    world = Purchases(pool(plans=[A]), replicas("web", 4, "1500m"))
    while len(world.bought) < 20 and (claims := world.buy()):
        world.no_join(*claims)
    assert len(world.bought) == 3 * 4


@pytest.mark.parametrize("fate", FAILURES[:3])
def test_each_failure_moves_on_to_a_type_that_has_not_failed_even_after_a_stop(fate):
    world = Purchases(pool(plans=TYPES), WEB)
    assert world.run(fate) == [A, B, C]
    world.wait(12 * MINUTE)
    assert world.run(Purchases.works) == [A, B, C, D]
    assert world.problem() is None


def test_the_last_try_goes_to_another_pool():
    world = Purchases(pool(plans=[A, B, C], weight=10), pool("spare", plans=[D]), WEB)
    assert world.run(Purchases.no_join, Purchases.no_join, Purchases.works) == [A, B, D]


def test_a_type_is_avoided_for_longer_after_each_failure_until_one_of_its_nodes_works():
    world, minutes = Purchases(pool(plans=[A]), WEB), []
    for _ in range(2):
        world.run(Purchases.no_join, rounds=1)
        minutes += [(each.until - world.raw.now) / MINUTE for each in world.state.avoided]
    world.run(Purchases.works)
    assert (minutes, world.state.avoided) == ([33, 66], ())


@pytest.mark.parametrize("fate", [Purchases.no_join, Purchases.stays_empty])
def test_one_workload_that_wastes_machines_does_not_stop_a_pool_that_serves_others(fate):
    world = Purchases(pool(plans=[A]), opened(claim("old", A)), pod("db", "1", node="old"), WEB)
    assert (len(world.run(fate)), world.problem()) == (3, "PurchasesWasted")

    world.change(pods=[*world.raw.pods, *replicas("api", 1, "1500m")])
    assert (len(world.run(Purchases.works)), list(world.refusals)) == (4, ["web-0"])
    assert "3 nodes bought for it in a row failed" in world.refusals["web-0"].reason

    world.change(nodes=[*world.raw.nodes, node("someone-elses")])
    assert not world.refusals


def test_two_such_workloads_do_not_stop_it_either_whichever_fails_first():
    stateful = replicas("db", 2, "1500m", owner="StatefulSet/db")
    world = Purchases(pool(plans=[A]), opened(claim("old", A)), pod("cache", "1", node="old"), stateful)
    for order in (list, reversed, list):
        world.no_join(*order(world.buy()))

    world.change(pods=[*world.raw.pods, *replicas("api", 1, "1500m")])
    assert (len(world.run(Purchases.works)), sorted(world.refusals)) == (7, ["db-0", "db-1"])


def test_a_pod_that_insists_on_a_failing_type_leaves_the_pools_other_types_to_other_pods():
    world = Purchases(pool(plans=[A, B]), pod("picky", nodeSelector={names.INSTANCE_TYPE: B}))
    assert world.run(Purchases.no_join) == [B, B, B]

    world.change(pods=[*world.raw.pods, *WEB])
    assert (world.run(Purchases.works)[3:], list(world.refusals)) == ([A], ["picky"])


def test_machines_that_vanish_before_they_work_are_waste_too():
    world = Purchases(pool(plans=[A]), WEB)
    assert (len(world.run(Purchases.vanishes)), world.problem()) == (3, "InitializationFailing")


def test_a_pod_goes_to_another_pool_while_the_claims_of_the_preferred_one_are_refused():
    world = Purchases(pool("a", weight=10), pool("b"), WEB)
    refusal = after_attempt(None, "nodepool/a", Chore.CREATE, "denied", Timing(), world.raw.now)
    world.state = world.state.model_copy(update={"failures": (refusal,)})

    assert [each.pool_name for each in world.buy()] == ["b"]


@pytest.mark.parametrize("how", ["edit", "resume", "new requests"])
def test_a_stop_ends_on_request_though_the_wasted_nodes_are_still_there(how):
    shy = {"affinity": node_affinity([expression(POOL_ID, "DoesNotExist")])}
    world = Purchases(pool(plans=[A]), pod(**shy), late_labels={POOL_ID: "7"})
    world.run(Purchases.opens)
    world.wait(10 * SECOND)
    assert world.problem() == "PurchasesWasted"

    if how == "edit":
        world.change(node_pools=[pool(plans=[A], meta={"generation": 2})])
    elif how == "resume":
        request = PauseRequest(pause=Pause(node_pool="default"), resume=True)
        world.state = world.state.after_pause_requests([request], world.raw.now)
    else:
        world.change(pods=[pod(cpu="200m", **shy)])
    assert (world.problem(), len(world.buy())) == (None, 1)


@pytest.mark.parametrize(
    ("pods", "counted"),
    [
        pytest.param(WEB, True, id="still pending"),
        pytest.param([], False, id="deleted"),
        pytest.param([bound(WEB[0], "other")], False, id="found room elsewhere"),
        pytest.param([bound(WEB[0], "n1"), *replicas("web", 1, "1500m", first=1)], False, id="one of two runs"),
        pytest.param([*WEB, *replicas("web", 1, first=1, node="n1", status=DONE)], False, id="one ran to its end"),
        pytest.param([*WEB, pod("rival", "1", node="n1")], False, id="another pod took its room"),
        pytest.param([*WEB, pod("agent", "1", node="n1", owner="DaemonSet/agent")], True, id="a DaemonSet did"),
    ],
)
def test_a_node_counts_as_waste_only_while_its_pod_waits_and_cannot_run_on_it(pods, counted):
    world = Purchases(pool(plans=[A]), WEB)
    world.run(Purchases.opens)
    world.change(pods=pods)
    world.wait(10 * SECOND)
    assert bool(world.state.workload_streaks(world.raw)) == counted


@pytest.mark.parametrize(("reason", "pod_age", "counted"), [("Empty", 1, True), ("Empty", -1, False), ("", 1, False)])
def test_a_leaving_node_counts_only_if_it_was_found_empty_while_its_pod_waited(reason, pod_age, counted):
    world = Purchases(pool(plans=[A]), WEB)
    world.run(Purchases.opens, rounds=1)
    now = world.raw.now
    decision = Decision(id="one", reason=reason, decided_at=now, candidates=()).to_annotation() if reason else {}
    leaving = patched(world.raw.node_claims[0], {"metadata": {"annotations": decision, "deletionTimestamp": now}})
    late = replicas("web", 1, "1500m", meta={"creationTimestamp": now - pod_age * SECOND})
    world.change(node_claims=[leaving], pods=late)
    world.wait(10 * SECOND)
    assert bool(world.state.workload_streaks(world.raw)) == counted


def test_a_node_that_keeps_its_pod_ends_the_streak():
    world = Purchases(pool(plans=[A]), WEB)
    world.run(Purchases.stays_empty, Purchases.stays_empty, Purchases.works)
    world.change(pods=[*world.raw.pods, *replicas("web", 1, "1500m", first=1)])
    world.wait(5 * MINUTE)
    assert len(world.run(Purchases.stays_empty)) == 3 + 3


@pytest.mark.parametrize(
    ("status", "reason", "tried"),
    [
        (403, "Ask your account manager about this one", [A, B]),
        (403, "You are not authorized to deploy this plan", [A, B]),
        (403, "Unauthorized", [A]),
        (401, "Something new", [A]),
        (403, "Account Limit reached. Please open a support ticket.", [A]),
    ],
)
def test_a_403_in_unfamiliar_words_moves_on_and_the_accounts_trouble_is_waited_out(status, reason, tried):
    world = Purchases(pool(plans=TYPES), WEB)
    assert world.run(lambda _, new: world.refuse(new, linode_says(status, reason)), Purchases.works) == tried


def test_a_403_for_every_type_stays_among_the_cheapest_and_leaves_nothing_behind():
    world, error = Purchases(WEB), linode_says(403, "Something new")
    while world.raw.now < NOW + 10 * MINUTE:
        for new in world.raw.node_claims or world.buy():
            if world.refuse(new, error):
                world.wait(MINUTE + SECOND)
    assert 3 < len(set(world.bought)) <= 6

    world.change(node_claims=[])
    world.wait(3 * MINUTE)
    assert world.run(Purchases.works)[-1] == A
    assert world.problem() is None
