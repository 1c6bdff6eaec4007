"""Moves without downtime, as a Service's clients see them."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from tests.behaviour.test_disruption import drift, until_revisions
from tests.support.manifests import deployment, node_pool, pdb
from tests.support.world import annotations_of, condition, name_of

SURGE = {"tenon/move": "surge"}
# Until the test says otherwise.
NEVER_READY = {"sandbox.tenon/ready-seconds": "600"}


def service(app, selector):
    spec = {"selector": selector, "ports": [{"port": 80}]}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": app, "namespace": "default"}, "spec": spec}


def controller_of(pod):
    return next(owner["kind"] for owner in pod["metadata"]["ownerReferences"] if owner.get("controller"))


@asynccontextmanager
async def never_without_an_endpoint(world, app):
    """Yields every count of ready endpoints that a watch has seen, from the first that is not zero."""
    counts = []

    async def follow():
        slices = {}
        async for change, each in world.kube.watch("EndpointSlice"):
            if each["metadata"]["labels"].get("kubernetes.io/service-name") == app:
                endpoints = () if change == "DELETED" else each.get("endpoints") or ()
                slices[name_of(each)] = sum(endpoint["conditions"]["ready"] for endpoint in endpoints)
                if counts or any(slices.values()):
                    counts.append(sum(slices.values()))

    async def begun():
        return counts

    watching = asyncio.create_task(follow())
    try:
        await world.until(begun, f"a ready endpoint of {app}")
        yield counts
        assert not watching.done()
        assert min(counts) >= 1
    finally:
        watching.cancel()


async def until_a_twin(world, old):
    async def check():
        pods = {name_of(pod): pod for pod in await world.pods()}
        assert controller_of(pods.pop(name_of(old))) == "Deployment"
        return next((pod for pod in pods.values() if pod["spec"].get("nodeName")), None)

    return await world.until(check, "a twin on a node")


async def until_handed_back(world, old):
    async def check():
        assert [(name_of(pod), controller_of(pod)) for pod in await world.pods()] == [(name_of(old), "ReplicaSet")]
        return True

    await world.until(check, "the old pod to be its ReplicaSet's only one")


async def make_ready(world, pod):
    await world.annotate("Pod", name_of(pod), dict.fromkeys(NEVER_READY, "0"), "default")


async def until_the_first_pod_is_ready(world):
    [pod] = await world.until(world.pods, "a pod")
    await make_ready(world, pod)
    [pod] = await world.until_running(1)
    return pod


async def test_one_replica_leaves_a_drifted_node_without_downtime_also_past_a_pause_and_a_killed_worker(world):
    web = deployment(annotations=SURGE | NEVER_READY)
    worker = await world.start(node_pool(), web, pdb(minAvailable=1))
    old = await until_the_first_pod_is_ready(world)
    # With the template's hash too, as some rollout tools select.
    await world.apply(service("web", old["metadata"]["labels"]))
    async with never_without_an_endpoint(world, "web") as counts:
        await drift(world)
        twin = await until_a_twin(world, old)
        await make_ready(world, twin)
        await until_revisions(world, 1)
        assert [name_of(pod) for pod in await world.pods()] == [name_of(twin)]
        assert (max(counts), len(world.creates)) == (2, 2)

        old = twin
        await drift(world, revision="3")
        await until_a_twin(world, old)
        _, output, _ = await world.tenon("why", f"pod/{name_of(old)}", "-o", "json")
        assert "Moving by surge" in " ".join(json.loads(output)["why"])
        await world.signal("scheduling", "pause-disruption", "audit")
        await until_handed_back(world, old)
        await world.until_event("SurgeUndone", "audit")
        await world.signal("scheduling", "resume-disruption")

        twin = await until_a_twin(world, old)
        worker.kill()
        await make_ready(world, twin)
        await world.until_running(2)
        await world.start_worker()
        await until_revisions(world, 1, revision="3")
        [pod] = await world.pods()
        assert (name_of(pod), controller_of(pod), len(world.creates)) == (name_of(twin), "ReplicaSet", 3)

    applied = await world.kube.get("Deployment", "web", "default")
    assert (applied["metadata"]["generation"], applied["spec"]["replicas"]) == (1, 1)


async def test_a_pause_removes_a_ready_twin_and_not_one_of_two_pods_that_share_a_node(world):
    web = deployment(replicas=2, annotations=SURGE)
    # The twin turns Ready but never available, so the move cannot end before the pause.
    web["spec"]["minReadySeconds"] = 500
    await world.start(node_pool(), web)
    originals = {name_of(pod): "ReplicaSet" for pod in await world.until_running(2)}
    await drift(world)

    async def the_twin_is_ready():
        return [condition(pod, "Ready").get("status") for pod in await world.pods()] == ["True"] * 3

    async def two_pods_are_left():
        left = {name_of(pod): controller_of(pod) for pod in await world.pods()}
        return len(left) == 2 and left

    await world.until(the_twin_is_ready, "three Ready pods")
    await world.signal("scheduling", "pause-disruption")
    assert await world.until(two_pods_are_left, "the ReplicaSet to delete a pod") == originals


@pytest.mark.slow
async def test_a_deleted_node_waits_for_a_twin_and_a_move_that_times_out_is_undone_without_its_workflow(world):
    pool, web, single = node_pool(), deployment(annotations=NEVER_READY), deployment("single")
    pool["metadata"]["annotations"] = SURGE
    web["spec"]["progressDeadlineSeconds"] = 12
    single["spec"]["strategy"] = {"type": "Recreate"}
    await world.apply(web, single, pdb(maxUnavailable=0), service("web", {"app": "web"}))
    worker = await world.start(pool)
    old = await until_the_first_pod_is_ready(world)
    await world.until_running(1, "single")
    [claim] = await world.until_initialized()

    async def handed_over():
        return controller_of(await world.kube.get("Pod", name_of(old), "default")) == "Deployment"

    async with never_without_an_endpoint(world, "web"):
        await world.kube.delete("NodeClaim", name_of(claim))
        await world.until_event("SurgeRefused", "Recreate")
        await world.until(handed_over, "the pod to be handed over")
        worker.kill()
        for workflow_id in (f"nodeclaim/{name_of(claim)}", "housekeeping"):
            await (await world.workflow(workflow_id)).terminate()
        await world.start_worker()
        await world.until_event("SurgeUndone", "had not been replaced")
        await until_handed_back(world, old)

        twin = await until_a_twin(world, old)
        await make_ready(world, twin)
        await world.until_gone("NodeClaim", name_of(claim))
        [pod] = await world.pods()
        assert name_of(pod) == name_of(twin)
        assert "tenon/surge" not in annotations_of(pod)

    # Kubernetes removes a pod that has been handed over with its Deployment, even with no worker.
    await world.kube.delete("Node", twin["spec"]["nodeName"])
    old = twin
    await world.until(handed_over, "the twin to be handed over in its turn")
    world.close()
    await world.kube.delete("Deployment", "web", "default")
    await world.until_gone("Pod", name_of(old), "default")


@pytest.mark.slow
async def test_steered_pods_get_their_twins_within_max_surge_on_the_planned_nodes(world):
    web = deployment(replicas=4, cpu="700m", annotations=SURGE | {"sandbox.tenon/ready-seconds": "1"})
    await world.start(node_pool(plans=["g6-standard-4"]), web, pdb(minAvailable="100%"), service("web", {"app": "web"}))
    await world.until_running(4)
    [claim] = await world.until_initialized()

    async with never_without_an_endpoint(world, "web") as counts:
        await world.apply(node_pool(plans=["g6-standard-2"]))
        await world.until_gone("NodeClaim", name_of(claim))

    assert (min(counts[counts.index(4) :]), max(counts), world.plans) == (4, 5, ["g6-standard-2"] * 2)
    assert [controller_of(pod) for pod in await world.pods()] == ["ReplicaSet"] * 4
    assert len(world.creates) == 3
