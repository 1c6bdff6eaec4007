"""Pause and resume, in the very requests that tctl 1.18 sends. The program itself is not packaged any more."""

from temporalio.api.common.v1 import Payload, Payloads, WorkflowExecution
from temporalio.api.workflowservice.v1 import SignalWorkflowExecutionRequest

from tests.support.manifests import node_claim, node_pool


def json_input(data):
    return Payloads(payloads=[Payload(metadata={"encoding": b"json/plain"}, data=data)])


NULL = Payloads(payloads=[Payload(metadata={"encoding": b"binary/null"})])
FOR_A_POOL = json_input(b'{"nodePool":"default","reason":"audit"}')
# The workflow, the input, and the reason and pool of the pause that results.
REQUESTS = [
    ("scheduling", None, "", ""),
    ("scheduling", NULL, "", ""),
    ("scheduling", json_input(b'"release day"'), "release day", ""),
    # Go's encoder escapes these characters.
    ("scheduling", json_input(b'"R\\u0026D"'), "R&D", ""),
    ("scheduling", FOR_A_POOL, "audit", "default"),
    ("nodeclaim/lone", None, "", ""),
]


async def tctl_signal(world, workflow_id, name, payloads):
    """Unlike an SDK, tctl sends no request ID and no header, and without --input no list of payloads."""
    request = SignalWorkflowExecutionRequest(
        namespace=world.sandbox.temporal.namespace,
        workflow_execution=WorkflowExecution(workflow_id=workflow_id),
        signal_name=name,
        input=payloads,
        identity="tctl@laptop",
    )
    await (await world.temporal()).workflow_service.signal_workflow_execution(request)


async def test_tctls_requests_pause_and_resume(world):
    await world.start(node_pool(), node_claim("lone"))
    await world.until_initialized()

    for workflow_id, payloads, reason, pool in REQUESTS:
        await tctl_signal(world, workflow_id, "pause-disruption", payloads)
        status = await world.until_status(workflow_id, saved=True, paused=not pool, notUnderstood=[])
        assert [(each.get("reason", ""), each.get("nodePool", "")) for each in status["pauses"]] == [(reason, pool)]

        await tctl_signal(world, workflow_id, "resume-disruption", payloads)
        await world.until_status(workflow_id, saved=True, paused=False, pauses=[], notUnderstood=[])
