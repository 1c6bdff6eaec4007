"""A lock that no sweep has seen yet still keeps a node's pods from being evicted."""

import pytest

from domain.apis import names
from tests.behaviour.test_disruption import drift
from tests.behaviour.test_pause import pod_ids
from tests.support.manifests import deployment, node_pool
from tests.support.world import name_of


@pytest.mark.slow
@pytest.mark.parametrize("cause", ["drift", "expiry"])
async def test_a_locked_node_is_not_drained_and_its_deletion_waits_for_the_lock(world, cause):
    await world.start(node_pool(), deployment(), waits={"sweep_period": "1h"})
    [claim], _ = map(name_of, await world.until_initialized()), await world.until_running(1)
    [lke_pool], pods = world.pools, await pod_ids(world)
    lke_pool.locks = ["cannot_delete"]

    if cause == "drift":
        await drift(world)
        await world.until_status(f"nodeclaim/{claim}", waitingFor="cannot_delete")
    else:
        await world.annotate("NodeClaim", claim, {names.RETIRING: "Expired"})
        await world.until(lambda: is_called_off(world, claim))
    assert await pod_ids(world) == pods

    await world.kube.delete("NodeClaim", claim)
    await world.until_status(f"nodeclaim/{claim}", waitReason="MachineLocked")
    assert not any(str(lke_pool.id) in call.path for call in world.linode.calls("delete_pool"))
    lke_pool.locks = []
    await world.until_gone("NodeClaim", claim)


async def is_called_off(world, claim):
    return any("called off" in line["text"] for line in (await world.status(f"nodeclaim/{claim}")).get("story", ()))
