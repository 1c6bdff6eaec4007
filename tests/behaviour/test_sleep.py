"""A pool that sleeps gives up its nodes, and has them back when its sleep ends."""

import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from domain.apis import names
from tests.support.manifests import deployment, node_pool, pdb
from tests.support.world import annotations_of, condition, name_of, taint_keys

AWAKE = {names.SLEEP_SCHEDULE: None, names.SLEEP_DURATION: None}


def sleep_until(end):
    """A sleep that began an hour ago on the clocks of Kathmandu, which no whole number of hours separates from UTC."""
    start = (datetime.now(ZoneInfo("Asia/Kathmandu")) - timedelta(hours=1)).replace(second=0, microsecond=0)
    return {
        names.TIME_ZONE: "Asia/Kathmandu",
        names.SLEEP_SCHEDULE: f"{start.minute} {start.hour} * * *",
        names.SLEEP_DURATION: f"{int((end - start).total_seconds())}s",
    }


def in_seconds(seconds):
    return datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=seconds)


async def answer(world, *command):
    return json.loads((await world.tenon(*command, "-o", "json"))[1])


async def test_a_pool_sleeps_in_its_time_zone_and_no_other_pool_buys_for_its_pods(world):
    await world.start(node_pool("dev", weight=10), node_pool("spare"), deployment())
    await world.until_running(1)

    await world.annotate("NodePool", "dev", sleep_until(in_seconds(3600)))

    await world.until_event("FailedScheduling", "NodePool dev is asleep until")
    await world.until_nothing_is_left()
    assert len(world.creates) == 1


@pytest.mark.slow
async def test_its_pods_wait_across_a_restart_and_their_node_is_ready_when_the_sleep_ends(world):
    dev = node_pool("dev", disruption={"consolidateAfter": "0s"})
    worker = await world.start(dev, deployment(cpu="1"))
    await world.until_running(1)
    await world.annotate("NodePool", "dev", sleep_until(in_seconds(3600)))
    await world.until_nothing_is_left()

    worker.kill()
    await world.apply(node_pool("spare", weight=10), deployment("other", cpu="1500m"))
    await world.start_worker()
    await world.until_running(1, "other")
    [pod] = await world.pods()
    assert "NodePool dev is asleep until" in (await answer(world, "why", f"pod/{name_of(pod)}"))["why"][0]
    assert "dev (asleep)" in (await world.tenon("status"))[1]
    assert len(world.creates) == 2

    state = await world.kube.list("ConfigMap", fields="metadata.name=tenon-state")
    end = in_seconds(2 * json.loads(state[0]["data"]["sleep"])["dev"]["launchSeconds"] + 20)
    await world.annotate("NodePool", "dev", sleep_until(end))
    await world.until_running(1)

    [claim] = await world.kube.list("NodeClaim", labels=f"{names.NODE_POOL}=dev")
    assert datetime.fromisoformat(condition(claim, "Ready")["lastTransitionTime"]) < end
    await world.after_searches(2)
    assert (len(world.creates), len(world.pools)) == (3, 2)


@pytest.mark.slow
async def test_a_pause_and_a_pdb_keep_a_node_awake_and_its_drain_is_called_off_with_the_sleep(world):
    dev = node_pool("dev", template={"terminationGracePeriod": "1s"})
    await world.start(dev, deployment(replicas=2, cpu="700m"), pdb(minAvailable=1))
    await world.until_running(2)
    [claim] = await world.until_initialized()

    await world.annotate("NodePool", "dev", {names.PAUSED: "demo", **sleep_until(in_seconds(3600))})
    await world.until_event("DisruptionBlocked", "Kept awake")
    assert names.RETIRING not in annotations_of(await world.kube.get("NodeClaim", name_of(claim)))

    await world.annotate("NodePool", "dev", {names.PAUSED: None})
    await world.until_event("FailedDraining")
    [kept] = (await answer(world, "status"))["nodePools"][0]["sleep"]["keptAwake"]
    assert "PodDisruptionBudget default/web" in kept["why"]
    [survivor] = await world.until_running(1)

    await world.annotate("NodePool", "dev", AWAKE)
    assert name_of(survivor) in map(name_of, await world.until_running(2))
    [node] = await world.nodes()
    assert (taint_keys(node), len(world.creates)) == (set(), 1)


@pytest.mark.slow
async def test_a_claim_that_is_still_launching_goes_and_a_static_pool_gets_its_replicas_back(world):
    await world.start(node_pool("fixed", replicas=2), FEATURE_GATES="StaticCapacity=true")
    await world.until(world.claims, "a claim")

    await world.annotate("NodePool", "fixed", sleep_until(in_seconds(3600)))
    await world.until_event("DisruptionTerminating", "asleep")
    await world.until_nothing_is_left()

    await world.annotate("NodePool", "fixed", AWAKE)
    await world.until_initialized(2)
    assert condition(await world.kube.get("NodePool", "fixed"), "LaunchesHealthy")["status"] == "True"
