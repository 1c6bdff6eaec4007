"""Consolidation against the real scheduler: the saving is still there once the pods have landed."""

import asyncio

import pytest

from domain.apis import names
from sandbox.machines.pods import READY_SECONDS
from tests.support.manifests import deployment, node_pool, pdb
from tests.support.world import annotations_of, name_of, taint_keys

AT_ONCE = {"consolidateAfter": "0s"}
# Beside the sandbox's 250m of DaemonSets, two large pods fill a g6-standard-4, and so do three small ones.
LARGE, SMALL = {"cpu": "1850m"}, {"cpu": "1250m"}


async def until_settled(world, plans):
    async def check():
        assert world.plans == plans
        assert not any(names.DECISION in annotations_of(claim) for claim in await world.claims())
        return not any(taint_keys(node) for node in await world.nodes())

    await world.until(check, f"{plans}, with no mark of a decision")


async def stays_quiet(world):
    decided = len(world.logged("decided to disrupt"))
    await world.after_searches(4)
    assert len(world.logged("decided to disrupt")) == decided


async def start_on_one_large_node(world, **more):
    workloads = [deployment("large", 4, **LARGE, **more), deployment("small", 6, **SMALL, **more)]
    guards = [pdb("large", maxUnavailable=1), pdb("small", maxUnavailable=1)]
    worker = await world.start(node_pool(plans=["g6-standard-16"]), *workloads, *guards, waits={"batch_idle": "1s"})
    await world.until_running(4, "large")
    await world.until_running(6, "small")
    await world.apply(node_pool(plans=["g6-standard-4", "g6-standard-16"], disruption=AT_ONCE))
    return worker


@pytest.mark.slow
async def test_r8_a_replacement_that_is_smaller_than_predicted_leaves_one_old_node(world):
    world.machines.allocatable["g7-highmem-1"] = {"memory": "18Gi"}
    await world.start(node_pool(plans=["g6-standard-4"]), deployment(replicas=3, cpu="500m", memory="6349Mi"))
    await world.until_running(3)
    await world.until_initialized(3)

    await world.apply(node_pool(plans=["g6-standard-4", "g7-highmem-1"], disruption=AT_ONCE))

    await until_settled(world, ["g6-standard-4", "g7-highmem-1"])
    await world.until_running(3)
    await world.until_event("Unconsolidatable", "no cheaper place")
    await stays_quiet(world)
    assert len(world.creates) == 4
    assert len(world.logged("evicted pod")) == 2


async def test_r9_a_large_node_is_split_in_two_and_no_taint_stays(world):
    await world.start(node_pool(plans=["g6-standard-8"]), deployment(replicas=2, cpu="3", memory="2Gi"))
    await world.until_running(2)

    await world.apply(node_pool(plans=["g6-standard-4", "g6-standard-6", "g6-standard-8"], disruption=AT_ONCE))

    await until_settled(world, ["g6-standard-4"] * 2)
    await world.until_running(2)
    await world.until_event("ConsolidationCandidate", "saves $0.144/hour")
    await world.until_event("ConsolidationApproved", "replace g6-standard-8 with 2 x g6-standard-4")
    assert len(world.creates) == 3

    # As if a worker had died just before lifting it.
    leftover = {"spec": {"taints": [{"key": names.RESERVED_TAINT, "effect": "PreferNoSchedule"}]}}
    await world.kube.patch("Node", name_of((await world.nodes())[0]), leftover)
    await until_settled(world, ["g6-standard-4"] * 2)


async def test_a_tight_plan_lands_under_pdbs_and_then_nothing_moves(world):
    stranded = set()

    async def watch_from_outside():
        async for _, pod in world.kube.watch("Pod", "default"):
            if any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", ())):
                stranded.add(name_of(pod))

    await start_on_one_large_node(world)
    watch = asyncio.create_task(watch_from_outside())
    try:
        await until_settled(world, ["g6-standard-4"] * 4)
        await world.until_running(4, "large")
        await world.until_running(6, "small")
        await stays_quiet(world)
        assert not watch.done()
    finally:
        watch.cancel()
    assert not stranded
    assert len(world.creates) == 5
    assert len(world.logged("evicted pod")) == 10


@pytest.mark.slow
async def test_a_move_waits_out_a_pause_untainted_and_outlives_temporals_database(world):
    async def reserved():
        return [node for node in await world.nodes() if names.RESERVED_TAINT in taint_keys(node)]

    async def none_reserved():
        return not await reserved()

    worker = await start_on_one_large_node(world, annotations={READY_SECONDS: "1"})
    await world.until(reserved, "a reserved node")
    await world.annotate("NodePool", "default", {names.PAUSED: "audit"})
    await world.until(none_reserved, "the pause to lift the taints")
    evicted = len(world.logged("evicted pod"))

    worker.kill()
    await world.sandbox.temporal.wipe()
    await world.start_worker()
    await world.after_searches(2)
    assert len(world.logged("evicted pod")) == evicted < 10

    await world.annotate("NodePool", "default", {names.PAUSED: None})
    await until_settled(world, ["g6-standard-4"] * 4)
    assert len(world.creates) == 5
