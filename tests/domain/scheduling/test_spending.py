"""Spending caps, in provisioning, in replacements and at admission."""

import random
from dataclasses import replace

import pytest

from domain.apis.names import MAX_HOURLY_PRICE
from domain.cloudprovider.instance_types import Overlaid
from domain.explain.why_kept import why_kept
from domain.manifests.expansion import with_priorities
from domain.manifests.models import PriorityClass
from domain.scheduling.limits import over_limit, overdrawn
from domain.scheduling.scheduler import plan_provisioning
from domain.state.learned import State
from domain.state.options import SchedulingOptions
from domain.validation.node_pool import pool_problem
from tests.domain.disruption.scenes import STANDARD, TERMINATING, decided, drifted, machine, move, pool
from tests.support.objects import CATALOG, claim, cluster, pod, replicas, with_launches

NO_CAP = SchedulingOptions(static_capacity=True)


def cap(dollars):
    return replace(NO_CAP, max_hourly_price=dollars)


def capped(text, name="default", **more):
    return pool(name, meta={"annotations": {MAX_HOURLY_PRICE: text}}, **more)


def bill(result, pool_name=None):
    return round(sum(x.instance_type.billed_price for x in result.launches if pool_name in (None, x.pool.name)), 6)


def test_a_cap_is_filled_exactly_and_the_rest_are_told_which():
    result = plan_provisioning(cluster(pool(plans=["g6-standard-2"]), replicas("web", 5, "1500m")), cap(0.108))

    assert bill(result) == 0.108
    assert [each.reason for each in result.unschedulable] == 2 * [
        "another node would exceed the cluster's spending cap of $0.108/hour (MAX_HOURLY_PRICE)"
    ]


def test_launching_and_leaving_claims_count_at_linodes_price():
    cheap = replace(CATALOG, overlaid={("default", plan): Overlaid(price=0.001) for plan in STANDARD})
    others = claim("starting", "g6-standard-2"), machine("old", "g6-standard-2", meta=TERMINATING)
    before = cluster(capped("0.15"), *others, replicas("web", 4, "3"), catalog=cheap)

    result = plan_provisioning(before, NO_CAP)

    assert bill(result) == 0.072
    assert "NodePool default's spending cap of $0.150/hour" in result.unschedulable[0].reason


def test_higher_priority_is_served_first_though_more_small_pods_would_fit():
    pods = replicas("batch", 20, "400m"), replicas("shop", 2, "3", priority=100)

    result = plan_provisioning(cluster(pool(), *pods), cap(0.144))

    assert {each.pod.labels["app"] for each in result.unschedulable} == {"batch"}
    assert bill(result) == 0.144


def test_a_manifests_priority_comes_from_its_class():
    classes = [PriorityClass.model_validate({"metadata": {"name": "high"}, "value": 7})]
    pods = [pod(name, priorityClassName=name, meta={"uid": ""}) for name in ("high", "other")]

    assert [each.spec.priority for each in with_priorities(pods, classes)] == [7, 0]


def test_a_static_pool_stops_at_the_cap_and_leaves_pods_what_remains():
    result = plan_provisioning(cluster(pool("fixed", replicas=5), pool(), replicas("big", 1, "3")), cap(0.12))

    assert (bill(result, "fixed"), bill(result, "default")) == (0.108, 0)


@pytest.mark.parametrize("text", ["", "$2", "2,50", "-1", "nan", "inf", "1e3", "1_0", "\u0663", "9" * 400])
def test_an_unreadable_cap_blocks_its_own_pool(text):
    before = cluster(capped(text, weight=10), pool("other"), pod())

    assert [each.pool.name for each in plan_provisioning(before, NO_CAP).launches] == ["other"]
    assert MAX_HOURLY_PRICE in pool_problem(before.node_pool("default"), before).message
    assert MAX_HOURLY_PRICE in over_limit(claim(), before, NO_CAP)


def test_admission_counts_the_claims_that_another_worker_has_made():
    assert over_limit(claim("second"), cluster(claim("first")), cap(0.144)) is None
    assert "MAX_HOURLY_PRICE" in over_limit(claim("second"), cluster(claim("first")), cap(0.143))


def test_a_replacement_that_lowers_the_bill_is_chosen_and_admitted_even_above_the_cap():
    before = cluster(capped("0.01"), machine("big", "g6-standard-8", "1"))
    _, during = decided(before, "launching")
    *tainted, new = during.node_claims

    assert move(before) == ("Underutilized", ["big"], ["g6-standard-2"])
    assert over_limit(new, replace(during, node_claims=tainted), NO_CAP) is None


def test_a_replacement_cannot_leave_the_cap_passed_for_good():
    full = pool(plans=["g6-standard-2", "g6-dedicated-2"]), machine("dear", "g6-dedicated-2", "1500m")
    _, during = decided(cluster(*full), "ready", cap(0.06))

    assert overdrawn(during.node_claims[-1], during, cap(0.06))
    assert not overdrawn(during.node_claims[-1], during, cap(0.09))
    assert move(cluster(*full, pod(cpu="1")), cap(0.06)) is None


@pytest.mark.parametrize("static", [{}, {"replicas": 1}])
def test_drift_at_the_same_price_waits_for_room_beside_the_old_node(static):
    before = cluster(pool(**static), drifted("old", "g6-standard-2", "1"))
    _, during = decided(before, "launching", cap(0.072))
    *tainted, new = during.node_claims

    assert move(before, cap(0.071)) is None
    assert "MAX_HOURLY_PRICE" in why_kept("old", before, State(), cap(0.071))
    assert over_limit(new, replace(during, node_claims=tainted), cap(0.072)) is None
    assert over_limit(new, replace(during, node_claims=tainted), cap(0.071))


@pytest.mark.parametrize("seed", range(12))
def test_no_plan_passes_a_cap_and_a_second_round_adds_nothing(seed):
    chance = random.Random(seed)
    whole, own = chance.randint(5, 90) / 100, chance.randint(0, 50) / 100
    pods = [
        replicas(f"app{n}", chance.randint(1, 9), f"{chance.randint(2, 40)}00m", priority=chance.randint(0, 2))
        for n in range(4)
    ]
    before = cluster(capped(str(own), weight=chance.choice([0, 5])), pool("other", plans=()), *pods)

    result = plan_provisioning(before, cap(whole))

    assert bill(result) <= whole
    assert bill(result, "default") <= own
    assert all("spending cap" in each.reason for each in result.unschedulable)
    assert not plan_provisioning(with_launches(before, result), cap(whole)).launches
