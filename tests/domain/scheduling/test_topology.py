"""Spread, affinity and anti-affinity."""

import pytest

from domain.apis import names
from domain.apis.workloads import Namespace, Service
from domain.state.options import parse_scheduler_config
from tests.domain.scheduling.builders import (
    away_from,
    near,
    node_affinity,
    placed,
    plan,
    plans,
    pods_by_label,
    pods_per_node,
    refused,
    spread,
)
from tests.support.objects import expression, node, pod, pool, replicas, taint

RACKS = pool(requirements=[expression("rack", "In", "a", "b", "c")])


def spreading(count, key="rack", *, rule=None, **more):
    return replicas("web", count, topologySpreadConstraints=[spread("web", key, **rule or {})], **more)


def test_a_spread_on_a_label_that_no_node_can_have_stops_only_its_own_pod():
    result = plan(spreading(1, "shelf"), pod("other"))

    assert pods_per_node(result) == [1]
    assert "needs the label shelf" in refused(result)["web-0"]


def test_required_node_affinity_narrows_the_domains_of_a_spread_and_preferred_does_not():
    two_racks = [expression("rack", "In", "a", "b")]

    required = plan(RACKS, spreading(6, affinity=node_affinity(two_racks)))
    preferred = plan(RACKS, spreading(6, affinity=node_affinity(preferred=[two_racks])))

    assert pods_by_label(required, "rack") == {"a": 3, "b": 3}
    assert pods_by_label(preferred, "rack") == {"a": 2, "b": 2, "c": 2}


def test_with_fewer_domains_than_min_domains_each_takes_max_skew():
    result = plan(RACKS, spreading(9, rule={"minDomains": 4, "maxSkew": 2}))

    assert pods_by_label(result, "rack") == {"a": 2, "b": 2, "c": 2}
    assert len(result.unschedulable) == 3


def test_a_skew_that_is_already_too_high_sends_pods_to_the_emptiest_domains():
    running = replicas("web", 4, first=10, node="lke-1")

    result = plan(RACKS, node(labels={"rack": "a"}), running, spreading(4))

    assert (pods_by_label(result, "rack"), placed(result)) == ({"b": 2, "c": 2}, {})


def test_a_spread_uses_free_room_in_one_domain_while_it_buys_in_the_others():
    result = plan(RACKS, node(labels={"rack": "a"}), spreading(9))

    assert (pods_by_label(result, "rack"), len(placed(result)["lke-1"])) == ({"b": 3, "c": 3}, 3)


def test_a_spread_may_ignore_domains_whose_taints_it_does_not_tolerate():
    pools = [node("closed", labels={"rack": "a"}, taints=[taint("x")]), pool("open", labels={"rack": "b"})]

    assert pods_by_label(plan(pools, spreading(3)), names.NODE_POOL) == {"open": 1}
    assert pods_by_label(plan(pools, spreading(3, rule={"nodeTaintsPolicy": "Honor"})), names.NODE_POOL) == {"open": 3}


def test_match_label_keys_spread_each_revision_by_itself():
    rule = [spread("web", matchLabelKeys=["revision"])]
    pods = [
        pod(f"{r}{n}", labels={"app": "web", "revision": r}, topologySpreadConstraints=rule) for r in "ab" for n in "01"
    ]

    assert pods_per_node(plan(pods)) == [2, 2]


def test_a_zone_spread_has_one_domain_which_lkes_own_nodes_are_not_in():
    result = plan(node(), spreading(5, names.ZONE))

    assert (pods_per_node(result), placed(result)) == ([5], {})


@pytest.mark.parametrize(("policy", "nodes"), [("Respect", 6), ("Ignore", 1)])
def test_a_soft_spread_over_nodes_costs_a_node_each_unless_preferences_are_ignored(policy, nodes):
    pods = spreading(6, names.HOSTNAME, rule={"required": False}, cpu="200m")

    assert len(plan(pool(plans=["g6-standard-2"]), pods, options={"preference_policy": policy}).launches) == nodes


def test_a_preference_that_the_node_cap_cannot_meet_leaves_no_pod_pending():
    pods = spreading(30, names.HOSTNAME, rule={"required": False}, cpu="900m")

    result = plan(pods, options={"max_nodes": 10})

    assert (len(result.launches), refused(result)) == (10, {})


def test_default_constraints_apply_to_pods_with_an_owner_or_a_service():
    config = "podTopologySpread: {defaultConstraints: [{topologyKey: kubernetes.io/hostname}]}"
    options = {"default_spread": parse_scheduler_config(config)}
    bare = replicas("web", 2, owner=None)
    service = Service.model_validate({"spec": {"selector": {"app": "web"}}})

    assert pods_per_node(plan(replicas("web", 2), options=options)) == [1, 1]
    assert pods_per_node(plan(bare, options=options, services=[service])) == [1, 1]
    assert pods_per_node(plan(bare, options=options)) == [2]


def test_anti_affinity_takes_each_domain_once():
    assert pods_per_node(plan(RACKS, replicas("web", 5, affinity=away_from("web", "rack")))) == [1, 1, 1]
    assert pods_per_node(plan(replicas("web", 2, affinity=away_from("web", names.ZONE)))) == [1]


@pytest.mark.parametrize(("required", "on_the_node"), [(True, {}), (False, {"lke-1": ["web-0"]})])
def test_only_a_running_pods_required_anti_affinity_keeps_a_newcomer_out(required, on_the_node):
    resident = pod("db", node="lke-1", affinity=away_from("web", required=required))

    assert placed(plan(node(), resident, replicas("web", 1))) == on_the_node


@pytest.mark.parametrize(
    ("scope", "apart"),
    [
        ({}, False),
        ({"namespaces": ["shop"]}, True),
        ({"namespaceSelector": {}}, True),
        ({"namespaceSelector": {"matchLabels": {"tier": "paid"}}}, True),
        ({"namespaceSelector": {"matchLabels": {"tier": "free"}}}, False),
    ],
)
def test_a_term_looks_in_the_namespaces_it_names(scope, apart):
    shop = Namespace.model_validate({"metadata": {"name": "shop", "labels": {"tier": "paid"}}})
    pods = [pod(affinity=away_from("db", **scope)), *replicas("db", 1, meta={"namespace": "shop"})]

    assert pods_per_node(plan(pods, namespaces=[shop])) == ([1, 1] if apart else [2])


def test_pods_drawn_to_their_own_kind_get_one_node_as_large_as_the_pool_allows():
    result = plan(pool(plans=["g6-standard-2", "g6-standard-4"]), replicas("web", 6, "1", affinity=near("web")))

    assert (plans(result), pods_per_node(result), len(result.unschedulable)) == (["g6-standard-4"], [4], 2)


@pytest.mark.parametrize("key", [names.HOSTNAME, names.ZONE])
def test_a_pod_may_follow_one_that_comes_later_but_not_one_that_does_not_exist(key):
    follower = pod(cpu="3", affinity=near("cache", key))

    assert refused(plan(follower, replicas("cache", 1))) == {}
    assert "its pod affinity needs" in refused(plan(follower))["web-0"]


def test_each_web_pod_gets_a_node_with_its_own_cache():
    caches = replicas("cache", 3, "500m", affinity=away_from("cache"))
    webs = replicas("web", 3, "1", affinity={**near("cache"), **away_from("web")})

    result = plan(caches, webs)

    assert (plans(result), pods_per_node(result)) == (["g6-standard-2"] * 3, [2, 2, 2])


def test_groups_that_each_want_one_node_all_get_one():
    pods = [each for app in "abcdef" for each in replicas(app, 3, "1200m", affinity=near(app))]

    result = plan(pool(plans=["g6-standard-4", "g6-standard-6"]), pods)

    assert (plans(result), refused(result)) == (["g6-standard-4"] * 6, {})
