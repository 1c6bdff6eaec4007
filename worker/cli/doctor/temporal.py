"""Checks Temporal's namespace, Tenon's two standing workflows, and that a worker runs them."""

from datetime import timedelta

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionDescription
from temporalio.service import RPCStatusCode

from activities.clients.temporal import RPC_TIMEOUT, is_searchable, running, served_cluster
from activities.contract import HOUSEKEEPING, LIST_ATTRIBUTES, SCHEDULING, SEARCH_ATTRIBUTES
from domain.apis.duration import format_duration
from worker.cli.doctor.findings import Finding, failed, unless_any, warning
from worker.cli.session import Session

_SHORTEST_USEFUL_RETENTION = timedelta(days=1)
_START_A_WORKER = "start a worker. If one runs, its log and /readyz say what it waits for"


async def check_temporal(session: Session, client: Client, cluster_name: str) -> list[Finding]:
    queue, namespace = session.settings.temporal_task_queue, client.namespace
    findings = []
    for name in (SCHEDULING, HOUSEKEEPING):
        described = await running(client, name)
        if described is None:
            findings.append(failed(f"the workflow {name} is not running", _START_A_WORKER))
        elif misuse := await _misuse(described, queue, cluster_name):
            return [misuse]
    if not findings and not (await _is_polled(client, queue) and await session.workflow_status(SCHEDULING)):
        findings.append(failed(f"no worker answers on the task queue {queue}", _START_A_WORKER))
    if not findings and not await is_searchable(client, [RPCStatusCode.INVALID_ARGUMENT]):
        keys = ", ".join(key.name for key in SEARCH_ATTRIBUTES)
        findings.append(warning("nodes cannot be searched in the Temporal UI", f"register {keys} as Keyword"))
    if not findings and not await is_searchable(client, [RPCStatusCode.INVALID_ARGUMENT], LIST_ATTRIBUTES):
        keys = ", ".join(key.name for key in LIST_ATTRIBUTES)
        findings.append(warning("a decision can be found only by its first node", f"register {keys} as KeywordList"))
    reply = await client.workflow_service.describe_namespace(
        DescribeNamespaceRequest(namespace=namespace), timeout=RPC_TIMEOUT
    )
    kept = reply.config.workflow_execution_retention_ttl.ToTimedelta()
    if kept < _SHORTEST_USEFUL_RETENTION:
        fix = f"temporal operator namespace update --namespace {namespace} --retention 720h"
        findings.append(warning(f"`tenon why` forgets a node {format_duration(kept)} after it has gone", fix))
    return unless_any(findings, f"a worker runs Tenon's workflows in the namespace {namespace}")


async def _misuse(described: WorkflowExecutionDescription, queue: str, cluster_name: str) -> Finding | None:
    serves = await served_cluster(described)
    if cluster_name and serves.partition(" (")[0] != cluster_name:
        fix = "give each cluster a TEMPORAL_NAMESPACE of its own"
        return failed(f"Temporal's namespace serves {serves}, not {cluster_name}", fix)
    if described.task_queue != queue:
        return failed("the workflows use another task queue", f"set TEMPORAL_TASK_QUEUE to {described.task_queue}")
    return None


async def _is_polled(client: Client, queue: str) -> bool:
    """Returns whether a worker polled in the last minutes, which is quicker to learn than that a query times out."""
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    return bool((await client.workflow_service.describe_task_queue(request, timeout=RPC_TIMEOUT)).pollers)
