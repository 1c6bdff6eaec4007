"""Reads from Temporal's listing the events and bills that the workflows have recorded."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sized
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowExecution, WorkflowExecutionStatus, WorkflowQueryFailedError
from temporalio.service import RPCError

from activities import contract
from activities.clients.kube.state_store import Installation
from activities.clients.temporal import RPC_TIMEOUT
from domain.apis.duration import format_duration, parse_period
from domain.apis.formatting import counted
from domain.apis.meta import Json, format_time
from domain.apis.records import Bill, Event, joined_bills
from domain.explain.timeline import old_bill, old_decision_events, old_node_events
from worker.cli import temporal_access
from worker.cli.session import open_session
from worker.errors import UnreachableError, UserError
from worker.kube_flags import KUBE_FLAGS
from worker.telemetry.logs import configure_logs

_RECORDING = ", ".join(f"'{name}'" for name in (contract.NODE_CLAIM, contract.DISRUPTION, contract.RECORD))
# A node with 110 pods has a memo of about 15 kB, and Temporal limits a reply to 4 MB.
_PAGE_SIZE = 200
_READS_AT_ONCE = 20
_KUBE_SECONDS, _CONNECT_SECONDS = 4, 10
_QUERY_TIMEOUT = timedelta(seconds=5)
_LONGEST_PERIOD = timedelta(days=3650)
_SHORTER = "The history is shorter than the period"
_WITH_A_STATUS = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.COMPLETED)


@dataclass
class Recorded:
    events: list[Event] = field(default_factory=list)
    bills: list[Bill] = field(default_factory=list)
    # The nodes that release 0.1.0 recorded, and the runs without a memo that did not answer.
    old_runs: int = 0
    unread_runs: int = 0

    def notes(self) -> Iterator[str]:
        if self.unread_runs:
            runs = counted(self.unread_runs, "running workflow")
            yield f"This leaves out {runs} for which no worker has recorded anything yet. Check that one is up."


def period_start(text: str, now: datetime) -> datetime:
    try:
        period = parse_period(text)
    except ValueError as error:
        raise UserError(f"--since: {error}") from None
    if period > _LONGEST_PERIOD:
        raise UserError(f"--since: {text!r} is longer than ten years")
    return now - period


@asynccontextmanager
async def open_temporal(notes: list[str]) -> AsyncIterator[Client]:
    """Connects for a command that needs Temporal. A kubeconfig is not needed, but helps to find the right one."""
    configure_logs("error", "stderr")
    chosen, installation = bool(KUBE_FLAGS.get().arguments), Installation()
    with _looking_at_kubernetes(needed=chosen):
        async with asyncio.timeout(None if chosen else _KUBE_SECONDS), open_session(temporal="unused") as session:
            await session.read_installation()
            installation = session.installation
    try:
        client = await temporal_access.connect(installation, _CONNECT_SECONDS)
        try:
            await temporal_access.check_cluster(client, installation)
        except temporal_access.OtherClusterError as error:
            # TEMPORAL_ADDRESS says more of what the user wants than a context that happens to be current.
            if chosen or not temporal_access.has_address():
                raise
            notes.append(f"{error}.")
    except UnreachableError as error:
        error.advice = await temporal_access.how_to_reach(None, installation)
        with _looking_at_kubernetes(needed=False):
            async with asyncio.timeout(_KUBE_SECONDS), open_session(temporal="unused") as session:
                session.installation = installation
                error.advice = await session.how_to_reach_temporal()
        raise
    try:
        yield client
    except RPCError as error:
        raise UnreachableError(f"Temporal did not list its workflows ({error}); check its health") from None


def _looking_at_kubernetes(*, needed: bool) -> AbstractContextManager[None]:
    """Lets a look at Kubernetes fail, unless the user has named the cluster."""
    return nullcontext() if needed else suppress(UserError, TimeoutError)


async def read_records(client: Client, since: datetime | None) -> Recorded:
    """Returns what the runs that were open at any time since then have recorded, also of the time before."""
    query = f"WorkflowType IN ({_RECORDING})" + (f" AND {_open_since(since)}" if since else "")
    found, old = Recorded(), []
    async for run in client.list_workflows(query, page_size=_PAGE_SIZE, rpc_timeout=RPC_TIMEOUT):
        memo = run.raw_info.memo.fields
        keys = sorted(key for key in memo if key.startswith(contract.EVENT_MEMO))
        if contract.BILLS_MEMO in memo and not _lacks_its_ending(run, keys):
            found.events += (Event.model_validate_json(memo[key].data) for key in keys)
            bills = contract.Records.model_validate_json(memo[contract.BILLS_MEMO].data).bills
            # A run that has ended knows nothing of the time after it.
            found.bills += (bill.model_copy(update={"end": bill.end or run.close_time}) for bill in bills)
        elif run.status in _WITH_A_STATUS:
            old.append(run)
    slots = asyncio.Semaphore(_READS_AT_ONCE)
    for run, status in zip(old, await asyncio.gather(*(_status(client, run, slots) for run in old)), strict=True):
        _add_old(found, run, status)
    found.bills = joined_bills(found.bills)
    return found


async def shortfall(client: Client, since: datetime, now: datetime) -> list[str]:
    """Returns a note if Temporal's records do not go back to the start of the period."""
    request = DescribeNamespaceRequest(namespace=client.namespace)
    described = await client.workflow_service.describe_namespace(request, timeout=RPC_TIMEOUT)
    retention, notes = described.config.workflow_execution_retention_ttl.ToTimedelta(), []
    if retention and since < now - retention:
        kept = f"Temporal keeps closed workflows for {format_duration(retention)}"
        notes.append(f"{_SHORTER}: {kept}, so whatever ended before {format_time(now - retention)} is missing.")
        since = now - retention
    # The standing workflow has run for as long as this Temporal has served Tenon.
    query = f"WorkflowType = '{contract.HOUSEKEEPING}' AND {_open_since(since)}"
    first = min([run.start_time async for run in client.list_workflows(query, rpc_timeout=RPC_TIMEOUT)], default=None)
    if first is None:
        return [f"No worker has run in Temporal's namespace {client.namespace} in this period."]
    if first > since:
        return [f"{_SHORTER}: Temporal's records of Tenon begin at {format_time(first)}."]
    return notes


def _open_since(since: datetime) -> str:
    return f"(ExecutionStatus = 'Running' OR CloseTime >= '{since.astimezone(UTC).isoformat()}')"


def _lacks_its_ending(run: WorkflowExecution, events: Sized) -> bool:
    """Whether it is a decision that a worker of 0.1.0 finished during an upgrade."""
    finished = run.workflow_type == contract.DISRUPTION and run.status is WorkflowExecutionStatus.COMPLETED
    return finished and len(events) < 2


async def _status(client: Client, run: WorkflowExecution, slots: asyncio.Semaphore) -> Json | None:
    """Returns the last `status` of a run without a memo. A result is only the closing event of its history."""
    handle = client.get_workflow_handle(run.id, run_id=run.run_id)
    async with slots:
        if run.close_time:
            result: Json = await handle.result(rpc_timeout=RPC_TIMEOUT)
            return result
        try:
            status: Json = await handle.query(contract.STATUS, rpc_timeout=_QUERY_TIMEOUT)
        except (RPCError, WorkflowQueryFailedError):
            return None
        return status


def _add_old(found: Recorded, run: WorkflowExecution, status: Json | None) -> None:
    found.old_runs += status is not None and run.workflow_type == contract.NODE_CLAIM and "explanation" not in status
    if status is None:
        found.unread_runs += 1
    elif run.workflow_type == contract.DISRUPTION:
        found.events += old_decision_events(status, run.close_time)
    else:
        found.events += (events := list(old_node_events(status)))
        found.bills += filter(None, [old_bill(status, events, run.start_time, run.close_time)])
