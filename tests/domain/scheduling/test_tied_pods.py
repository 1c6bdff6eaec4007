"""Pods that affinity ties together stay together, and their groups share nodes."""

import pytest

from tests.domain.scheduling.builders import away_from, near, plan, plans, refused
from tests.support.objects import container, expression, node, pod, pool, replicas

ANY_CACHE = {"matchExpressions": [expression("app", "In", "cache0", "cache1", "cache2")]}


def pairs(count, *, first=0, required=True, of_caches=None):
    def pair(number):
        affinity = near(f"cache{number}", required=required)
        yield from replicas(f"cache{number}", 1, f"{100 + number % 3 * 100}m", **of_caches or {})
        yield from replicas(f"app{number}", 1, "200m", "512Mi", affinity=affinity)

    return [each for number in range(first, first + count) for each in pair(number)]


def are_together(result):
    nodes = [{pod.labels["app"] for pod in each.pods} for each in result.launches]
    return not refused(result) and all(app.replace("app", "cache") in apps for apps in nodes for app in apps)


@pytest.mark.parametrize("required", [True, False])
def test_small_pairs_share_one_node(required):
    result = plan(pool(plans=["g6-dedicated-8"]), pairs(12, required=required))

    assert (plans(result), are_together(result)) == (["g6-dedicated-8"], True)


@pytest.mark.parametrize("required", [True, False])
@pytest.mark.parametrize("plans", [["g6-standard-2"], ["g6-standard-4", "g6-standard-6", "g6-dedicated-16"]])
def test_300_pairs_cost_little_more_than_the_same_pods_untied(required, plans):
    untied = [pod for n in range(300) for pod in (*pairs(1, first=n)[:1], *replicas(f"app{n}", 1, "200m", "512Mi"))]

    result = plan(pool(plans=plans), pairs(300, required=required))

    assert are_together(result)
    assert result.hourly_price <= 1.15 * plan(pool(plans=plans), untied).hourly_price


def test_a_pair_passes_over_a_gap_that_holds_only_its_first_pod():
    nearly_full = [node("small"), pod("resident", "3800m", node="small")]

    result = plan(pool(), nearly_full, pairs(1))

    assert (result.existing, are_together(result)) == ((), True)


def test_pairs_fill_an_existing_node_only_as_far_as_both_of_each_fit():
    result = plan(pool(), node("small"), pairs(12))

    [beside] = [{pod.labels["app"] for pod in each.pods} for each in result.existing]
    assert are_together(result)
    assert {app.replace("cache", "app") for app in beside} <= beside


@pytest.mark.parametrize(
    "of_caches",
    [
        {"containers": [container(ports=[{"containerPort": 80, "hostPort": 80}])]},
        {"affinity": away_from("", labelSelector=ANY_CACHE)},
    ],
    ids=["a host port", "anti-affinity"],
)
def test_pairs_that_may_not_meet_keep_their_own_nodes(of_caches):
    result = plan(pool(plans=["g6-dedicated-8"]), pairs(3, of_caches=of_caches))

    assert (len(result.launches), are_together(result)) == (3, True)
