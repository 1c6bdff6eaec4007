"""From a batch of pending pods to those pods on the nodes that were planned for them."""

import itertools

import pytest

from activities.contract import PODS_PENDING
from domain.apis import names
from sandbox.machines import Boot
from sandbox.machines.machine import LKE_TAINT
from tests.domain.scheduling.builders import away_from, near, spread
from tests.support import manifests
from tests.support.manifests import daemon_set, deployment, node_pool
from tests.support.world import condition, name_of, taint_keys

HELD_BY_LKE = Boot(boot_taint_seconds=None)


async def held_node(world):
    async def check():
        return next((node for node in await world.nodes() if names.OPENING_TAINT in taint_keys(node)), None)

    return name_of(await world.until(check, "a Node that Tenon holds"))


async def lift_boot_taint(world, name):
    async def only_two_taints():
        node = await world.kube.get("Node", name)
        return taint_keys(node) == {LKE_TAINT["key"], names.OPENING_TAINT} and node

    node = await world.until(only_two_taints)
    taints = [taint for taint in node["spec"]["taints"] if taint["key"] != LKE_TAINT["key"]]
    await world.kube.patch("Node", name, {"spec": {"taints": taints}})


async def test_a_pod_that_is_seen_pending_again_does_not_keep_the_batch_open(world):
    await world.start(node_pool(), waits={"batch_idle": "3s", "batch_max": "1h", "provisioning_period": "1h"})
    await world.until_condition("NodePool", "default", "Ready")
    await world.apply(manifests.pod("lone"))
    attempts = itertools.count()

    async def tried_again_until_bought():
        if refusal := condition(await world.kube.get("Pod", "lone", "default"), "PodScheduled"):
            status = {"conditions": [{**refusal, "message": f"attempt {next(attempts)}"}]}
            await world.kube.patch("Pod", "lone", {"status": status}, "default", "status", strategic=True)
        return await world.claims()

    world.machines.boot = Boot(join_seconds=None)
    await world.until(tried_again_until_bought)

    history = await (await world.workflow("scheduling")).fetch_history()
    signals = [event.workflow_execution_signaled_event_attributes.signal_name for event in history.events]
    assert signals.count(PODS_PENDING) == 1


async def test_hard_constraints_that_leave_pods_pending_buy_nothing_in_a_loop(world):
    agent, clashing = daemon_set(), deployment("clashing")
    for each in (agent, clashing):
        each["spec"]["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    # Were LKE to open a node before it has its zone label, a pod could land there against the plan.
    world.machines.boot = HELD_BY_LKE
    await world.start(node_pool(), agent)
    await world.apply(
        clashing,
        deployment("lonely", affinity=near("nobody")),
        deployment("no-racks", topologySpreadConstraints=[spread("no-racks", "example.com/rack", maxSkew=1)]),
        deployment("one-a-zone", 2, "1", affinity=away_from("one-a-zone", names.ZONE)),
        deployment("zones", 2, "1", topologySpreadConstraints=[spread("zones", names.ZONE, maxSkew=1, minDomains=2)]),
        deployment("flock", 2, "1", affinity=near("flock")),
    )

    async def all_registered():
        nodes = [node for node in await world.nodes() if names.REGISTERED in node["metadata"]["labels"]]
        return len(nodes) == 3 and nodes

    for node in await world.until(all_registered):
        await lift_boot_taint(world, name_of(node))
    for app in ("one-a-zone", "zones", "flock"):
        await world.until_running(1, app)
    await world.until_initialized(3)
    await world.after_rounds(3)
    assert len(world.creates) == 3


async def test_the_first_node_to_open_takes_its_daemon_set_and_its_own_pods_and_no_others(world):
    boots = iter([HELD_BY_LKE])
    world.machines.boot_for = lambda _: next(boots, Boot(join_seconds=None))
    await world.apply(daemon_set(cpu="500m"), deployment(replicas=9, cpu="400m"))
    await world.start(node_pool())
    name = await held_node(world)

    await lift_boot_taint(world, name)

    await world.until_running(1, "agent")
    pods = await world.until_running(3)
    node = await world.kube.get("Node", name)
    assert [pod["status"].get("nominatedNodeName") for pod in pods] == [name] * 3
    assert (taint_keys(node), node["spec"].get("unschedulable")) == (set(), None)


@pytest.mark.parametrize("nominate", [False, pytest.param(True, marks=pytest.mark.slow)])
async def test_a_held_node_opens_to_its_pod_with_or_without_a_nomination(world, nominate):
    world.machines.boot = HELD_BY_LKE
    await world.start(node_pool(), deployment(), NOMINATE_PODS=str(nominate))
    name = await held_node(world)

    await lift_boot_taint(world, name)

    [pod] = await world.until_running(1)
    await world.until_initialized()
    assert pod["status"].get("nominatedNodeName") == (name if nominate else None)
    assert len(world.creates) == 1


async def test_a_node_that_joins_while_temporal_is_down_is_held_only_for_a_while(world):
    world.machines.boot = Boot(join_seconds=None)
    await world.start(node_pool(), deployment(), waits={"opening_hold": "2s"})
    await world.until_condition("NodeClaim", name_of((await world.until(world.claims))[0]), "Launched")
    await world.sandbox.temporal.stop()

    world.machines.boot = HELD_BY_LKE
    [pool] = world.pools
    world.machines.power_on(world.linode.instances[pool.nodes[0].instance_id], pool)

    seen = []
    async for _, node in world.kube.watch("Node", fields=f"metadata.name!={world.sandbox.system_node}"):
        seen.append(names.OPENING_TAINT in taint_keys(node))
        if any(seen) and not seen[-1]:
            break
    assert names.REGISTERED not in node["metadata"]["labels"]
