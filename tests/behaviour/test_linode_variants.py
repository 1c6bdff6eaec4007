"""Both tiers, and each behaviour of Linode that no recording settles, one at a time."""

from dataclasses import replace

import pytest

from domain.apis import conditions, names
from tests.support import manifests
from tests.support.manifests import deployment, node_claim, node_pool
from tests.support.world import name_of

TWO_PLANS = ["g6-standard-2", "g6-standard-4"]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def assume(world, **flipped):
    world.linode.assume = replace(world.linode.assume, **flipped)


@pytest.mark.parametrize(
    ("tier", "flipped"),
    [
        ("standard", {"refuses_reserved_keys": False}),
        slow("standard", {"deletes_pool_with_last_node": True}),
        slow("standard", {"deletion_seconds": 2}),
        slow("standard", {"pages_availability": True}),
        slow("standard", {"taints_uninitialized": False}),
        slow("enterprise", {"shows_tier": False}),
        ("enterprise", {"names_nodes_after_pool": False}),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
async def test_a_node_is_launched_drained_and_deleted(world, tier, flipped):
    world.linode.change_tier(tier)
    assume(world, **flipped)
    reserved = {"key": "node-role.kubernetes.io/batch", "effect": "NoSchedule"}
    pool = node_pool(labels={"node-role.kubernetes.io/batch": "yes"}, template={"taints": [reserved]})
    await world.start(pool, manifests.pod("job", tolerations=[{"key": reserved["key"], "operator": "Exists"}]))

    await world.until_running(1, "job")
    [claim] = await world.until_initialized()
    [node] = await world.nodes()
    assert [taint["key"] for taint in node["spec"]["taints"]] == [reserved["key"]]
    assert node["metadata"]["labels"][reserved["key"]] == "yes"
    await world.kube.delete("NodeClaim", name_of(claim))
    await world.until_nothing_is_left()
    assert [("update_strategy" in call.body, call.status) for call in world.creates] == [(tier == "enterprise", 200)]
    assert world.linode.calls("get_instance")[-1].status == 404
    assert not world.logged("catalogue not refreshed")


async def test_on_enterprise_a_node_serves_and_goes_before_its_pool_ever_shows_it(world):
    world.linode.change_tier("enterprise")
    world.linode.membership_seconds = 3600
    version = world.linode.cluster.k8s_version
    await world.start(manifests.node_class(lkeK8sVersion=version), node_pool(), deployment())

    await world.until_running(1)
    await world.until_initialized()
    await world.after_sweeps(1)
    [create] = world.creates
    assert (create.body["k8s_version"], create.body["update_strategy"]) == (version, "on_recycle")
    assert not await world.events("UndeclaredTaint")

    await world.kube.delete("NodePool", "default")
    await world.until_nothing_is_left()
    assert len(world.logged("evicted pod")) == 1


@pytest.mark.parametrize("keeps_id", [False, slow(True)])
async def test_a_node_that_lke_recycles_is_rebound_to_its_claim(world, keeps_id):
    world.linode.change_tier("enterprise")
    assume(world, recycle_keeps_node_id=keeps_id)
    await world.start(
        node_pool(labels={"kubernetes.io/team": "shop"}), deployment(nodeSelector={"kubernetes.io/team": "shop"})
    )
    [before] = await world.until_initialized()
    await world.until_running(1)

    [pool] = world.pools
    world.linode.recycle_node(pool, pool.nodes[0])
    world.machines.killed_pods.clear()
    await world.until_event("NodeRecycled")
    await world.until_condition("NodeClaim", name_of(before), "Ready")
    await world.until_running(1)
    [after], [node] = await world.claims(), await world.nodes()
    assert after["status"]["providerID"] == node["spec"]["providerID"] == f"linode://{pool.nodes[0].instance_id}"
    assert (after["metadata"]["uid"], len(world.creates)) == (before["metadata"]["uid"], 1)


@pytest.mark.parametrize("reply", ["403", slow("400"), slow("empty pool"), slow("listed")])
async def test_a_sold_out_plan_gives_way_to_the_next_cheapest_and_is_tried_once(world, reply):
    if reply == "listed":
        world.linode.listed_unavailable.add("g6-standard-2")
    else:
        assume(world, sold_out_reply=reply)
        world.linode.sold_out.add("g6-standard-2")
    await world.start(node_pool(plans=TWO_PLANS), deployment(), waits={"launch_deadline": "6s"})

    await world.until_running(1)
    await world.until_initialized()
    assert [call.body["type"] for call in world.creates] == TWO_PLANS[reply == "listed" :]
    assert world.plans == ["g6-standard-4"]


@pytest.mark.slow
async def test_an_account_that_drops_every_tag_stops_buying_and_keeps_no_machine(world):
    assume(world, drops_tags="always")
    fixed = set(world.linode.pools)
    plans = [*TWO_PLANS, "g6-standard-6", "g6-standard-8"]
    await world.start(node_pool(plans=plans), deployment(), waits={"launch_deadline": "2s"})

    await world.until_event("LaunchFailed", "without the tag")
    await world.until_condition("NodePool", "default", conditions.LAUNCHES_HEALTHY, "False")
    assert (len(world.creates), set(world.linode.pools)) == (3, fixed)


@pytest.mark.slow
async def test_a_node_on_an_account_with_only_linode_interfaces_serves_with_the_volume_limit_of_its_disks(world):
    world.linode.interface_generations = ["linode"]
    its_class = manifests.node_class(swapSize=256, dataDisks={"sdc": {"size": "1Gi"}})
    await world.start(its_class, node_pool(plans=TWO_PLANS), deployment(), KARPENTER_MODE="instance")

    await world.until_running(1)
    [claim] = await world.until_initialized()
    [driver] = (await world.kube.get("CSINode", claim["status"]["nodeName"]))["spec"]["drivers"]
    assert (driver["allocatable"]["count"], len(world.linode.plain_instances)) == (5, 1)


async def test_the_sweep_keeps_a_claims_annotation_in_step_with_its_lock(world):
    await world.start(node_claim("lone"))
    await world.until_initialized()

    async def is_noted():
        [claim] = await world.claims()
        return claim["metadata"]["annotations"].get("tenon/delete-lock") == next(iter(locks), None)

    for locks in (["cannot_delete"], []):
        world.pools[0].locks = locks
        await world.until(is_noted)


async def test_the_dry_run_asks_linode_for_the_version_and_the_tokens_scopes(world):
    world.linode.change_tier("enterprise")
    await world.start(
        manifests.node_class(lkeK8sVersion="v1.35.0+lke1"), node_pool(), deployment(), waits={"dry_run_period": "1s"}
    )

    async def until_validation(status, reason=None):
        await world.until_condition(names.NODE_CLASS_KIND, "default", "ValidationSucceeded", status, reason)

    await until_validation("False", "LKEK8sVersionControlPlaneMismatch")
    await world.until_event("LKEK8sVersionControlPlaneMismatch", "upgrade that first")
    world.linode.scopes = "lke:read_only linodes:read_write"
    world.linode.cluster = replace(world.linode.cluster, k8s_version="v1.35.0+lke1")
    await until_validation("False", "AuthorizationFailed")
    assert not world.creates

    world.linode.scopes = "lke:read_write linodes:read_write"
    await world.until_running(1)


async def test_without_the_dry_run_linode_is_not_asked(world):
    world.linode.change_tier("enterprise")
    await world.start(manifests.node_class(lkeK8sVersion="v1.35.0+lke1"), node_claim("lone"), DISABLE_DRY_RUN="true")

    await world.until_condition(names.NODE_CLASS_KIND, "default", "Ready")
    await world.until_event("LaunchFailed", "k8s_version")
    assert not world.linode.calls("get_cluster")
