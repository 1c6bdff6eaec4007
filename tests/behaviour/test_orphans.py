"""Claims and machines are kept one to one, and nothing that is not Tenon's is touched."""

import pytest

from domain.apis import names
from tests.support import manifests
from tests.support.manifests import node_claim
from tests.support.world import annotations_of, name_of

CLAIM_TAG = f"tenon/claim={'0' * 32}"


def tags_of_cluster(name):
    return ["karpenter.sh/nodepool=default", f"{names.LINODE}/lke-managed=true", f"kubernetes.io/cluster/{name}=owned"]


async def remove_by_force(world, claim):
    await world.kube.patch("NodeClaim", claim, {"metadata": {"finalizers": None}})
    await world.kube.delete("NodeClaim", claim)


async def test_a_pool_that_no_claim_names_is_deleted_and_no_other(world):
    ours = tags_of_cluster(world.sandbox.options.cluster_name)
    others = [
        world.linode.add_pool("g6-standard-2", tags=tags)
        for tags in ([], [CLAIM_TAG], [*tags_of_cluster("another"), CLAIM_TAG], ours)
    ]
    orphan = world.linode.add_pool("g6-standard-2", tags=[*ours, CLAIM_TAG])
    await world.start(node_claim("lone"))

    await world.until(lambda: orphan.id not in world.linode.pools)
    await world.until_initialized()
    await world.after_sweeps(2)
    assert len(world.linode.calls("delete_pool")) == 1
    assert len(world.pools) == len(others) + 1


async def test_an_orphan_that_runs_pods_is_reported_and_goes_only_once_it_is_empty(world):
    await world.start(node_claim("lone"), manifests.pod("job"))
    await world.until_initialized()
    await world.until_running(1, "job")

    await remove_by_force(world, "lone")
    await world.until_event("OrphanedMachine")
    await world.after_sweeps(2)
    assert (len(world.pools), len(await world.running("job"))) == (1, 1)

    await world.kube.delete("Pod", "job", "default")
    await world.until_nothing_is_left()


async def test_a_claim_goes_with_its_machine_but_not_with_a_short_listing(world):
    await world.start(node_claim("lone"))
    [claim] = await world.until_initialized()
    world.machines.stop_kubelet(claim["status"]["nodeName"])
    world.linode.hide_pools(listings=1000)
    await world.after_sweeps(2)
    assert not world.logged("deleting NodeClaim")

    world.linode.clear_faults()
    world.linode.remove_pool(world.pools[0].id)
    await world.until_nothing_is_left()


@pytest.mark.slow
async def test_a_claim_whose_machine_vanishes_before_it_joins_is_swept(world):
    world.machines.boot = type(world.machines.boot)(join_seconds=None)
    await world.start(node_claim("lone"))
    await world.until_condition("NodeClaim", "lone", "Launched")

    world.linode.remove_pool(world.pools[0].id)
    await world.until_nothing_is_left()
    assert "no longer exists" in world.logged("deleting NodeClaim")[0]["why"]


@pytest.mark.slow
async def test_a_copy_of_a_claim_buys_its_own_machine_and_a_restored_one_takes_its_old_machine_back(world):
    world.machines.boot = type(world.machines.boot)(join_seconds=None)
    worker = await world.start(node_claim("lone"))
    await world.until_condition("NodeClaim", "lone", "Launched")
    original = await world.kube.get("NodeClaim", "lone")

    def like_the_original(name):
        return {**node_claim(name), "metadata": {"name": name, "annotations": annotations_of(original)}}

    await world.apply(like_the_original("copy"))
    await world.until_condition("NodeClaim", "copy", "Launched")
    await worker.stop()
    await remove_by_force(world, "lone")
    await world.apply(like_the_original("lone"))

    await world.start_worker()
    await world.until_condition("NodeClaim", "lone", "Launched")
    await world.after_sweeps(2)
    machines = {name_of(claim): claim["status"]["providerID"] for claim in await world.claims()}
    assert machines["lone"] == original["status"]["providerID"] != machines["copy"]
    assert (len(world.creates), len(world.pools)) == (2, 2)


async def test_an_orphan_that_linode_will_not_delete_is_reported_and_the_others_go(world):
    tags = tags_of_cluster(world.sandbox.options.cluster_name)
    kept, *_ = (world.linode.add_pool("g6-standard-2", tags=[*tags, f"tenon/claim={each * 32}"]) for each in "012")
    world.linode.fail(
        "delete_pool", 403, "locked", times=None, when=lambda _: world.linode.ledger[-1].path.endswith(f"/{kept.id}")
    )
    await world.start()

    await world.until(lambda: world.pools == [kept])

    async def reported():
        return "locked" in (await world.tenon("status"))[1]

    await world.until(reported)
