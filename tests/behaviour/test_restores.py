"""A create call that is still out when its claim is restored from a backup, or deleted, leaves no machine over."""

from tests.behaviour.test_orphans import remove_by_force
from tests.support import manifests
from tests.support.manifests import node_claim
from tests.support.world import annotations_of


async def test_a_claim_that_was_backed_up_during_its_create_call_takes_that_machine(world):
    reply = world.linode.hold_reply("create_pool")
    worker = await world.start(node_claim("lone"), LINODE_CLIENT_TIMEOUT="120")
    await reply.reached.wait()
    worker.kill()
    reply.release()
    backup = annotations_of(await world.kube.get("NodeClaim", "lone"))
    await remove_by_force(world, "lone")
    await world.apply({**node_claim("lone"), "metadata": {"name": "lone", "annotations": backup}})

    await world.start_worker()
    await world.until_initialized()
    await world.after_sweeps(1)
    assert (len(world.creates), len(world.pools)) == (1, 1)


async def test_a_machine_that_lands_after_its_claim_has_gone_is_removed_though_pods_took_to_it(world):
    late = world.linode.hold_request("create_pool")
    worker = await world.start(node_claim("lone"), manifests.pod("job"), LINODE_CLIENT_TIMEOUT="2")
    await late.reached.wait()
    await world.kube.delete("NodeClaim", "lone")
    await world.until_gone("NodeClaim", "lone")
    worker.kill()
    late.release()
    await world.until_running(1, "job")

    await world.start_worker()
    await world.until_nothing_is_left()
    assert [entry["pod"] for entry in world.logged("evicted pod")] == ["default/job"]
