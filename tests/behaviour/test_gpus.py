"""GPUs reach pods through a device plugin or through DRA, and a node that never offers them is given up."""

from dataclasses import replace

import pytest

from domain.apis import names
from sandbox.machines.objects import gpu_slice
from tests.support.manifests import deployment, example, gpu_device_class, node_pool
from tests.support.world import annotations_of, name_of

GPU, SMALLEST = "nvidia.com/gpu", "g2-gpu-rtx4000a1-s"


@pytest.mark.dra
async def test_a_claim_is_allocated_a_gpu_on_a_new_node_which_waits_for_its_slice_and_again_on_its_replacement(world):
    await world.start(*example("gpus"), IGNORE_DRA_REQUESTS="false")
    await world.scale("inference", 1)
    await world.until_event("FailedScheduling", "DeviceClass gpu.nvidia.com")
    assert world.creates == []

    await world.apply(gpu_device_class())
    [claim] = await world.until(world.claims)
    await world.until_condition("NodeClaim", name_of(claim), "Initialized", "Unknown", "DRADriverPoolsNotPublished")
    assert annotations_of(claim)[names.REQUESTED_DRA_DRIVERS] == "gpu.nvidia.com"
    [node] = await world.nodes()
    await world.apply(gpu_slice(name_of(node), node["metadata"]["uid"], 1))
    await world.until_initialized()
    await world.until_running(1, "inference")

    world.machines.boot = replace(world.machines.boot, gpu_slice_seconds=0.6)
    await world.kube.patch("NodePool", "gpu", {"spec": {"template": {"metadata": {"labels": {"revision": "2"}}}}})
    await world.until_gone("NodeClaim", name_of(claim))
    [pod] = await world.until_running(1, "inference")
    [made] = pod["status"]["resourceClaimStatuses"]
    allocation = (await world.kube.get("ResourceClaim", made["resourceClaimName"], "default"))["status"]["allocation"]
    assert [each["pool"] for each in allocation["devices"]["results"]] == [pod["spec"]["nodeName"]] != [name_of(node)]
    assert [call.body["type"] for call in world.creates] == [SMALLEST] * 2


@pytest.mark.slow
async def test_r4_a_gpu_that_is_never_advertised_is_named_and_tried_three_times(world):
    pool = node_pool(plans=(), template={"expireAfter": "Never"})
    await world.start(pool, deployment(requests={GPU: 1}), waits={"initialization_deadline": "3s"})

    await world.until_event("InitializationTimeout", GPU)
    stop = await world.until_condition("NodePool", "default", "LaunchesHealthy", "False", "InitializationFailing")
    assert GPU in stop["message"]
    await world.until_nothing_is_left()
    await world.after_rounds()
    assert [call.body["type"] for call in world.creates] == [SMALLEST] * 3

    world.machines.boot = replace(world.machines.boot, gpu_plugin_seconds=0.6)
    await world.kube.patch("NodePool", "default", {"spec": {"limits": {GPU: 1}}})
    await world.until_running(1)
    assert world.plans == [SMALLEST]
