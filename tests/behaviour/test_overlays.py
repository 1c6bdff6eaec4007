"""A NodeOverlay's price replaces a node, and its status says whether it applies."""

import json

import pytest

from domain.apis import names
from tests.support.manifests import deployment, example, node_pool, plans_in
from tests.support.world import annotations_of


def overlay(name, **spec):
    return {"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": name}, "spec": spec}


@pytest.mark.slow
async def test_a_price_change_replaces_a_node_while_conflicting_and_invalid_overlays_do_nothing(world):
    pool = node_pool(plans=["g6-standard-2", "g6-dedicated-2"], disruption={"consolidateAfter": "0s"})
    conflicting = overlay("a-loser", requirements=[plans_in("g6-standard-2")], price="9")
    invalid = overlay("invalid", weight=9, price="9", capacity={"example.com/fuse": -1})
    await world.start(pool, *example("overlays"), conflicting, invalid, deployment(), FEATURE_GATES="NodeOverlays=true")
    await world.until_running(1)
    await world.until_condition("NodeOverlay", "per-node-fee", "Ready")
    await world.until_condition("NodeOverlay", "a-loser", "ValidationSucceeded", "False", "Conflict")
    refusal = await world.until_condition("NodeOverlay", "invalid", "ValidationSucceeded", "False", "RuntimeValidation")
    assert "spec.capacity" in refusal["message"]
    await world.until_event("Conflict", "per-node-fee")
    await world.until_event("Unconsolidatable")
    assert world.plans == ["g6-standard-2"]

    await world.kube.patch("NodeOverlay", "a-loser", {"spec": {"weight": 1}})

    await world.until(lambda: world.plans == ["g6-dedicated-2"], "the dearer plan to replace the cheaper")
    [claim] = await world.until_initialized()
    await world.until_running(1)
    await world.until_condition("NodeOverlay", "a-loser", "Ready")
    assert {names.PRICE_OVERLAY_APPLIED, names.CAPACITY_OVERLAY_APPLIED} <= annotations_of(claim).keys()
    [node] = json.loads((await world.tenon("status", "-o", "json"))[1])["nodes"]
    assert (node["hourlyPrice"], node["overlayHourlyPrice"]) == (0.054, 0.074)
