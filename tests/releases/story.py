"""Takes a real worker through every phase of every workflow, and makes it store everything that it can."""

import asyncio
import json

from domain.apis import names
from sandbox.machines import Boot
from sandbox.tasks import together
from tests.behaviour.test_disruption import WHEN_EMPTY, drift, until_unmarked
from tests.behaviour.test_migration import fixed_pool
from tests.behaviour.test_pause import until_a_drain_is_held_by_the_pdb
from tests.behaviour.test_sleep import in_seconds, sleep_until
from tests.behaviour.test_temporal_outages import NEVER_READY
from tests.support import manifests
from tests.support.manifests import CLASS_REF, deployment, node_claim, node_class, node_pool, pdb
from tests.support.policies import REFUSAL, refusing
from tests.support.world import annotations_of, name_of

_TAINT = {"key": "example.com/team", "value": "web", "effect": "NoSchedule"}


async def play(world, **settings):
    """Returns a serving claim of each mode, with the objects and the tags that belong to it."""
    worker = await world.start(LINODE_CLIENT_TIMEOUT="2", FEATURE_GATES="MachineTaintPropagation=true", **settings)
    await world.apply(node_class(tags=["team=web"]))
    await _refuse_a_write(world)
    await _launch_badly(world)
    await _pause_a_drain(world)
    serving = await _roll_and_empty(world)
    await _migrate_and_cancel(world)
    await _limit_lock_and_sleep(world)
    for workflow_id in ("scheduling", "housekeeping"):
        await _lengthen(world, workflow_id)
    await worker.stop()
    await world.start_worker(KARPENTER_MODE="instance", **settings)
    return {"serving": serving, "plain": await _launch_a_plain_linode(world)}


async def _launch_a_plain_linode(world):
    disks = {"dataDisks": {"sdc": {"size": "1Gi", "label": "data"}}}
    await world.apply(node_class("plain", **disks), node_claim("plain", nodeClassRef={**CLASS_REF, "name": "plain"}))
    [claim] = await world.until_initialized()
    instance = world.linode.instances[int(claim["status"]["providerID"].removeprefix("linode://"))]
    cluster = await world.kube.get("Namespace", "kube-system")
    return {"claim": claim, "instanceTags": instance.tags, "clusterUid": cluster["metadata"]["uid"]}


async def _launch_badly(world):
    world.linode.sold_out.add("g6-standard-6")
    await world.apply(node_claim("sold-out", plans=["g6-standard-6"]))
    await world.until_gone("NodeClaim", "sold-out")
    late = world.linode.hold_request("create_pool")
    await world.apply(node_claim("lone", terminationGracePeriod="1h"))
    await world.until_initialized()
    late.release()
    await world.until_event("DuplicateMachineRemoved")


async def _refuse_a_write(world):
    async def is_stored():
        state = await world.kube.get("ConfigMap", "tenon-state", "kube-system")
        return state and REFUSAL in state["data"].get("failures", "")

    async with refusing(world.kube, "nodeclaims", "UPDATE", "request.name == 'refused'"):
        await world.apply(node_claim("refused"))
        await world.until(is_stored)
        await world.kube.delete("NodeClaim", "refused")
    await world.until_gone("NodeClaim", "refused")


async def _pause_a_drain(world):
    await world.apply(manifests.pod("job", annotations={names.DO_NOT_DISRUPT: "true"}))
    await world.until_running(1, "job")
    await world.annotate("NodeClaim", "lone", {names.RETIRING: "Drifted"})
    await world.until_event("TerminationGracePeriodExpiring")
    await world.signal("nodeclaim/lone", "pause-disruption", {"reason": "debugging", "for": "1h"})
    await world.until_status("nodeclaim/lone", waitingFor="a pause to end")
    await _lengthen(world, "nodeclaim/lone")
    await world.signal("nodeclaim/lone", "resume-disruption")
    await world.kube.delete("Pod", "job", "default")
    await world.until_nothing_is_left()


async def _roll_and_empty(world):
    web = {**deployment(replicas=2, cpu="700m", tolerations=[_TAINT]), "kind": "ReplicaSet"}
    await world.apply(node_pool(template={"taints": [_TAINT]}, disruption=WHEN_EMPTY), web, pdb(minAvailable=1))
    await world.until_running(2)
    # So that the PDB holds the move after its first pod.
    await world.kube.patch("ReplicaSet", "web", NEVER_READY)
    await world.until_initialized()
    usual_boot, world.machines.boot = world.machines.boot, Boot(join_seconds=None)
    await drift(world)
    await world.until(lambda: len(world.pools) == 2)
    await world.signal("scheduling", "pause-disruption", {"reason": "audit", "for": "1h", "nodePool": "default"})
    await until_unmarked(world)
    world.machines.boot = usual_boot
    await world.signal("scheduling", "resume-disruption", {"nodePool": "default"})

    old = await world.kube.get("NodeClaim", await until_a_drain_is_held_by_the_pdb(world))
    await _lengthen(world, f"disruption/{json.loads(annotations_of(old)[names.DECISION])['id']}")
    await world.kube.delete("PodDisruptionBudget", "web", "default")
    await world.until_gone("NodeClaim", name_of(old))
    await until_unmarked(world)
    serving = await world.until(lambda: _serving(world))
    await world.kube.delete("ReplicaSet", "web")
    await world.until_nothing_is_left()
    return serving


async def _limit_lock_and_sleep(world):
    await world.apply(node_pool("dev", weight=10), deployment("dev"))
    [claim], _ = await world.until_initialized(), await world.until_running(1, "dev")
    await world.annotate("NodePool", "dev", {names.PAUSED: "audit", names.MAX_DISRUPTIONS: "1/1h"})
    await world.until(lambda: any("audit" in each["what"] and "dev" in each["object"] for each in _pauses(world)))
    world.pools[0].locks = ["cannot_delete"]
    await world.until(lambda: _has(world, name_of(claim), names.DELETE_LOCK))
    world.pools[0].locks = []
    await world.annotate("NodePool", "dev", {names.PAUSED: None})
    await drift(world, "dev")
    await world.until_gone("NodeClaim", name_of(claim))
    await until_unmarked(world)
    await world.annotate("NodePool", "dev", sleep_until(in_seconds(3600)))
    await world.until_nothing_is_left()
    await world.kube.delete("Deployment", "dev", "default")
    await world.kube.delete("NodePool", "dev")


def _pauses(world):
    return world.logged("disruption paused")


async def _has(world, claim_name, annotation):
    return annotation in annotations_of(await world.kube.get("NodeClaim", claim_name))


async def _migrate_and_cancel(world):
    pool = await fixed_pool(world, 1)
    await world.apply(deployment("fixed", tolerations=[_TAINT]))
    await world.until_running(1, "fixed")
    usual_boot, world.machines.boot = world.machines.boot, Boot(join_seconds=None)
    await world.tenon("migrate", "--lke-pool", str(pool.id))
    await world.until_status(f"migration/{pool.id}", note="to be ready")
    await _lengthen(world, f"migration/{pool.id}")
    await world.tenon("migrate", "--lke-pool", str(pool.id), "--cancel", "--wait")
    world.machines.boot = usual_boot
    await world.kube.delete("Deployment", "fixed", "default")
    await together(*(world.kube.delete("NodeClaim", name_of(each)) for each in await world.claims()))
    world.linode.remove_pool(pool.id)
    await world.until_nothing_is_left()


async def _serving(world):
    [claim], [pool] = await world.until_initialized(), world.pools
    return names.TAGGED in annotations_of(claim) and {
        "claim": claim,
        "pool": await world.kube.get("NodePool", "default"),
        "class": await world.kube.get(names.NODE_CLASS_KIND, "default"),
        "poolTags": pool.tags,
        "instanceTags": world.linode.instances[pool.nodes[0].instance_id].tags,
    }


async def _lengthen(world, workflow_id):
    """Until it continues as new."""
    workflow = await world.workflow(workflow_id)
    first_run = (await workflow.describe()).run_id
    while (await workflow.describe()).run_id == first_run:
        await asyncio.gather(*(workflow.signal("changed") for _ in range(50)))
