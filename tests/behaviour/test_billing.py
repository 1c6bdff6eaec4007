"""Nodes that are kept for their paid hour, beside a plain NodePool that keeps none."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from domain.apis import names
from domain.apis.names import BILLING
from tests.support.manifests import deployment, example, node_pool
from tests.support.world import annotations_of, name_of

PROMPTLY = {"consolidateAfter": "0s"}


@pytest.mark.slow
async def test_an_hourly_node_is_reused_and_goes_as_its_hour_ends_while_a_plain_one_goes_at_once(world):
    hourly = node_pool("hourly", disruption=PROMPTLY)
    hourly["metadata"]["annotations"] = {BILLING: "hourly"}
    apps = [deployment(name, nodeSelector={names.NODE_POOL: name}) for name in ("hourly", "plain")]
    # Without its gate a buffer keeps nothing either.
    [buffer] = example("headroom")
    buffer["spec"]["scalableRef"]["name"] = "plain"
    await world.start(hourly, node_pool("plain", disruption=PROMPTLY), buffer, *apps)
    for app in ("hourly", "plain"):
        await world.until_running(1, app)
    await world.until_initialized(2)

    for app in ("hourly", "plain"):
        await world.scale(app, 0)

    [kept] = await world.until_initialized(1)
    await world.after_searches()
    assert kept["metadata"]["labels"][names.NODE_POOL] == "hourly"
    assert "stays usable until 3m before" in (await world.tenon("why", f"nodeclaim/{name_of(kept)}"))[1]
    assert json.loads((await world.tenon("status", "-o", "json"))[1])["nodes"][0]["paidUntil"]
    await world.scale("hourly", 1)
    await world.until_running(1, "hourly")
    assert len(world.creates) == 2

    record = json.loads(annotations_of(kept)[names.LAUNCH])
    record["sentAt"] = (datetime.now(UTC) - timedelta(minutes=57)).isoformat()
    await world.annotate("NodeClaim", name_of(kept), {names.LAUNCH: json.dumps(record)})
    await world.scale("hourly", 0)
    await world.until_nothing_is_left()
