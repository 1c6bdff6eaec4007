"""Sleep: pools that could not wake, and workloads that other pools share."""

from dataclasses import replace

import pytest

from domain.apis import names
from domain.disruption.sleep import kept_awake
from domain.state.gates import STATIC_CAPACITY
from domain.state.learned import State
from tests.domain.disruption.scenes import drifted, machine, move, pool, running
from tests.domain.disruption.test_sleep import DRAINING, HOUR, MINUTE, changes, outcome, remembered, seen, sleeper
from tests.support.objects import NOW, cluster, node_class, replicas


@pytest.mark.parametrize(
    ("spec", "more", "why"),
    [
        ({}, {"node_classes": []}, "does not exist"),
        ({}, {"node_classes": [node_class(image="linode/ubuntu22.04")]}, "image"),
        ({"annotations": {names.MAX_HOURLY_PRICE: "x"}}, {}, "plain number"),
        ({"replicas": 2}, {}, "StaticCapacity is off"),
        ({"plans": ["g9-future-1"]}, {}, "no instance type"),
        ({"limits": {"cpu": "0"}}, {}, "not even one"),
        ({"limits": {"nodes": "0"}}, {}, "not even one"),
        ({"annotations": {names.MAX_HOURLY_PRICE: "0"}}, {}, "not even one"),
        ({"replicas": 2, "limits": {"nodes": "1"}}, {"gates": frozenset({STATIC_CAPACITY})}, None),
        ({"limits": {"cpu": "4"}}, {}, None),
    ],
)
def test_a_pool_that_could_not_buy_its_nodes_back_keeps_them(spec, more, why):
    made = replace(seen(sleeper(**spec), machine("a"), machine("b", meta=DRAINING)), **more)

    assert changes(made) == (([], ["b"]) if why else (["a"], []))
    assert [why in kept.why for _, kept in kept_awake(made, ())] == [True] * bool(why)


@pytest.mark.parametrize("found_room", [False, True])
def test_a_pool_that_wakes_first_buys_for_its_own_share_and_no_more(found_room):
    early = sleeper("a", {names.SLEEP_SCHEDULE: "0 10 * * *"})
    pools = early, sleeper("b", {names.SLEEP_DURATION: "6h"}), pool("c", limits={"cpu": "0"})
    on_a, on_b, on_c = (machine(name, cpu="3", pool=name) for name in "abc")
    state = remembered(cluster(pools, on_a, on_b, now=NOW - 2 * HOUR))
    first = on_c if found_room else replicas("web", 1, "3")
    state = State(sleep=seen(pools, on_b, first, state=state, now=NOW - HOUR).sleep_records)

    made = seen(pools, *[on_c] * found_room, replicas("web", 2 - found_room, "3"), state=state, now=NOW + MINUTE)

    assert outcome(made) == ([] if found_room else ["a"], ["NodePoolAsleep"])


@pytest.mark.parametrize(
    ("ran", "pending", "bought"),
    [
        ("report-29460180", "report-29460240", []),
        ("report-29460180", "backup-29460240", ["other"]),
        ("train-1", "train-2", ["other"]),
        ("import-20260104", "import-20260105", ["other"]),
    ],
)
def test_the_next_run_of_its_cronjob_waits(ran, pending, bought):
    pools = sleeper(), pool("other")
    state = remembered(cluster(pools, machine("a"), running("a", owner=f"Job/{ran}")))

    assert outcome(seen(pools, replicas("job", 1, owner=f"Job/{pending}"), state=state))[0] == bought


def test_its_pod_on_another_pools_node_does_not_hold_up_that_nodes_drift():
    pools = sleeper(), pool("other")
    state = remembered(cluster(pools, machine("a", cpu="3")))

    assert move(seen(pools, drifted("b", cpu="3", pool="other"), state=state))[:2] == ("Drifted", ["b"])
