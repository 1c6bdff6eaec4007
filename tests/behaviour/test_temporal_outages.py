"""Losing Temporal, or all that it knew, in the middle of a rollout costs no machine and no pod."""

import asyncio
import json

import aiohttp
import pytest

from domain.apis import names
from tests.behaviour.test_disruption import ONE_AT_A_TIME, drift, until_revisions
from tests.behaviour.test_pause import pod_ids, until_a_drain_is_held_by_the_pdb
from tests.support.manifests import deployment, node_pool, pdb
from tests.support.world import annotations_of, name_of

NEVER_READY = {"spec": {"template": {"metadata": {"annotations": {"sandbox.tenon/ready-seconds": "3600"}}}}}


async def roll_half_way(world):
    """Of two old nodes, one has its replacement and has lost one of its two pods. Deleting the PDB lets it go on."""
    web = {**deployment(replicas=4, cpu="700m"), "kind": "ReplicaSet"}
    worker = await world.start(node_pool(disruption=ONE_AT_A_TIME), web, pdb(minAvailable=3))
    await world.until_initialized(2)
    await world.until_running(4)
    await world.kube.patch("ReplicaSet", "web", NEVER_READY)
    await drift(world)
    draining = await until_a_drain_is_held_by_the_pdb(world)
    await world.until_running(3)
    return worker, draining


async def until_a_pause_is_stored(world):
    async def stored():
        return "pause-disruption" in (await (await world.workflow("scheduling")).fetch_history()).to_json()

    await world.until(stored)


def bought_and_deleted(world):
    return len(world.creates), len(world.linode.calls("delete_pool"))


async def test_a_wipe_in_a_paused_rollout_buys_and_deletes_nothing_and_the_pause_holds(world):
    _, draining = await roll_half_way(world)
    assert (await world.tenon("pause", "--reason", "release day"))[0] == 0
    await world.kube.delete("PodDisruptionBudget", "web", "default")
    pods, claims = await pod_ids(world), {name_of(claim) for claim in await world.claims()}
    assert bought_and_deleted(world) == (3, 0)

    await world.sandbox.temporal.wipe()

    await world.until_status(f"nodeclaim/{draining}", phase="Draining", waitingFor="release day")
    decision = annotations_of(await world.kube.get("NodeClaim", draining))[names.DECISION]
    await world.until_status(f"disruption/{json.loads(decision)['id']}", phase="Draining")
    await world.until_status("scheduling", paused=True)
    await asyncio.gather(world.after_searches(), world.after_sweeps(2), world.after_rounds())
    assert bought_and_deleted(world) == (3, 0)
    assert (await pod_ids(world), {name_of(claim) for claim in await world.claims()}) == (pods, claims)

    await world.signal("scheduling", "resume-disruption")
    await until_revisions(world, 2)
    assert bought_and_deleted(world) == (4, 2)


async def test_while_temporal_is_down_nothing_is_disrupted_the_worker_says_so_and_work_then_resumes(world):
    worker, _ = await roll_half_way(world)
    pods = await pod_ids(world)

    async def reports(status, gauge):
        async with aiohttp.request("GET", worker.metrics_url) as reply:
            lines = (await reply.text()).splitlines()
        values = [float(line.split()[-1]) for line in lines if line.startswith("tenon_temporal_up")]
        assert (await worker.probe("/readyz"), values) == (status, [gauge])
        return True

    await world.until(lambda: reports(200, 1))
    await world.sandbox.temporal.stop()
    await world.until(lambda: reports(503, 0))
    await world.kube.delete("PodDisruptionBudget", "web", "default")
    # No round runs that could be counted. A drain looks again each second.
    await asyncio.sleep(4)
    assert (await pod_ids(world), bought_and_deleted(world)) == (pods, (3, 0))

    await world.sandbox.temporal.start()
    await world.until(lambda: reports(200, 1))
    await until_revisions(world, 2)
    assert bought_and_deleted(world) == (4, 2)


@pytest.mark.slow
async def test_a_pause_that_no_worker_answers_for_holds_even_if_its_signal_is_lost(world):
    await (await world.start()).stop()
    code, output, _ = await world.tenon("pause", "-o", "json")
    assert (code, json.loads(output)["confirmed"]) == (0, False)

    await (await world.workflow("scheduling")).terminate()
    await world.start_worker()

    await world.until_status("scheduling", paused=True)


@pytest.mark.slow
async def test_the_pause_command_prints_nothing_but_json_across_an_outage(world):
    (await world.start()).kill()
    pausing = asyncio.create_task(world.tenon("pause", "--timeout", "300", "-o", "json"))
    await until_a_pause_is_stored(world)

    await world.sandbox.temporal.stop()
    # The command asks all the while. Once this call has given up, one of the command's has run out of retries too.
    for _ in range(2):
        assert await world.status("scheduling") == {}
    await world.sandbox.temporal.start()
    await world.start_worker()

    code, output, _ = await pausing
    assert (code, json.loads(output)["paused"]) == (0, True)
