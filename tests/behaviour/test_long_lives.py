"""However long a workflow lives, no run's history and nothing that it carries over grows."""

import asyncio

import pytest

from tests.support import go_provider
from tests.support.manifests import deployment, node_claim, node_class, node_pool

# A run ends at its first chance after 1,500 events. Temporal warns at 10,240.
LONG_RUN, LONGEST_RUN = 1500, 2500
# One whose step never returns ends after this many.
STUCK_RUN = 2000
LARGEST_INPUT_BYTES = 8000
LONG_LIVED = ("nodeclaim/lone", "scheduling", "housekeeping")


async def ended_runs(world, workflow_id):
    query = f"WorkflowId = '{workflow_id}' AND ExecutionStatus = 'ContinuedAsNew'"
    return [each async for each in (await world.temporal()).list_workflows(query)]


async def lengthen(world, workflow_id, events=LONG_RUN):
    """Signals the workflow until it continues as new. It runs only when signalled, so signals stand for its months."""
    workflow = await world.workflow(workflow_id)
    first_run = (await workflow.describe()).run_id
    while (run := await workflow.describe()).run_id == first_run and run.history_length <= events:
        await asyncio.gather(*(workflow.signal("changed") for _ in range(50)))

    # One at a time from here, or the signals themselves would overrun the bound while a step finishes.
    async def continued():
        await workflow.signal("changed")
        return (await workflow.describe()).run_id != first_run

    await world.until(continued, f"{workflow_id} to continue as new")


async def test_histories_stay_bounded_and_keep_a_nodes_story_and_every_pause(world):
    await world.start(node_claim("lone"))
    await world.signal("scheduling", "pause-disruption", "freeze")
    await world.until_initialized()

    # More than a node's story holds.
    for day in range(33):
        await world.signal("nodeclaim/lone", "pause-disruption", f"day {day}")
        await world.until_status("nodeclaim/lone", saved=True)
    await asyncio.gather(*(lengthen(world, each) for each in LONG_LIVED))

    for workflow_id in LONG_LIVED:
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


@pytest.mark.slow
async def test_a_step_that_never_returns_leaves_the_history_bounded_and_the_pause_working(world):
    # While another Karpenter holds its Lease, no step but the saving of a pause may run.
    await world.apply(node_class(), node_pool(), go_provider.lease(), deployment())
    first = world.spawn_worker()
    await world.until_status("scheduling", lastRound="")

    await lengthen(world, "scheduling", STUCK_RUN)
    await world.signal("scheduling", "pause-disruption", "freeze")

    await world.until_status("scheduling", lastRound="", paused=True, saved=True)
    [run] = await world.until(lambda: ended_runs(world, "scheduling"))
    assert run.history_length < LONGEST_RUN
    await first.stop()
    await world.apply(go_provider.lease(holder=""))
    await world.start_worker()
    await world.until_running(1)
    await world.until_status("scheduling", paused=True)
