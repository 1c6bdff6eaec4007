"""Pods that affinity ties together stay together, and their groups share nodes."""

import pytest

from tests.domain.disruption.scenes import STANDARD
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


def chain(number, tied=True):
    links = {"b": near(f"a{number}"), "c": near(f"b{number}")} if tied else {}
    return [each for part in "abc" for each in replicas(f"{part}{number}", 1, "300m", affinity=links.get(part, {}))]


def doubled_pair(number, tied=True):
    follower = replicas(f"b{number}", 2, "500m", affinity=near(f"a{number}") if tied else {})
    return [*replicas(f"a{number}", 2, "300m"), *follower]


@pytest.mark.parametrize("group", [chain, doubled_pair])
def test_longer_chains_and_more_replicas_pack_as_well(group):
    tied, untied = (plan(pool(plans=STANDARD), *(group(n, tie) for n in range(20))) for tie in (True, False))

    assert not refused(tied)
    assert tied.hourly_price <= 1.15 * untied.hourly_price


@pytest.mark.parametrize(
    "objects",
    [
        pytest.param(
            [pool(plans=STANDARD), replicas("cache", 4), replicas("app", 12, "1500m", affinity=near("cache"))],
            id="followers that no one node holds",
        ),
        pytest.param(
            [replicas("cache", 2), replicas("app", 2, affinity=near("cache") | away_from("app"))],
            id="followers that keep apart",
        ),
        pytest.param(
            [
                pool("heavy", weight=10),
                pool("light", labels={"disk": "fast"}),
                replicas("cache", 1),
                replicas("app", 1, affinity=near("cache"), nodeSelector={"disk": "fast"}),
            ],
            id="a follower that needs another pool",
        ),
        pytest.param(
            [node("small"), pod("resident", "3300m", node="small"), chain(0)], id="a gap that holds part of a chain"
        ),
    ],
)
def test_a_pod_is_placed_where_its_followers_can_join_it(objects):
    assert refused(plan(*objects)) == {}
