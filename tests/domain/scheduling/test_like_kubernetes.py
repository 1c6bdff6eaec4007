"""Cases in which Karpenter's rules are stricter or looser than kube-scheduler's, and Tenon follows the latter."""

import pytest

from domain.apis import names
from tests.domain.scheduling.builders import (
    away_from,
    near,
    node_affinity,
    placed,
    plan,
    plans,
    pods_by_label,
    refused,
    spread,
)
from tests.support.objects import (
    NOW,
    REQUIRED,
    claim,
    container,
    daemon_set,
    expression,
    node,
    opened,
    pod,
    pool,
    replicas,
    taint,
)

SMALL, LARGE = "g6-standard-2", "g6-standard-4"
TERMINATING = {"deletionTimestamp": NOW}


def by_field(operator):
    term = {"matchFields": [expression("metadata.name", operator, "old")]}
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}


@pytest.mark.parametrize(
    ("affinity", "bought"),
    [
        (node_affinity([expression(names.HOSTNAME, "NotIn", "old")]), True),
        (node_affinity([expression(names.HOSTNAME, "Exists")]), True),
        (node_affinity([expression("karpenter.sh/other", "DoesNotExist")]), True),
        (node_affinity([expression(names.HOSTNAME, "In", "old")], [expression(names.OS, "In", "linux")]), True),
        (by_field("NotIn"), True),
        (node_affinity([expression(names.HOSTNAME, "In", "old")]), False),
        (node_affinity([expression(names.HOSTNAME, "DoesNotExist")]), False),
        (node_affinity([expression("karpenter.sh/other", "Exists")]), False),
        (by_field("In"), False),
    ],
)
def test_a_node_is_bought_if_a_new_one_can_meet_a_term_about_names(affinity, bought):
    result = plan(pool(plans=[SMALL]), pod(affinity=affinity))

    assert (plans(result), len(refused(result))) == (([SMALL], 0) if bought else ([], 1))


def rack(name, **more):
    return pool(name, **{"plans": [SMALL], "labels": {"rack": name}, **more})


SPREAD = replicas("web", 3, "1200m", topologySpreadConstraints=[spread("web", "rack")])
OUT_OF_REACH = {
    "switched off": rack("b", limits={"cpu": "0"}),
    "tainted": rack("b", taints=[taint("team")]),
    "too small": rack("b", plans=["g6-standard-1"]),
}


@pytest.mark.parametrize("other", OUT_OF_REACH.values(), ids=OUT_OF_REACH)
def test_a_spread_knows_no_domain_without_a_node(other):
    assert pods_by_label(plan(rack("a"), other, SPREAD), names.NODE_POOL) == {"a": 3}


@pytest.mark.parametrize("other", OUT_OF_REACH.values(), ids=OUT_OF_REACH)
def test_it_does_know_one_whose_only_node_is_full(other):
    full = node("full", labels={"rack": "b"}, allocatable={"cpu": "1"})

    assert pods_by_label(plan(rack("a"), other, full, SPREAD), names.NODE_POOL) == {"a": 1}


def test_min_domains_still_counts_the_domains_that_have_nodes():
    pods = replicas("web", 3, "1200m", topologySpreadConstraints=[spread("web", "rack", minDomains=2)])

    assert pods_by_label(plan(rack("a"), OUT_OF_REACH["switched off"], pods), names.NODE_POOL) == {"a": 1}


@pytest.mark.parametrize(
    ("template", "running", "generation", "bought"),
    [
        pytest.param("1", ["100m"], "1", LARGE, id="the template has grown"),
        pytest.param("300m", ["100m", "300m"], "1", LARGE, id="and a webhook adds a sidecar"),
        pytest.param("100m", ["1"], "1", LARGE, id="the old pod is larger"),
        pytest.param("1", ["100m"], "2", SMALL, id="a webhook shrinks the present template"),
    ],
)
def test_a_new_node_has_room_for_the_daemon_set_as_it_will_come(template, running, generation, bought):
    agent = daemon_set(cpu=template)
    annotations = {"deprecated.daemonset.template.generation": "2"}
    agent = agent.model_copy(update={"metadata": agent.metadata.model_copy(update={"annotations": annotations})})
    containers = [container(cpu, name=name) for cpu, name in zip(running, ("main", "sidecar"), strict=False)]
    labels = {"pod-template-generation": generation}
    live = pod("agent-0", node="old", owner="DaemonSet/agent", labels=labels, containers=containers)

    result = plan(pool(plans=[SMALL, LARGE]), node("old", taints=[taint("full")]), agent, live, pod(cpu="1500m"))

    assert plans(result) == [bought]


@pytest.mark.parametrize(
    ("of_the_old", "of_the_new", "stays"),
    [
        pytest.param({"affinity": away_from("web")}, {}, False, id="it repels"),
        pytest.param({}, {"affinity": away_from("web")}, False, id="it is shunned"),
        pytest.param({}, {"affinity": away_from("web", required=False)}, True, id="only by a preference"),
        pytest.param({}, {"topologySpreadConstraints": [spread("web")]}, True, id="a spread does not count it"),
    ],
)
def test_a_terminating_pod_counts_in_anti_affinity(of_the_old, of_the_new, stays):
    old = replicas("web", 1, node="old", meta=TERMINATING, **of_the_old)

    result = plan(pool(plans=[SMALL]), node("old"), old, replicas("web", 1, first=1, **of_the_new))

    assert (placed(result), plans(result)) == (({"old": ["web-1"]}, []) if stays else ({}, [SMALL]))


def test_no_node_is_bought_for_a_pod_that_must_join_a_terminating_one():
    old = replicas("web", 1, "3", node="old", meta=TERMINATING)

    result = plan(node("old"), old, replicas("web", 1, "3", first=1, affinity=near("web")))

    assert (plans(result), list(refused(result))) == ([], ["web-1"])


def test_one_that_a_drain_has_evicted_does_not_keep_its_successor_from_its_zone():
    leaving = opened(claim("old", meta={"annotations": {names.RETIRING: "Drifted"}}, labels={"rack": "a"}))
    lonely = {"affinity": away_from("web", "rack")}
    old = replicas("web", 1, node="old", meta=TERMINATING, **lonely)

    assert plans(plan(rack("a"), leaving, old, replicas("web", 1, first=1, **lonely))) == [SMALL]


@pytest.mark.parametrize("key", [names.HOSTNAME, "rack"])
def test_a_spread_that_counts_other_pods_holds_once_those_are_placed(key):
    racks = pool(requirements=[expression("rack", "In", "a", "b")])
    counted = replicas("counted", 3, "50m", affinity=near("counted"))

    result = plan(
        racks, counted, replicas("shy", 1, "1", topologySpreadConstraints=[spread("counted", key, maxSkew=1)])
    )

    assert not refused(result)
    places = [
        (sorted({pod.labels["app"] for pod in each.pods}), each.custom_labels["rack"]) for each in result.launches
    ]
    assert sorted(apps for apps, _ in places) == [["counted"], ["shy"]]
    assert key != "rack" or places[0][1] != places[1][1]


def test_pods_do_not_lose_a_pools_last_node_to_those_that_follow_them():
    plans_of = {"plans": ["g6-standard-2", "g6-standard-4"]}
    limited = pool("limited", labels={"rack": "d"}, limits={"cpu": "4"}, **plans_of)
    followers = replicas("app", 4, "600m", affinity=near("db", "rack"))

    result = plan(pool("any", labels={"rack": "a"}, **plans_of), limited, replicas("db", 2, "2500m"), followers)

    assert not refused(result)
