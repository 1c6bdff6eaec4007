"""Taint edits reach the same Node and its LKE pool."""

import pytest

from tests.support.manifests import deployment, example
from tests.support.world import name_of

TEAM, DRIVER = "example.com/team", "example.com/driver"


@pytest.mark.slow
async def test_an_always_taint_is_restored_edited_and_removed_while_an_initial_one_stays_removed(world):
    web = deployment(tolerations=[{"key": TEAM, "operator": "Exists"}])
    worker = await world.start(*example("taint-propagation"), web, FEATURE_GATES="MachineTaintPropagation=true")
    [node] = map(name_of, await world.until(world.nodes))

    async def set_node_taints(*taints):
        await world.kube.patch("Node", node, {"spec": {"taints": list(taints)}})

    async def set_pool_taints(*taints):
        await world.kube.patch("NodePool", "tainted", {"spec": {"template": {"spec": {"taints": list(taints)}}}})

    async def until_taints(on_node, on_lke):
        async def check():
            found = (await world.kube.get("Node", node))["spec"].get("taints", [])
            assert {each["key"]: each.get("value", "") for each in found} == on_node
            assert {each["key"]: each["value"] for each in world.pools[0].taints} == on_lke
            return True

        await world.until(check)

    await until_taints({TEAM: "ml", DRIVER: ""}, {TEAM: "ml"})
    theirs = {"key": "theirs", "effect": "PreferNoSchedule"}
    await set_node_taints(theirs)
    await until_taints({TEAM: "ml", "theirs": ""}, {TEAM: "ml"})
    await world.until_initialized()
    await world.until_running(1)

    await world.signal("scheduling", "pause-disruption")
    await set_pool_taints({"key": TEAM, "value": "ml", "effect": "NoExecute"})
    await world.until_event("TaintPropagationPaused")
    await until_taints({TEAM: "ml", "theirs": ""}, {TEAM: "ml"})
    await set_pool_taints()
    await until_taints({TEAM: "shared", "theirs": ""}, {TEAM: "shared"})
    await world.signal("scheduling", "resume-disruption")

    await world.kube.patch("LinodeNodeClass", "tainted", {"spec": {"taints": []}})
    await until_taints({"theirs": ""}, {})
    await world.after_searches()
    await worker.stop()
    await world.start_worker()
    await world.after_searches()
    assert (len(world.creates), world.logged("decided to disrupt")) == (1, [])
