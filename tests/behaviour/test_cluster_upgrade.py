"""`tenon/upgrade: auto` through an upgrade of the cluster, one that gives no newer nodes, and LKE's own recycle."""

import asyncio
import json
from dataclasses import replace

import pytest

from domain.apis import names
from tests.sandbox.conftest import Api
from tests.support.manifests import deployment, node_pool, pdb
from tests.support.world import annotations_of, is_true, name_of


def upgrading(nodes="100%"):
    pool = node_pool(disruption={"budgets": [{"nodes": nodes}]})
    pool["metadata"]["annotations"] = {names.UPGRADE: "auto"}
    return pool


async def upgrade(world):
    """Upgrades the cluster to the next minor version, and returns that."""
    api, minor = Api(world.linode), int(world.linode.cluster.release.split(".")[1])
    await api.put(api.cluster, {"k8s_version": f"1.{minor + 1}"})
    return f"1.{minor + 1}"


async def until_upgraded(world, version, pods):
    """Waits until every claim serves on the version, with one Node and one machine, and returns the claims."""

    async def check():
        claims, nodes = await world.claims(), await world.nodes()
        assert all(is_true(each, "Ready") and names.DECISION not in annotations_of(each) for each in claims)
        assert {each["status"]["nodeInfo"]["kubeletVersion"] for each in nodes} == {f"v{version}.0"}
        machines = [each for each in world.linode.instances.values() if each.label != world.sandbox.system_node]
        ids = sorted(f"linode://{each.id}" for each in machines)
        assert sorted(each["status"]["providerID"] for each in claims) == ids
        assert sorted(each["spec"].get("providerID", "") for each in nodes) == ids
        assert len(await world.running()) == pods
        return claims

    return await world.until(check, f"every node to be on {version}")


async def answer(world, *command):
    return json.loads((await world.tenon(*command, "-o", "json"))[1])


@pytest.mark.parametrize(
    ("tier", "mode"),
    [
        ("standard", "lke"),
        pytest.param("enterprise", "lke", marks=pytest.mark.slow),
        pytest.param("standard", "instance", marks=pytest.mark.slow),
    ],
)
async def test_skew_is_reported_until_the_annotation_has_the_node_replaced(world, tier, mode):
    world.linode.change_tier(tier)
    await world.start(node_pool(), deployment(), KARPENTER_MODE=mode)
    [old] = await world.until_initialized()
    await world.until_running(1)

    version = await upgrade(world)

    async def skew_is_reported():
        return any("tenon/upgrade=auto" in note for note in (await answer(world, "status"))["notes"])

    await world.until(skew_is_reported)
    await world.after_searches(2)
    assert not world.logged("decided to disrupt")

    await world.annotate("NodePool", "default", {names.UPGRADE: "auto"})
    [new] = await until_upgraded(world, version, pods=1)
    assert name_of(new) != name_of(old)
    assert len(world.logged("decided to disrupt")) == 1


@pytest.mark.slow
async def test_a_cluster_that_is_not_lkes_has_the_version_of_its_api_server(world):
    await world.start(upgrading(), deployment(), KARPENTER_MODE="instance", CLUSTER_NAME="self-managed")
    [old] = await world.until_initialized()
    await world.until_running(1)

    outdated = {"status": {"nodeInfo": {"kubeletVersion": "v1.30.0"}}}
    await world.kube.patch("Node", old["status"]["nodeName"], outdated, subresource="status")
    await world.until_gone("NodeClaim", name_of(old))

    told = (await answer(world, "status"))["nodePools"][0]["upgrade"]
    assert (told["state"], f"v{told['clusterVersion']}") == ("Current", world.sandbox.kubernetes_version)


@pytest.mark.slow
async def test_one_replacement_that_is_no_newer_stops_the_rollout_until_the_pool_is_resumed(world):
    world.linode.assume = replace(world.linode.assume, upgrades_new_nodes=False)
    worker = await world.start(upgrading(), deployment(replicas=3, cpu="1200m"))
    await world.until_running(3)
    old = set(map(name_of, await world.until_initialized(3)))

    version = await upgrade(world)
    await world.until_condition("NodePool", "default", "DisruptionHealthy", "False", "UpgradeStopped")
    assert set(map(name_of, await world.until_initialized(3))) == old
    worker.kill()
    await world.sandbox.temporal.wipe()
    await world.start_worker()
    await world.until_status("scheduling", paused=False)
    await world.after_searches()

    assert (len(world.creates), world.logged("evicted pod")) == (4, [])
    assert (await answer(world, "status"))["nodePools"][0]["upgrade"]["state"] == "Stopped"
    assert "no newer" in (await answer(world, "why", f"nodeclaim/{min(old)}"))["why"][0]

    world.linode.assume = replace(world.linode.assume, upgrades_new_nodes=True)
    await world.tenon("resume", "--node-pool", "default")
    assert len(await until_upgraded(world, version, pods=3)) == 3
    await world.until_condition("NodePool", "default", "DisruptionHealthy")


async def follow_ready_pods(world, counts):
    ready = set()
    async for change, pod in world.kube.watch("Pod", "default", labels="app=web"):
        serves = change != "DELETED" and is_true(pod, "Ready") and "deletionTimestamp" not in pod["metadata"]
        if serves:
            ready.add(name_of(pod))
        elif name_of(pod) in ready:
            ready.remove(name_of(pod))
            counts.append(len(ready))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tier", "nodes", "after"),
    [("standard", "1", "purchase"), ("standard", "100%", "eviction"), ("enterprise", "2", "purchase")],
)
async def test_lke_recycles_the_whole_cluster_during_the_rollout(world, tier, nodes, after):
    world.linode.change_tier(tier)
    await world.start(upgrading(nodes), deployment(replicas=4, cpu="1200m"), pdb(minAvailable=3))
    await world.until_running(4)
    await world.until_initialized(4)
    ready_counts, api = [], Api(world.linode)
    following = asyncio.create_task(follow_ready_pods(world, ready_counts))

    try:
        version = await upgrade(world)
        await world.until(lambda: world.creates[4:] if after == "purchase" else ready_counts, f"the first {after}")
        await api.post(f"{api.cluster}/recycle")
        await world.until(lambda: not world.linode.awaiting_recycle, "LKE's recycle to end")
        claims = await until_upgraded(world, version, pods=4)
    finally:
        following.cancel()

    assert [pool.count for pool in world.pools] == [1] * len(claims)
    assert min(ready_counts) == 3
    await world.until_condition("NodePool", "default", "DisruptionHealthy")
