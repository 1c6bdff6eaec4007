"""What counts as room: starting nodes, leaving and tainted ones, nominations, limits and static pools."""

from dataclasses import replace
from datetime import timedelta

import pytest

from domain.apis import names
from domain.apis.meta import format_time
from domain.nodeclaim.startup_gate import pods_to_nominate
from domain.scheduling.limits import over_limit, pool_usage
from domain.scheduling.node_claims import claim_manifest
from domain.scheduling.nodes.existing import instance_type_for
from domain.scheduling.pods.waiting import pending_pods
from domain.scheduling.scheduler import Simulator, plan_provisioning
from domain.state.hashes import pool_hash_annotations
from domain.state.options import SchedulingOptions
from tests.domain.scheduling.builders import placed, plan, plans, pods_per_node, refused
from tests.support.objects import (
    NOW,
    claim,
    cluster,
    container,
    expression,
    node,
    opened,
    pod,
    pool,
    replicas,
    taint,
    with_launches,
)

DEFAULTS = SchedulingOptions()
STATIC = {"static_capacity": True}
PROTECTED = {"annotations": {names.DO_NOT_DISRUPT: "true"}}


def test_a_startup_taint_neither_stops_a_launch_nor_causes_a_second():
    before = cluster(pool(template={"startupTaints": [taint("cni")]}), pod())
    after = with_launches(before, plan_provisioning(before, DEFAULTS))
    starting = claim(status={"nodeName": "lke-1"}, startupTaints=[taint("cni")])

    assert (len(after.node_claims), plans(plan_provisioning(after, DEFAULTS))) == (1, [])
    assert placed(plan(starting, node(taints=[taint("cni"), taint("undeclared")]), pod())) == {"lke-1": ["web-0"]}


def test_a_startup_taint_that_comes_back_blocks():
    initialized, _ = opened(claim("lke-1", startupTaints=[taint("cni")]))

    assert pods_per_node(plan(initialized, node(taints=[taint("cni")]), pod())) == [1]


def test_a_resource_that_a_starting_kubelet_reports_as_zero_comes_from_the_claim():
    starting = claim(status={"nodeName": "lke-1", "allocatable": {"example.com/fpga": 1}})
    waiting = pod(containers=[container(requests={"example.com/fpga": 1})])

    assert placed(plan(starting, node(allocatable={"example.com/fpga": 0}), waiting)) == {"lke-1": ["web-0"]}


def test_an_unmanaged_node_takes_pending_and_moved_pods_unless_it_is_closed():
    running = cluster(node(), opened(claim("old")), pod(node="old"))

    assert placed(plan(node(), pod())) == {"lke-1": ["web-0"]}
    assert placed(plan(node(unschedulable=True), pod())) == {}
    assert placed(Simulator(running, DEFAULTS).simulate(without=["old"])) == {"lke-1": ["web-0"]}
    assert pods_per_node(Simulator(running, DEFAULTS).simulate(without=["old"], closed=["lke-1"])) == [1]


def test_a_large_node_can_be_split_into_cheaper_ones_and_asking_twice_gives_the_same():
    pods = replicas("web", 2, "3500m", "2Gi", node="big")
    simulator = Simulator(cluster(pool(limits={"cpu": 8}), opened(claim("big", "g6-standard-8")), pods), DEFAULTS)

    assert [plans(simulator.simulate(without=["big"])) for _ in range(2)] == [["g6-standard-4"] * 2] * 2


def test_a_claim_carries_the_pool_as_it_was_planned_with():
    flexible = expression(names.INSTANCE_CLASS, "In", "standard", "dedicated", minValues=2)
    planned_with = pool(
        labels={"team": "a"}, requirements=[flexible, expression("rack", "Exists")], taints=[taint("x")]
    )
    [launch] = plan(planned_with, pod(cpu="1500m", tolerations=[{"operator": "Exists"}])).launches

    manifest = claim_manifest(launch, "default-1", cluster(pool(labels={"team": "edited"})))

    assert pool_hash_annotations(planned_with).items() <= manifest["metadata"]["annotations"].items()
    assert {"team": "a", "rack": "0", names.INSTANCE_CPU: "2"}.items() <= manifest["metadata"]["labels"].items()
    assert manifest["spec"]["taints"] == [{"key": "x", "effect": "NoSchedule"}]
    assert manifest["spec"]["requirements"][0] == expression(names.INSTANCE_TYPE, "In", "g6-standard-2")
    assert not any("minValues" in each for each in manifest["spec"]["requirements"])


def test_a_hand_written_claim_gets_the_cheapest_instance_type_that_meets_it():
    wanted = [expression(names.INSTANCE_CLASS, "In", "dedicated"), expression("team", "In", "a")]
    written = claim(meta={"labels": {}}, requirements=wanted, resources={"requests": {"cpu": 3}})

    assert instance_type_for(written, cluster()).name == "g6-dedicated-4"
    assert placed(plan(written, pod(cpu="3"))) == {"default-1": ["web-0"]}


@pytest.mark.parametrize(
    "text", ["", "[", "[1]", '{"pods": 3}', '{"pods": {"a": -1, "b": "c"}, "elsewhere": {"n": 1}}']
)
def test_a_plan_that_cannot_be_read_is_ignored(text):
    assert placed(plan(claim(meta={"annotations": {names.PLANNED_PODS: text}}), pod())) == {"default-1": ["web-0"]}


def tight(**more):
    sizes = {"a": "1700m", "b": "1600m", "c": "1200m", "d": "1100m"}
    return [each for app, cpu in sizes.items() for each in replicas(app, 4 if app in "ab" else 8, cpu, **more)]


def test_a_tight_plan_holds_for_pods_that_come_back_under_new_names():
    before = cluster(pool(plans=["g6-standard-4"]), tight())
    after = replace(with_launches(before, plan_provisioning(before, DEFAULTS)), pods=tight(first=50))
    forgetful = replace(after, node_claims=[claim(each.name) for each in after.node_claims])

    assert plans(plan_provisioning(after, DEFAULTS)) == []
    assert plans(plan_provisioning(forgetful, DEFAULTS)) != []
    nominated = pods_to_nominate([each.name for each in after.node_claims], after, SchedulingOptions())
    assert sorted(p.key for pods in nominated.values() for p in pods) == [p.key for p in after.pods]


def test_our_own_nomination_does_not_hide_a_pod():
    nominated = pod(status={"nominatedNodeName": "b"})

    assert placed(plan(opened(claim("a")), opened(claim("b")), nominated)) == {"b": ["web-0"]}
    assert pods_per_node(plan(opened(claim("b")), pod("full", "4", node="b"), nominated)) == [1]


def test_a_nomination_over_lesser_pods_is_ours_only_while_the_node_is_new():
    pods = [pod("lesser", node="a"), pod(priority=9, status={"nominatedNodeName": "a"})]

    assert len(pending_pods(cluster(opened(claim("a"), since=NOW), pods))) == 1
    assert pending_pods(cluster(opened(claim("a")), pods)) == []


def test_a_preempting_pod_is_left_alone_and_holds_its_room():
    victim = pod("victim", "1", node="a", meta={"deletionTimestamp": NOW})
    preempting = pod("urgent", "3", priority=9, status={"nominatedNodeName": "a"})
    state = cluster(opened(claim("a")), victim, preempting, pod())

    assert [each.name for each in pending_pods(state)] == ["web-0"]
    assert pods_per_node(plan_provisioning(state, DEFAULTS)) == [1]
    assert not any(pods_to_nominate([state.node_claims[0].name], state, SchedulingOptions()).values())


def test_a_tainted_candidate_takes_no_pod_and_its_pods_keep_their_room_but_buy_none():
    tainted, resident = opened(claim("held"), "DisruptionReason"), pod("resident", "3", node="held")

    assert plan(tainted, resident) == plan()
    assert pods_per_node(plan(tainted, resident, pod())) == [1]
    assert placed(plan(tainted, resident, node(), pod(cpu="2"))) == {}
    assert placed(plan(tainted, resident, node(), pod(cpu="1"))) == {"lke-1": ["web-0"]}


@pytest.mark.parametrize(("deadline", "nodes"), [(None, 0), (timedelta(hours=6), 0), (timedelta(minutes=2), 1)])
def test_nothing_is_bought_for_a_pod_that_cannot_leave_until_its_deadline_is_near(deadline, nodes):
    annotations = {names.TERMINATION_TIMESTAMP: format_time(NOW + deadline)} if deadline else {}
    leaving = opened(claim("old", meta={"deletionTimestamp": NOW, "annotations": annotations}))

    assert len(plan(leaving, pod(node="old", owner="ReplicaSet/web", meta=PROTECTED)).launches) == nodes
    assert len(plan(leaving, pod(node="old", owner="ReplicaSet/web")).launches) == 1


@pytest.mark.parametrize(("ready", "claim_goes", "nodes"), [(False, False, 0), (False, True, 1), (True, False, 1)])
@pytest.mark.parametrize("waiting", [pod(node="old", owner="ReplicaSet/web"), pod()])
def test_nothing_is_bought_for_a_deleted_dead_node_until_its_claim_goes_too(waiting, ready, claim_goes, nodes):
    deleted = {"deletionTimestamp": NOW}
    its_claim, alive = opened(claim("old", meta=deleted if claim_goes else {}))
    wire = alive.to_wire()
    wire["metadata"] |= deleted
    if not ready:
        wire["status"]["conditions"] = [{"type": "Ready", "status": "Unknown"}]
        wire["spec"]["taints"] = [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]

    assert len(plan(its_claim, alive.model_validate(wire), waiting).launches) == nodes


def test_limits_count_the_batch_and_the_claims_in_flight():
    limited = pool(plans=["g6-standard-4"], limits={"nodes": 3})

    result = plan(limited, claim(), replicas("web", 5, "3"))

    assert (len(result.launches), len(result.unschedulable)) == (2, 2)
    assert pool_usage("default", cluster(claim("a"), opened(claim("b"))))["cpu"] == 8000


def test_the_last_tenth_of_max_nodes_goes_only_to_pods_that_would_stay_pending():
    pods, options = replicas("web", 10, "3"), {"max_nodes": 10}

    assert len(plan(pods, options=options).launches) <= 9
    assert len(plan(pool(plans=["g6-standard-4"]), pods, options=options).launches) == 10
    result = plan(pool(plans=["g6-standard-4"]), node(taints=[taint("x")]), pods, options=options)
    assert list(refused(result).values()) == ["another node would exceed the cluster's limit of 10 nodes (MAX_NODES)"]


def test_a_claim_is_checked_against_the_limits_and_a_replacement_may_use_a_tainted_candidates_share():
    full = cluster(pool(limits={"cpu": 4}), opened(claim("held"), "DisruptionReason"))
    replacement = claim("new", meta={"annotations": {names.DECISION: "d"}})

    assert "limit on cpu" in over_limit(claim("new"), full, DEFAULTS)
    assert over_limit(replacement, full, DEFAULTS) is None
    assert over_limit(full.node_claims[0], full, DEFAULTS) is None
    assert "MAX_NODES" in over_limit(replacement, full, SchedulingOptions(max_nodes=1))


def test_a_static_pool_is_kept_at_its_size_whatever_the_pods():
    static = pool(plans=["g6-standard-4"], replicas=3)
    leaving = claim("old", meta={"deletionTimestamp": NOW})

    assert pods_per_node(plan(static, claim(), replicas("web", 9, "3"), options=STATIC)) == [1, 1]
    assert len(plan(pool(replicas=3, limits={"nodes": 3}), leaving, options=STATIC).launches) == 2
    assert "StaticCapacity" in refused(plan(static, pod()))["web-0"]
    assert [launch.pool for launch in plan(static, options=STATIC).launches] == [static] * 3


def test_a_static_pool_gives_up_the_nodes_that_matter_least():
    nodes = [each for name in ("protected", "busy", "calm", "empty") for each in opened(claim(name))]
    pods = [pod(node="protected", meta=PROTECTED), *replicas("a", 2, node="busy"), *replicas("b", 1, node="calm")]

    result = plan(pool(replicas=0), nodes, claim("unlaunched"), pods, options=STATIC)

    assert result.surplus_claims == ("unlaunched", "empty", "calm", "busy", "protected")
