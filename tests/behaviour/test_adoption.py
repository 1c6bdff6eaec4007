"""Taking over from the Go provider, standing by while it runs, and watching without acting."""

import pytest

from domain.apis import names
from tests.support import go_provider, manifests
from tests.support.manifests import deployment, node_class, node_pool
from tests.support.world import annotations_of, condition, name_of


def instances_of(pool):
    return [node.instance_id for node in pool.nodes]


def writes(world):
    return [call.operation for call in world.linode.ledger if not call.operation.startswith(("get_", "list_"))]


async def versions(world):
    kinds = ("NodeClaim", "NodePool", "LinodeNodeClass", "ConfigMap")
    found = [each for kind in kinds for each in await world.kube.list(kind)]
    return {(each["kind"], name_of(each)): each["metadata"]["resourceVersion"] for each in found}


async def test_a_shared_pool_is_adopted_and_loses_only_the_node_that_is_named(world):
    await world.apply(node_class(), node_pool())
    pool = await go_provider.shared_pool(world, ["first", "second", "third"])
    lonely = await go_provider.shared_pool(world, [], leftovers=1, plan="g6-standard-1")
    first, _, third = instances_of(pool)
    await world.apply(deployment(replicas=3, cpu="1200m"))
    pods = await world.until_running(3)

    await world.start_worker()
    await world.until_status("nodeclaim/second", phase="Serving")
    leftover = await world.until_event("LeftoverMachine", f"pool-delete {world.linode.cluster.id} {lonely.id}")
    await world.after_searches()
    assert leftover["involvedObject"]["name"] == world.linode.instances[lonely.nodes[0].instance_id].label
    assert writes(world) == []
    assert list(map(name_of, await world.running())) == list(map(name_of, pods))
    for claim in await world.claims():
        assert annotations_of(claim)[names.POOL_HASH_VERSION].startswith("tenon-")
        assert not condition(claim, "Drifted")

    await world.scale("web", 2)
    await world.until_running(2)
    await world.kube.delete("NodeClaim", "second")
    await world.until_gone("NodeClaim", "second")
    await world.until_running(2)
    assert (instances_of(pool), writes(world)) == ([first, third], ["delete_node"])

    await world.scale("web", 0)
    await world.kube.delete("NodePool", "default")
    await world.until(lambda: world.pools == [lonely])


@pytest.mark.slow
async def test_a_pool_of_tenons_that_the_go_provider_has_grown_is_shared_too(world):
    worker = await world.start(node_pool(), manifests.node_claim("a"), manifests.node_claim("b"))
    await world.until_initialized(2)
    await worker.stop()
    guests = []
    for pool in world.pools:
        world.linode.resize_pool(pool, 2)
        await go_provider.claim_node(world, f"guest-{pool.id}", pool.nodes[1])
        guests.append(pool.nodes[1].instance_id)
    await world.kube.delete("NodeClaim", "a")

    await world.start_worker()
    await world.until_gone("NodeClaim", "a")
    await world.until(lambda: not any("tenon/claim" in tag for pool in world.pools for tag in pool.tags))
    await world.kube.delete("NodeClaim", "b")
    await world.until_gone("NodeClaim", "b")
    assert [instances_of(pool) for pool in world.pools] == [[guest] for guest in guests]


async def test_nothing_is_changed_while_observing_or_while_a_rival_holds_its_lease(world):
    await world.apply(
        node_class(), node_pool(plans=("g6-standard-2", "g6-standard-4"), disruption={"consolidateAfter": "0s"})
    )
    await go_provider.shared_pool(world, ["idle"])
    await world.apply(go_provider.lease(), deployment(cpu="3"))
    before = await versions(world)

    observer = await world.start_worker(OBSERVE_ONLY="true")
    [launch] = await world.until(lambda: world.logged("would launch"))
    assert (launch["plan"], launch["bought_for"]) == ("g6-standard-4", "1 pod of default/web")
    assert (await world.until(lambda: world.logged("would disrupt")))[0]["reason"] == "Empty"
    assert await observer.stop() == 0
    assert await world.status("scheduling") == {}

    worker = world.spawn_worker()
    [refusal] = await world.until(lambda: world.logged("standing by"))
    assert "kube-system/karpenter-leader-election" in refusal["why"]

    async def steps_are_held():
        described = await (await world.workflow("scheduling")).describe()
        return any(
            each.HasField("last_heartbeat_time") and each.last_heartbeat_time != each.last_started_time
            for each in described.raw_description.pending_activities
        )

    await world.until(steps_are_held)
    assert await worker.probe("/readyz") == 503
    assert (await versions(world), writes(world)) == (before, [])

    # It dies without releasing the lease.
    await world.apply(go_provider.lease(seconds=1))
    await worker.until_ready()
    await world.until_running(1)
    await world.until_gone("NodeClaim", "idle")
