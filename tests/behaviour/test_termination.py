"""A node is drained by the rules, and only then deleted."""

import pytest

from domain.apis import names
from tests.support import manifests
from tests.support.manifests import deployment, node_claim, node_pool, pdb
from tests.support.world import annotations_of, condition, name_of, taint_keys

PROTECTED = {names.DO_NOT_DISRUPT: "true"}
SLOW_TO_STOP = {"sandbox.tenon/stop-seconds": "2"}


async def one_node(world, *objects, **options):
    await world.start(*objects, **options)
    [claim] = await world.until_initialized()
    return name_of(claim), claim["status"]["nodeName"]


@pytest.mark.parametrize("kind", ["Node", pytest.param("NodeClaim", marks=pytest.mark.slow)])
async def test_deleting_the_node_or_the_claim_drains_and_removes_both(world, kind):
    claim, node = await one_node(world, node_pool(), deployment(replicas=2, annotations=SLOW_TO_STOP))
    await world.until_running(2)

    await world.kube.delete(kind, node if kind == "Node" else claim)
    await world.until_gone("NodeClaim", claim)
    await world.until_gone("Node", node)
    pods = await world.until_running(2)
    assert node not in {pod["spec"]["nodeName"] for pod in pods}
    assert len(await world.events("Evicted")) == 2
    assert (len(world.creates), len(world.pools)) == (2, 1)


async def test_deleting_a_pool_takes_its_nodes_and_its_class_waits_for_them(world):
    await one_node(world, node_pool(), deployment(annotations=PROTECTED))
    await world.until_condition("LinodeNodeClass", "default", "Ready")
    [pod] = await world.until_running(1)

    await world.kube.delete("LinodeNodeClass", "default")
    await world.kube.delete("NodePool", "default")
    await world.until_event("WaitingOnNodeClaimTermination")
    await world.until_event("FailedDraining", name_of(pod))
    await world.scale("web", 0)
    await world.until_nothing_is_left()
    await world.until_gone("LinodeNodeClass", "default")


async def test_a_pdb_holds_the_drain_and_the_workflow_names_it(world):
    claim, node = await one_node(world, node_pool(), deployment(), pdb(minAvailable=1))
    await world.until_running(1)

    await world.kube.delete("NodeClaim", claim)
    await world.until_status(f"nodeclaim/{claim}", phase="Draining", waitingFor="disruption budget web")
    draining = await world.kube.get("Node", node)
    assert names.DISRUPTED_TAINT in taint_keys(draining)
    assert draining["metadata"]["labels"][names.EXCLUDE_FROM_LOAD_BALANCERS] == "karpenter"
    assert not draining["spec"].get("unschedulable")
    await world.until_condition("NodeClaim", claim, "Drained", "Unknown", "Draining")
    assert not world.linode.calls("delete_pool")

    await world.kube.delete("PodDisruptionBudget", "web", "default")
    await world.until_gone("NodeClaim", claim)


async def test_the_grace_period_ends_a_drain_that_protections_hold_up(world):
    guarded = manifests.pod("job", annotations=PROTECTED, terminationGracePeriodSeconds=2)
    claim, _ = await one_node(
        world, node_claim("lone", terminationGracePeriod="8s"), guarded, pdb("job", maxUnavailable=0)
    )
    await world.until_running(1, "job")

    await world.kube.delete("NodeClaim", claim)
    await world.until_event("TerminationGracePeriodExpiring")
    await world.until_event("Disrupted")
    await world.until_nothing_is_left()


async def test_the_machine_waits_for_its_volumes_to_detach(world):
    claim, node = await one_node(world, node_claim("lone"))
    spec = {"attacher": "linodebs.csi.linode.com", "nodeName": node, "source": {"persistentVolumeName": "pv-1"}}
    await world.apply(
        {"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": "a"}, "spec": spec}
    )

    await world.kube.delete("NodeClaim", claim)
    await world.until_condition("NodeClaim", claim, "VolumesDetached", "Unknown", "AwaitingVolumeDetachment")
    await world.after_rounds(2, "await_volumes", f"nodeclaim/{claim}")
    assert len(world.pools) == 1

    await world.kube.delete("VolumeAttachment", "a")
    await world.until_nothing_is_left()


async def test_an_error_from_linode_is_never_read_as_gone(world):
    claim, _ = await one_node(world, node_claim("lone"))
    for operation in ("get_pool", "list_pools"):
        world.linode.fail(operation, status=404, html=True, times=None)

    await world.kube.delete("NodeClaim", claim)
    await world.until_status(f"nodeclaim/{claim}", phase="Deleting", waitingFor="404")
    await world.after_rounds(2, "delete_machine", f"nodeclaim/{claim}")
    assert await world.kube.get("NodeClaim", claim)

    world.linode.clear_faults()
    world.linode.lose_reply("delete_pool")
    await world.until_nothing_is_left()


@pytest.mark.slow
async def test_r13_nothing_is_bought_for_a_pod_that_cannot_leave_its_expired_node(world):
    pool = node_pool(template={"expireAfter": "12s"})
    stuck = deployment(cpu="700m", annotations=PROTECTED), deployment("db", cpu="700m"), pdb("db", maxUnavailable=0)
    claim, _ = await one_node(world, pool, *stuck)

    status = await world.until_status(f"nodeclaim/{claim}", phase="Draining", waitingFor=names.DO_NOT_DISRUPT)
    await world.after_rounds(3)
    assert "disruption budget db" in status["waitingFor"]
    assert (status["leavingBecause"], len(world.creates)) == ("Expired", 1)
    expired = await world.kube.get("NodeClaim", claim)
    assert annotations_of(expired)[names.RETIRING] == "Expired"
    assert "deletionTimestamp" not in expired["metadata"]
    code, why, _ = await world.tenon("why", f"nodeclaim/{claim}")
    assert code == 0
    assert names.DO_NOT_DISRUPT in why
    assert "Draining for " in why


async def test_r14_a_kubelet_that_dies_in_a_drain_holds_up_neither_its_node_nor_the_next(world):
    pool = node_pool(
        disruption={"consolidateAfter": "0s", "consolidationPolicy": "WhenEmpty", "budgets": [{"nodes": "1"}]}
    )
    bare = manifests.pod("job", cpu="1500m", annotations=PROTECTED, terminationGracePeriodSeconds=1)
    await world.start(pool, deployment(cpu="1500m"), bare, waits={"stuck_pod": "4s"})
    claims = await world.until_initialized(2)
    await world.until_running(1)
    [job] = await world.until_running(1, "job")
    dying = next(claim for claim in claims if claim["status"]["nodeName"] == job["spec"]["nodeName"])
    await world.kube.delete("NodeClaim", name_of(dying))
    await world.until_status(f"nodeclaim/{name_of(dying)}", phase="Draining")

    world.machines.stop_kubelet(job["spec"]["nodeName"])
    await world.annotate("Pod", "job", {names.DO_NOT_DISRUPT: None}, "default")
    await world.scale("web", 0)
    await world.until_nothing_is_left()
    assert world.logged("deleting machine")[0]["nodeclaim"] == name_of(dying)


async def test_edge_39_a_ready_node_is_drained_even_when_linode_denies_its_machine(world):
    claim, _ = await one_node(world, node_claim("lone"), manifests.pod("job", annotations=PROTECTED))
    await world.until_running(1, "job")
    world.linode.fail("get_instance", status=404, reason="Not found", times=None)

    await world.kube.delete("NodeClaim", claim)
    await world.until_status(f"nodeclaim/{claim}", waitingFor="default/job")
    await world.after_rounds(2, "drain_node", f"nodeclaim/{claim}")
    assert condition(await world.kube.get("NodeClaim", claim), "Drained")["status"] == "Unknown"

    world.linode.remove_pool(world.pools[0].id)
    await world.until_nothing_is_left()
    world.machines.killed_pods.clear()
    assert not await world.events("Evicted")


async def test_repair_replaces_a_broken_node_past_protections_and_pauses_but_not_many_at_once(world):
    guarded = deployment(replicas=3, cpu="1500m", annotations=PROTECTED)
    await world.start(
        node_pool(), guarded, waits={"repair_after": "3s", "stuck_pod": "1s"}, FEATURE_GATES="NodeRepair=true"
    )
    first, second, _ = await world.until_initialized(3)
    await world.until_running(3)
    await world.signal("scheduling", "pause-disruption")

    async def set_storage(claim, status):
        node = await world.kube.get("Node", claim["status"]["nodeName"])
        broken = {"type": "StorageReady", "status": status, "lastTransitionTime": node["metadata"]["creationTimestamp"]}
        others = [each for each in node["status"]["conditions"] if each["type"] != "StorageReady"]
        if claim is second and status == "False":
            # Too recent to be repaired, but it counts as unhealthy.
            broken["lastTransitionTime"] = "2999-01-01T00:00:00Z"
        await world.kube.patch(
            "Node", name_of(node), {"status": {"conditions": [*others, broken]}}, subresource="status"
        )

    await set_storage(second, "False")
    await set_storage(first, "False")
    await world.until_event("NodeRepairBlocked", "2 of 3")
    assert not world.logged("deleting NodeClaim")

    await set_storage(second, "True")
    await world.until_gone("NodeClaim", name_of(first))
    await world.until_running(3)
    assert [entry["why"][:20] for entry in world.logged("deleting NodeClaim")] == ["repair: StorageReady"]
