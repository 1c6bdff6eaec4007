"""`tenon migrate` and `tenon replace`, on the sandbox."""

import json

import pytest

from domain.apis import names
from tests.behaviour.test_surge import SURGE
from tests.support.manifests import deployment, node_pool, pdb
from tests.support.world import annotations_of, name_of, taint_keys


async def nodes_in(world, pool):
    return await world.kube.list("Node", labels=f"{names.LKE_POOL_ID}={pool.id}")


async def fixed_pool(world, count, plan="g6-standard-4"):
    pool = world.linode.add_pool(plan, count)

    async def is_open():
        return [taint_keys(each) for each in await nodes_in(world, pool)] == [set()] * count

    await world.until(is_open, "the fixed pool to open")
    return pool


async def test_a_pool_is_migrated_past_a_pause_and_reopened_and_a_node_is_replaced(world):
    pool = await fixed_pool(world, 2)
    pool.autoscales, workflow, asked = True, f"migration/{pool.id}", ("migrate", "--lke-pool", str(pool.id))
    apps = deployment(replicas=3, cpu="700m"), deployment("lone", annotations=SURGE)
    await world.start(node_pool(), *apps, pdb(maxUnavailable=1), pdb("lone", minAvailable=1))
    before = {name_of(each) for each in (*await world.until_running(3), *await world.until_running(1, "lone"))}
    cordoned, _ = map(name_of, await nodes_in(world, pool))
    await world.kube.patch("Node", cordoned, {"spec": {"unschedulable": True}})

    await world.signal("scheduling", "pause-disruption")
    code, output, _ = await world.tenon(*asked, "-o", "json")
    assert (code, [each["instanceType"] for each in json.loads(output)["launch"]]) == (0, ["g6-standard-2"] * 2)
    paused = await world.until_status(workflow, phase="Paused")
    assert "would refill it" in paused["warnings"][0]
    assert world.creates == []

    await world.signal("scheduling", "resume-disruption")
    await world.until_status(workflow, phase="Done")
    [shown] = json.loads((await world.tenon("status", "-o", "json"))[1])["migrations"]
    assert shown["note"].endswith(f"linode-cli lke pool-delete {world.linode.cluster.id} {pool.id}")
    after = [*await world.until_running(3), *await world.until_running(1, "lone")]
    assert before.isdisjoint(map(name_of, after))
    assert await world.events("SurgeStarted")
    assert (len(world.creates), pool.count) == (2, 2)

    await world.tenon("replace", f"node/{after[0]['spec']['nodeName']}")
    await world.until_gone("Node", after[0]["spec"]["nodeName"])
    assert len(world.creates) == 3

    assert (await world.tenon(*asked, "--cancel", "--wait"))[0] == 0
    for each in await nodes_in(world, pool):
        assert taint_keys(each) == ({"node.kubernetes.io/unschedulable"} if name_of(each) == cordoned else set())
        assert names.MIGRATION not in annotations_of(each)
        assert names.EXCLUDE_FROM_LOAD_BALANCERS not in each["metadata"]["labels"]


@pytest.mark.slow
async def test_a_pool_or_node_that_cannot_be_meant_gets_one_line(world):
    system = (await world.kube.get("Node", world.sandbox.system_node))["metadata"]["labels"][names.LKE_POOL_ID]

    for arguments, said in (
        (("migrate", "--lke-pool", "99"), f"no Node belongs to LKE pool 99; the fixed LKE pools are {system}"),
        (("replace", f"node/{world.sandbox.system_node}"), f"is not Tenon's; tenon migrate --lke-pool {system}"),
    ):
        code, _, errors = await world.tenon(*arguments)
        assert (code, errors.count("\n")) == (2, 1)
        assert said in errors
