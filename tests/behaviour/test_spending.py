"""Spending caps under two workers."""

import json

from domain.apis import names
from domain.apis.names import MAX_HOURLY_PRICE
from tests.support.manifests import deployment, node_pool


async def test_a_burst_from_two_workers_never_passes_a_cap(world):
    pools = node_pool("first", weight=10), node_pool("second"), node_pool("broken", weight=50)
    pools[0]["metadata"]["annotations"] = {MAX_HOURLY_PRICE: "0.08"}
    pools[2]["metadata"]["annotations"] = {MAX_HOURLY_PRICE: "$5"}
    other = world.spawn_worker(MAX_HOURLY_PRICE="0.11")
    await world.start(*pools, MAX_HOURLY_PRICE="0.11")
    await other.until_ready()

    for number in range(4):
        await world.apply(deployment(f"app{number}", 3, "1"))

    claims = await world.until_initialized(3)
    await world.until_event("FailedScheduling", "spending cap of $0.110/hour (MAX_HOURLY_PRICE)")
    await world.after_rounds(3)
    # Each g6-standard-2 is $0.036 an hour, and no fourth was asked for at any moment.
    assert len(world.creates) == len(world.logged("created NodeClaim")) == 3
    assert sorted(claim["metadata"]["labels"][names.NODE_POOL] for claim in claims) == ["first", "first", "second"]
    refusal = await world.until_condition("NodePool", "broken", "ValidationSucceeded", "False")
    assert MAX_HOURLY_PRICE in refusal["message"]
    status = json.loads((await world.tenon("status", "-o", "json"))[1])
    assert (status["totalHourlyPrice"], status["maxHourlyPrice"]) == (0.108, 0.11)
    assert [pool["maxHourlyPrice"] for pool in status["nodePools"]] == [None, 0.08, None]
