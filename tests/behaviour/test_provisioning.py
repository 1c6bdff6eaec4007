"""Pending pods get a node."""

import dataclasses

import pytest

from domain.apis import names
from sandbox.machines import Boot
from tests.support import manifests
from tests.support.manifests import deployment, node_pool
from tests.support.world import condition, is_true, name_of, plan_of, taint_keys

CNI_TAINT = {"key": "cni.example.com/not-ready", "effect": "NoSchedule"}
GPU_TAINT = {"key": "team", "value": "ml", "effect": "NoSchedule"}


async def test_five_pods_get_one_node_and_give_it_back(world):
    pool = node_pool(plans=(), labels={"team": "shop"}, disruption={"consolidateAfter": "1s"})
    await world.start(manifests.node_class(tags=["env:test"]), pool)
    await world.apply(deployment(replicas=5, cpu="1"))

    await world.until_running(5)
    [claim] = await world.until_initialized()
    [node], [lke_pool] = await world.nodes(), world.pools
    assert claim["status"]["providerID"] == node["spec"]["providerID"] == f"linode://{lke_pool.nodes[0].instance_id}"
    assert claim["status"]["nodeName"] == name_of(node)
    assert claim["metadata"]["ownerReferences"][0]["name"] == "default"
    assert node["metadata"]["ownerReferences"][0]["uid"] == claim["metadata"]["uid"]
    assert node["metadata"]["finalizers"] == claim["metadata"]["finalizers"] == [names.TERMINATION_FINALIZER]
    expected_labels = {"team": "shop", names.NODE_POOL: "default", names.INITIALIZED: "true", names.INSTANCE_CPU: "6"}
    assert expected_labels.items() <= node["metadata"]["labels"].items()
    assert taint_keys(node) == set()
    assert f"tenon/claim={claim['metadata']['uid'].replace('-', '')}" in lke_pool.tags
    instance = world.linode.instances[lke_pool.nodes[0].instance_id]
    await world.until(lambda: {"env:test", f"karpenter.sh/nodeclaim={name_of(claim)}"} <= set(instance.tags))
    await world.until_event("Nominated", name_of(claim))

    async def usage():
        status = (await world.kube.get("NodePool", "default"))["status"]
        return (status["nodes"], status["resources"]["cpu"]) == (1, "6")

    await world.until(usage)
    await world.until_condition("NodePool", "default", "Ready")
    await world.until_condition("NodePool", "default", "NodeRegistrationHealthy")

    await world.scale("web", 0)
    await world.until_nothing_is_left()
    assert len(world.creates) == 1
    await world.until_event("DisruptionTerminating", "Empty")


async def test_r1_a_slow_join_with_lingering_taints_costs_one_create_call(world):
    world.machines.boot = Boot(join_seconds=4, boot_taint_seconds=3, extra_taints=[CNI_TAINT], extra_taint_seconds=8)
    await world.start(node_pool(), deployment(cpu="1500m"))

    await world.until_event("UndeclaredTaint", CNI_TAINT["key"])
    await world.until_running(1)
    await world.until_initialized()
    await world.after_rounds()
    assert len(world.creates) == 1


@pytest.mark.slow
async def test_an_undeclared_taint_that_stays_is_waited_for_a_bounded_time_and_bought_a_bounded_number_of_times(world):
    world.machines.boot = dataclasses.replace(world.machines.boot, extra_taints=[CNI_TAINT])
    await world.start(node_pool(), deployment(cpu="1500m"), waits={"undeclared_taint_wait": "1s"})

    stopped = await world.until_condition("NodePool", "default", "LaunchesHealthy", "False", "InitializationFailing")
    await world.after_rounds()
    assert CNI_TAINT["key"] in stopped["message"]
    assert len(world.creates) == 3


@pytest.mark.slow
async def test_startup_taints_are_awaited_and_never_sent_to_lke(world):
    pool = node_pool(template={"startupTaints": [CNI_TAINT], "taints": [GPU_TAINT]})
    await world.start(pool, deployment(tolerations=[{"key": "team", "operator": "Exists"}]))
    await world.until(world.claims)
    [claim] = await world.claims()

    await world.until_condition("NodeClaim", name_of(claim), "Initialized", "Unknown", "StartupTaintsExist")

    async def only_the_pools_taints():
        return taint_keys((await world.nodes())[0]) == {CNI_TAINT["key"], "team"}

    await world.until(only_the_pools_taints)
    await world.after_rounds()
    assert [call.body["taints"] for call in world.creates] == [[GPU_TAINT]]

    [node] = await world.nodes()
    await world.kube.patch("Node", name_of(node), {"spec": {"taints": [GPU_TAINT]}})
    await world.until_initialized()
    await world.until_running(1)


async def test_selectors_weights_limits_and_daemon_sets_decide_what_is_bought(world):
    heavy = node_pool("heavy", plans=["g6-standard-2", "g6-standard-4"], weight=50, limits={"cpu": "4"})
    light = node_pool("light", plans=["g6-dedicated-4"], weight=10)
    labelled = node_pool("labelled", plans=["g6-standard-1"], labels={"tier": "edge"})
    await world.start(heavy, light, labelled, manifests.daemon_set(cpu="300m"))
    # With 250m for the network agent and 300m for this DaemonSet, 1500m no longer fits two CPUs.
    await world.apply(deployment(replicas=4, cpu="1500m"))
    await world.until_running(4)
    await world.apply(deployment("edge", cpu="100m", nodeSelector={"tier": "edge"}))
    await world.until_running(1, "edge")

    claims = await world.until_initialized(3)
    bought = {claim["metadata"]["labels"][names.NODE_POOL]: plan_of(claim) for claim in claims}
    assert bought == {"heavy": "g6-standard-4", "light": "g6-dedicated-4", "labelled": "g6-standard-1"}


async def test_a_pod_that_fits_nothing_is_told_why_and_holds_up_no_other(world):
    pinned = deployment("pinned", nodeSelector={names.HOSTNAME: "elsewhere"})
    await world.start(node_pool(), deployment("huge", cpu="96"), pinned, deployment())

    event = await world.until_event("FailedScheduling", "96")
    await world.until_event("FailedScheduling", names.HOSTNAME)
    await world.until_running(1)
    await world.after_rounds()
    assert (event["type"], event["involvedObject"]["name"][:4]) == ("Warning", "huge")
    assert world.plans == ["g6-standard-2"]


async def test_invalid_pools_and_classes_say_so_and_stop_nothing_else(world):
    unreadable = node_pool("unreadable", weight=90, template={"expireAfter": "99999999999h"})
    doubled = node_pool("doubled", weight=80, template={"taints": [CNI_TAINT], "startupTaints": [CNI_TAINT]})
    classless = node_pool("classless", weight=70, template={"nodeClassRef": {**manifests.CLASS_REF, "name": "none"}})
    imaged = node_pool("imaged", weight=60, template={"nodeClassRef": {**manifests.CLASS_REF, "name": "imaged"}})
    aws_ref = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
    foreign = node_pool("foreign", weight=100, template={"nodeClassRef": aws_ref})
    pools = unreadable, doubled, classless, imaged, foreign, node_pool()
    await world.start(*pools, manifests.node_class("imaged", image="linode/debian12"), deployment())

    [claim] = await world.until_initialized()
    assert claim["metadata"]["labels"][names.NODE_POOL] == "default"
    found = await world.until_condition("NodePool", "unreadable", "ValidationSucceeded", "False")
    assert "expireAfter" in found["message"]
    await world.until_condition("NodePool", "doubled", "ValidationSucceeded", "False", "NodePoolValidationFailed")
    await world.until_condition("NodePool", "classless", "NodeClassReady", "False", "NodeClassNotFound")
    await world.until_condition("NodePool", "imaged", "NodeClassReady", "False", "UnsupportedInstanceFields")
    await world.until_condition("LinodeNodeClass", "imaged", "Ready", "False", "UnhealthyDependents")
    assert condition(await world.kube.get("NodePool", "foreign"), "Ready") == {}


async def test_a_claim_written_by_hand_gets_the_cheapest_plan_that_holds_its_requests(world):
    plans = ["g6-standard-2", "g6-standard-4", "g6-standard-6"]
    await world.start(manifests.node_claim("by-hand", plans=plans, resources={"requests": {"cpu": "3"}}))

    [claim] = await world.until_initialized()
    assert plan_of(claim) == "g6-standard-4"
    assert is_true(claim, "Launched")


@pytest.mark.slow
async def test_a_static_pool_follows_its_replicas(world):
    await world.start(node_pool(replicas=3), FEATURE_GATES="StaticCapacity=true")
    await world.until_initialized(3)

    await world.kube.patch("NodePool", "default", {"spec": {"replicas": 1}})
    await world.until_initialized(1)
    await world.after_rounds()
    assert (len(world.creates), len(world.pools)) == (3, 1)


@pytest.mark.slow
async def test_r3_a_plan_smaller_than_predicted_is_bought_once_even_across_a_restart(world):
    world.machines.allocatable["g6-standard-2"] = {"memory": "3000Mi"}
    pool = node_pool(plans=["g6-standard-2", "g6-standard-4"], disruption={"consolidateAfter": "0s"})
    worker = await world.start(pool, deployment(memory="3100Mi"))
    await world.until_running(1)
    await world.scale("web", 0)
    await world.until_nothing_is_left()

    await worker.stop()
    await world.start_worker()
    await world.scale("web", 1)
    await world.until_running(1)
    assert [call.body["type"] for call in world.creates] == ["g6-standard-2", "g6-standard-4", "g6-standard-4"]


@pytest.mark.slow
async def test_a_class_reserves_room_and_its_edit_is_drift(world):
    await world.start(*manifests.example("node-class"), deployment(cpu="1500m"))
    await world.until_initialized()
    assert world.plans == ["g6-standard-4"]

    await world.kube.patch("LinodeNodeClass", "reserved", {"spec": {"kubelet": {"systemReserved": {"cpu": "100m"}}}})
    await world.until(lambda: world.plans == ["g6-standard-2"])
    await world.until_running(1)
    assert world.logged("decided to disrupt")[0]["summary"].startswith("Drifted")
