"""`tenon/max-disruptions` spaces out a rollout, and a budget's schedule is read in its pool's time zone."""

import json
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from domain.apis import names
from tests.behaviour.test_disruption import drift, until_revisions
from tests.support.manifests import deployment, node_pool
from tests.support.world import name_of


@pytest.mark.slow
async def test_the_rate_holds_across_a_killed_worker_and_a_wiped_temporal(world):
    pool = node_pool(disruption={"budgets": [{"nodes": "100%"}]})
    pool["metadata"]["annotations"] = {names.MAX_DISRUPTIONS: "1/1h"}
    worker = await world.start(pool, deployment(replicas=2, cpu="1200m"))
    await world.until_running(2)
    old = {name_of(claim) for claim in await world.until_initialized(2)}

    async def old_claims_left():
        left = old.intersection(map(name_of, await world.claims()))
        return len(left) == 1 and left

    await drift(world)
    [kept] = await world.until(old_claims_left, "one of the two nodes to be replaced")
    worker.kill()
    await world.sandbox.temporal.wipe()
    await world.start_worker()
    await world.until_status("scheduling", paused=False)
    await world.after_searches()

    assert (len(world.logged("decided to disrupt")), len(world.creates)) == (1, 3)
    _, output, _ = await world.tenon("why", f"nodeclaim/{kept}", "-o", "json")
    assert "1/1h, which allows no more nodes until" in json.loads(output)["why"][0]

    await world.annotate("NodePool", "default", {names.MAX_DISRUPTIONS: "1/30s"})
    await until_revisions(world, 2)


@pytest.mark.slow
async def test_a_freeze_holds_by_the_pools_own_clock_and_an_unreadable_zone_holds_too(world):
    start = datetime.now(ZoneInfo("Asia/Tokyo")) - timedelta(minutes=30)
    freeze = {"nodes": "0", "schedule": f"{start.minute} {start.hour} * * *", "duration": "1h"}
    pool = node_pool(disruption={"budgets": [freeze]})
    pool["metadata"]["annotations"] = {names.TIME_ZONE: "Tokyo"}
    await world.start(pool, deployment())
    await world.until_running(1)
    await drift(world)

    problem = await world.until_condition("NodePool", "default", "DisruptionHealthy", "False", "InvalidAnnotation")
    assert "Europe/Berlin" in problem["message"]
    await world.after_searches(2)
    await world.annotate("NodePool", "default", {names.TIME_ZONE: "Asia/Tokyo"})
    await world.until_condition("NodePool", "default", "DisruptionHealthy")
    await world.after_searches(2)
    assert not world.logged("decided to disrupt")

    await world.annotate("NodePool", "default", {names.TIME_ZONE: None})
    await until_revisions(world, 1)
