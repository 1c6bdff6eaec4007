"""`tenon/billing: hourly`."""

from dataclasses import replace
from datetime import timedelta

import pytest

from domain.apis.launch_record import LaunchRecord
from domain.apis.names import BILLING, NODE_POOL
from domain.disruption.hourly_billing import paid_until
from domain.explain.dry_run import dry_run
from domain.explain.preview import preview
from domain.explain.why_kept import why_kept
from domain.state.learned import State
from tests.domain.disruption.scenes import OPTIONS, OUTDATED, PROTECTED, changed, machine, move, pool, running
from tests.support.objects import NOW, cluster, pod


def ago(minutes):
    return NOW - timedelta(minutes=minutes)


def hourly(**more):
    return pool(meta={"annotations": {BILLING: "hourly"}}, **more)


def aged(name, minutes, *args, meta=None, **more):
    return machine(
        name, *args, since=ago(minutes - 3), meta={"creationTimestamp": ago(minutes), **(meta or {})}, **more
    )


def test_the_hour_runs_from_the_create_call_or_else_from_the_earliest_sign_of_the_machine():
    record = LaunchRecord(claim_uid="uid-a", outcome="created", sent_at=ago(80))
    claim, node = aged("a", 85, meta={"annotations": record.to_annotation()})
    adopted, _ = aged("a", 85)

    def minutes_left(claim, joined):
        its_node = changed(node, metadata={"creationTimestamp": ago(joined)})
        return (paid_until(claim, cluster(claim, its_node)) - NOW) / timedelta(minutes=1)

    assert minutes_left(claim, joined=77) == 40
    assert minutes_left(adopted, joined=82) == 35
    # Restored from a backup, and recycled by LKE.
    assert minutes_left(adopted, joined=130) == 46
    assert minutes_left(claim, joined=10) == 46


def test_an_empty_node_stays_until_shortly_before_each_hour_ends():
    going = [minutes for minutes in range(5, 125) if move(cluster(hourly(), aged("a", minutes)))]

    assert going == [57, 58, 59, 117, 118, 119]
    assert "paid for until 2026-01-05T12:50:00Z" in why_kept("a", cluster(hourly(), aged("a", 10)), State(), OPTIONS)


def test_an_observer_reports_the_same_wait():
    assert dry_run(cluster(hourly(), aged("a", 10)), State(), OPTIONS).disruption is None
    assert dry_run(cluster(hourly(), aged("a", 58)), State(), OPTIONS).disruption.reason == "Empty"


def test_without_the_annotation_or_in_a_preview_it_goes_at_once():
    assert move(cluster(pool(), aged("a", 10))) == ("Empty", ["a"], [])
    assert preview(cluster(hourly(), aged("a", 10)), State(), OPTIONS).removed == {"a": "Empty"}


def test_a_burst_starts_to_go_early_enough_for_its_budget_the_most_urgent_first():
    nodes = [aged(f"n{number}", 50) for number in range(9)]

    assert move(cluster(hourly(budgets=[{"nodes": "1"}]), *nodes, aged("z", 52))) == ("Empty", ["z"], [])
    assert move(cluster(hourly(), *nodes)) is None


def test_a_kept_node_gives_way_to_a_pod_that_a_cap_holds_up():
    before = cluster(hourly(), aged("a", 10, "g6-standard-2"), pod(cpu="3"))

    assert move(before) is None
    assert move(before, replace(OPTIONS, max_hourly_price=0.08)) == ("Empty", ["a"], [])


@pytest.mark.parametrize(
    ("own_limit", "other_limit", "options", "going"),
    [
        pytest.param("100", "0", {}, [], id="an unrelated pool's limit"),
        pytest.param("2", "0", {}, [], id="a limit that is too low even without the nodes"),
        pytest.param("6", "0", {}, ["b"], id="one node is enough"),
        pytest.param("4", "0", {}, ["a", "b"], id="both are needed"),
        pytest.param("2", "100", {"max_nodes": 2}, ["b"], id="the cluster's limit"),
        pytest.param("100", "100", {"max_hourly_price": 0.01}, [], id="a cap that is too low anyway"),
    ],
)
def test_a_paid_node_is_given_up_only_if_the_waiting_pod_then_gets_one(own_limit, other_limit, options, going):
    pools = hourly(limits={"cpu": own_limit}), pool("other", limits={"cpu": other_limit}, weight=10)
    selector = {NODE_POOL: "other"} if own_limit == "100" else {}
    nodes = (aged(name, 10, "g6-standard-2") for name in "ab")
    found = move(cluster(*pools, *nodes, pod(cpu="3", nodeSelector=selector)), replace(OPTIONS, **options))

    assert (found[1] if found else []) == going


def test_drift_does_not_wait():
    assert move(cluster(hourly(), aged("a", 10, "g6-standard-2", "1", meta=OUTDATED)))[0] == "Drifted"


def test_a_replacement_is_made_when_it_can_be_ready_before_the_hour_ends():
    going = [minutes for minutes in range(5, 61) if move(cluster(hourly(), aged("a", minutes, "g6-standard-8", "1")))]

    assert going == list(range(48, 55))


def test_a_small_saving_must_outlast_its_overlap():
    plans = ["g6-dedicated-8", "g7-premium-8"]
    young, old = (
        cluster(hourly(plans=plans), aged("a", minutes, "g7-premium-8", "7")) for minutes in (48, 48 + 5 * 60)
    )

    assert move(young) is None
    assert "would cost $0.216 and save" in why_kept("a", young, State(), OPTIONS)
    assert move(old) == ("Underutilized", ["a"], ["g6-dedicated-8"])


def test_steady_nodes_whose_hours_differ_still_merge():
    def scene(minutes):
        nodes = aged("a", minutes, "g6-standard-6", "3500m"), aged("b", 620, "g6-standard-6", "3500m")
        return cluster(hourly(plans=["g6-standard-6", "g6-dedicated-8"]), *nodes)

    assert move(scene(630)) is None
    assert move(scene(650)) == ("Underutilized", ["a", "b"], ["g6-dedicated-8"])


@pytest.mark.parametrize(("minutes", "bought"), [(30, []), (51, ["g6-standard-2"])])
@pytest.mark.parametrize("jobs", [0, 1])
def test_pods_move_to_a_paid_node_without_services_unless_its_own_hour_is_about_to_end(minutes, bought, jobs):
    other = aged("b", minutes), running("b", app="job", count=jobs, restartPolicy="Never", meta=PROTECTED)
    made = cluster(hourly(), aged("a", 50, "g6-standard-8", "1"), *other)

    assert move(made) == ("Underutilized", ["a"], bought)
