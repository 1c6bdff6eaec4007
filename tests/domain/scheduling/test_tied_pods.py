"""Pods that affinity ties together stay together, and their groups share a node."""

import pytest

from tests.domain.scheduling.builders import away_from, near, plan, plans, refused
from tests.support.objects import container, expression, pool, replicas

ANY_CACHE = {"matchExpressions": [expression("app", "In", "cache0", "cache1", "cache2")]}


def pairs(count, *, required=True, of_caches=None):
    def pair(number):
        affinity = near(f"cache{number}", required=required)
        yield from replicas(f"cache{number}", 1, f"{100 + number % 3 * 100}m", **of_caches or {})
        yield from replicas(f"app{number}", 1, "200m", "512Mi", affinity=affinity)

    return [each for number in range(count) for each in pair(number)]


def are_together(result):
    nodes = [{pod.labels["app"] for pod in each.pods} for each in result.launches]
    return not refused(result) and all(app.replace("app", "cache") in apps for apps in nodes for app in apps)


@pytest.mark.parametrize("required", [True, False])
def test_small_pairs_share_one_node(required):
    result = plan(pool(plans=["g6-dedicated-8"]), pairs(12, required=required))

    assert (plans(result), are_together(result)) == (["g6-dedicated-8"], True)


def test_pairs_that_would_fill_several_nodes_keep_their_own():
    result = plan(pool(plans=["g6-standard-2"]), pairs(8))

    assert (len(result.launches), are_together(result)) == (8, True)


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
