"""A CapacityBuffer on a real cluster."""

import pytest

from tests.support.manifests import deployment, example, node_pool
from tests.support.world import condition, name_of

PROMPTLY = {"consolidateAfter": "0s"}


@pytest.mark.slow
async def test_a_buffer_keeps_room_that_new_pods_use_and_gives_it_back(world):
    [buffer] = example("headroom")
    buffer["spec"] |= {"replicas": 1, "percentage": 0}

    async def until_buffer(reason):
        async def check():
            found = await world.kube.get("CapacityBuffer", "web", "default")
            assert reason in [each["reason"] for each in found.get("status", {}).get("conditions", ())]
            return found

        return await world.until(check, f"the buffer to say {reason}")

    await world.start(node_pool(disruption=PROMPTLY), buffer, FEATURE_GATES="CapacityBuffer=true")
    await until_buffer("ScalableRefNotFound")

    await world.apply(deployment(replicas=0, cpu="1"))

    [spare] = await world.until_initialized()
    assert "1 pod at $0.036/hour" in condition(await until_buffer("FitsExistingCapacity"), "Provisioning")["message"]
    await world.until_event("Unconsolidatable")
    assert "keeps room for CapacityBuffer default/web" in (await world.tenon("why", f"nodeclaim/{name_of(spare)}"))[1]
    assert "CapacityBuffer default/web keeps room for 1 pod at $0.036/hour" in (await world.tenon("status"))[1]

    await world.scale("web", 1)

    [pod] = await world.until_running(1)
    assert pod["spec"]["nodeName"] == spare["status"]["nodeName"]
    await world.until_initialized(2)

    await world.kube.patch("CapacityBuffer", "web", {"spec": {"replicas": 0}}, "default")

    await until_buffer("BufferEmpty")
    assert [name_of(each) for each in await world.until_initialized(1)] == [name_of(spare)]
    assert len(world.creates) == 2
