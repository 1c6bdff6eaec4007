"""However long a workflow lives, no run's history and nothing that it carries over grows."""

import asyncio
import itertools

import pytest

from tests.support.manifests import node_claim

# A run ends at its first chance after 1,500 events. Temporal warns at 10,240.
LONGEST_RUN = 2500
LARGEST_INPUT_BYTES = 8000
HURRIED = dict.fromkeys(("provisioning_period", "disruption_period", "status_period"), "200ms")


async def ended_runs(world, workflow_id):
    query = f"WorkflowId = '{workflow_id}' AND ExecutionStatus = 'ContinuedAsNew'"
    return [each async for each in (await world.temporal()).list_workflows(query)]


@pytest.mark.slow
async def test_histories_stay_bounded_and_keep_a_nodes_story_and_every_pause(world):
    await world.start(node_claim("lone"), waits=HURRIED)
    await world.signal("scheduling", "pause-disruption", "freeze")
    await world.until_initialized()

    # A serving node runs only when it is signalled, so signals stand for its months. The others run by themselves.
    for day in itertools.count():
        await world.signal("nodeclaim/lone", "pause-disruption", f"day {day}")
        await asyncio.gather(*(world.signal("nodeclaim/lone", "changed") for _ in range(30)))
        await world.until_status("nodeclaim/lone", saved=True)
        if day > 32 and await ended_runs(world, "nodeclaim/lone"):
            break

    for workflow_id in ("nodeclaim/lone", "scheduling", "housekeeping"):
        runs = await world.until(lambda each=workflow_id: ended_runs(world, each), f"{workflow_id} to continue as new")
        assert max(run.history_length for run in runs) < LONGEST_RUN
        first_event = (await (await world.workflow(workflow_id)).fetch_history()).events[0]
        assert first_event.workflow_execution_started_event_attributes.input.ByteSize() < LARGEST_INPUT_BYTES
    status = await world.until_status("nodeclaim/lone", phase="Serving", paused=True)
    assert {pause["reason"] for pause in status["pauses"]} == {"freeze", f"day {day}"}
    story = [line["text"] for line in status["story"]]
    assert (len(story), "Bought LKE pool" in "".join(story[:8]), f"day {day}" in story[-1]) == (32, True, True)
    await world.until_status("scheduling", paused=True)
    await world.kube.delete("NodeClaim", "lone")
    await world.until_nothing_is_left()
