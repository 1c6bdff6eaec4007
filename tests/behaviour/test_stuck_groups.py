"""Pods that must share a node with running pods get room, on the sandbox."""

import pytest

from tests.domain.scheduling.builders import near
from tests.support.manifests import deployment, node_pool, pdb


@pytest.mark.slow
async def test_s6_two_groups_that_met_on_one_node_are_moved_once_their_budget_allows_it(world):
    groups = [deployment(app, count, cpu="1", affinity=near(app)) for app, count in (("red", 2), ("blue", 1))]
    await world.start(node_pool(plans=["g6-standard-4"]), *groups, pdb("red", maxUnavailable=2))
    await world.until_running(2, "red")
    await world.until_running(1, "blue")
    assert len(world.creates) == 1

    await world.scale("red", 3)
    await world.until_event("DisruptionBlocked", "must move together")
    await world.scale("blue", 3)
    await world.after_searches()
    assert (len(await world.running("red")), len(world.creates)) == (2, 1)

    await world.apply(pdb("red", maxUnavailable=3))
    for app in ("red", "blue"):
        await world.until_running(3, app)
    await world.until_initialized(2)
    assert len(world.creates) == 3
