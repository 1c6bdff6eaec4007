"""`tenon/max-disruptions`: which nodes count, for how long, and what is remembered."""

from dataclasses import replace
from datetime import timedelta

import pytest

from domain.apis import names
from domain.disruption.deadlines import until_next_deadline
from domain.disruption.rate import rate_use, with_drain_started
from domain.disruption.validation import as_if_undecided
from domain.explain.preview import preview
from domain.state.learned import State
from domain.state.timing import Timing
from tests.domain.disruption.scenes import (
    OPTIONS,
    candidates_of,
    changed,
    decided,
    drifted,
    machine,
    move,
    pool,
    reviewed,
    running,
    with_pods,
)
from tests.support.objects import NOW, cluster

MINUTE = timedelta(minutes=1)


def rated(rate, *objects, minutes_ago=(), annotations=None, **more):
    starts = {f"gone-{number}": NOW - each * MINUTE for number, each in enumerate(minutes_ago)}
    node_pool = pool(meta={"annotations": {names.MAX_DISRUPTIONS: rate, **(annotations or {})}}, **more)
    return cluster(node_pool, *objects, disruption_starts={"default": starts})


@pytest.mark.parametrize(
    ("rate", "minutes_ago", "left", "next_in"),
    [
        ("2/1h", [], 2, None),
        ("2/1h", [59], 1, 1),
        ("2/1h", [10, 40], 0, 20),
        ("2/1h", [10, 60], 1, 50),
        pytest.param("2/1h", [600, 700], 2, None, id="the worker was down meanwhile"),
        pytest.param("1/1h", [10, 20, 30], 0, 50, id="lowered since"),
        ("0/1h", [10], 0, None),
    ],
)
def test_the_window_slides_and_the_worker_wakes_as_a_place_comes_free(rate, minutes_ago, left, next_in):
    made = rated(rate, minutes_ago=minutes_ago)

    assert rate_use(made.node_pools[0], made).left == left
    assert until_next_deadline(made, State(), OPTIONS, Timing()) == (next_in and next_in * MINUTE)


def asked_to_replace():
    claim, node, *pods = machine("a", cpu="3")
    return [claim, changed(node, metadata={"annotations": {names.REPLACE: "true"}}), *pods]


@pytest.mark.parametrize(
    ("objects", "more"),
    [
        (drifted("a", cpu="3"), {}),
        (machine("a", "g6-standard-8", cpu="1"), {}),
        (asked_to_replace(), {}),
        (machine("a", cpu="3", expireAfter="1h"), {"annotations": {names.EXPIRY: "graceful"}}),
        (drifted("a", cpu="1"), {"replicas": 1}),
    ],
    ids=["drift", "consolidation", "replace", "graceful expiry", "static drift"],
)
def test_it_holds_every_voluntary_disruption_of_a_node_with_pods(objects, more):
    spent, options = rated("1/1h", objects, minutes_ago=[30], **more), replace(OPTIONS, static_capacity=True)

    assert move(rated("1/1h", objects, **more), options)[1] == ["a"]
    assert (move(spent, options), candidates_of(spent).kept["a"].cause) == (None, "MaxDisruptionsReached")


def test_empty_nodes_go_whatever_the_rate_and_take_none_of_it():
    _, during = decided(rated("1/1h", machine("a"), machine("b")))

    assert move(rated("0/1h", machine("a"), machine("b"))) == ("Empty", ["a", "b"], [])
    assert rate_use(during.node_pools[0], during).left == 1


def test_a_consolidation_takes_no_more_nodes_than_are_left():
    nodes = [machine(name, cpu="200m") for name in "abcde"]

    assert len(move(rated("9/1h", *nodes))[1]) > 2
    assert len(move(rated("3/1h", *nodes, minutes_ago=[5]))[1]) == 2


def test_a_decision_holds_its_place_however_long_it_waits_and_gives_it_back_when_undone():
    decision, during = decided(rated("1/1m", drifted("a", cpu="3"), drifted("b", cpu="3")), "launching")
    later = replace(during, now=NOW + 9 * MINUTE)

    assert candidates_of(later).kept["b"].cause == "MaxDisruptionsReached"
    assert reviewed(decision, later).keep == ("a",)
    assert rate_use(later.node_pools[0], as_if_undecided(decision, later)).left == 1


def test_an_empty_drifted_node_that_gains_a_pod_needs_a_place_after_all():
    decision, during = decided(rated("0/1h", drifted("a"), machine("b", cpu="1"), after="Never"))

    assert reviewed(decision, during).keep == ("a",)
    assert reviewed(decision, with_pods(during, running("a"))).keep == ()


def test_the_record_counts_a_retry_once_and_forgets_what_has_left_the_window():
    made = rated("2/1h", machine("a", cpu="1"))
    state = State(disruptions={"default": {"old": NOW - 60 * MINUTE, "recent": NOW - MINUTE}})

    for _ in range(2):
        state = with_drain_started(state, made.node_claims[0], made)

    assert state.disruptions == {"default": {"recent": NOW - MINUTE, "a": NOW}}


@pytest.mark.parametrize(("rate", "removed"), [("1/1h", {"a": "Drifted", "b": "Drifted"}), ("0/1h", {})])
def test_the_preview_waits_out_a_rate_unless_it_allows_nothing(rate, removed):
    made = rated(rate, drifted("a", cpu="3"), drifted("b", cpu="3"), minutes_ago=[1])

    assert preview(made, State(), OPTIONS).removed == removed
