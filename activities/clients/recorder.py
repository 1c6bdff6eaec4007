"""Writes to Temporal what `tenon history` and `tenon cost` read."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from itertools import groupby

import structlog
from temporalio import activity
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from activities import contract
from activities.clients.temporal import RPC_TIMEOUT, WorkflowClient
from activities.contract import Records, as_memo, as_summary
from domain.apis.formatting import literal
from domain.apis.pause import PauseRequest
from domain.apis.records import Event, EventKind
from domain.explain import pauses
from domain.explain.claim_view import ClaimView
from domain.explain.timeline import message_of

log = structlog.get_logger()

_PATIENCE_SECONDS = 5
_MOST_EVENTS = 100
_LONGEST_IDENTITY = 100
_LOGGED = {EventKind.PAUSE.value: "disruption paused", EventKind.RESUME.value: "disruption resumed"}


@asynccontextmanager
async def best_effort(what: str) -> AsyncIterator[None]:
    """Gives up a record that is refused or slow, rather than hold up a pause, a drain or a deletion."""
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            yield
    except (RPCError, TimeoutError) as error:
        log.warning("not recorded for tenon history", what=what, error=str(error))


class Recorder:
    def __init__(self, workflows: WorkflowClient) -> None:
        self._workflows, self._client = workflows, workflows.client

    async def record(self, records: Records, key: str = "") -> bool:
        """Starts a `record` workflow, once for each key, and returns whether that is new. Raises RPCError."""
        first = next(iter(records.events), None)
        key = key or hashlib.sha256(records.model_dump_json().encode()).hexdigest()[:12]
        summary = f"{first.object}: {message_of(first)}" if first else "The bill of a machine that no NodeClaim names"
        try:
            await self._client.start_workflow(
                contract.RECORD,
                id=f"{contract.RECORD}/{first.kind if first else 'bill'}-{key}",
                task_queue=self._workflows.task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                memo=as_memo(records),
                static_summary=as_summary(literal(summary)),
                rpc_timeout=RPC_TIMEOUT,
            )
        except WorkflowAlreadyStartedError:
            return False
        return True

    async def events(self, events: Sequence[Event]) -> None:
        """Records the events, and logs the pauses and resumes among them. Raises RPCError."""
        for first in range(0, len(events), _MOST_EVENTS):
            if await self.record(Records(events=tuple(batch := events[first : first + _MOST_EVENTS]))):
                _log(batch)

    async def evictions(self, event: Event) -> None:
        """Tells the node's workflow of the evictions, or records them apart if it has none."""
        async with best_effort(message_of(event)):
            is_claim = event.object.startswith(f"{contract.NODE_CLAIM}/")
            if not (is_claim and await self._workflows.signal(event.object, contract.EVICTED, event)):
                await self.events([event])

    async def signalled(self, requests: Sequence[PauseRequest], claim: ClaimView | None = None) -> None:
        """Records the pauses and resumes that the running activity's workflow has received."""
        now, senders = datetime.now(UTC), [""] * len(requests)
        async with best_effort("who sent a pause or resume"):
            senders = [who for _, who in await self._signals(requests)]
        events = [pauses.requested(request, by, now) for request, by in zip(requests, senders, strict=True)]
        if claim:
            events = [each.model_copy(update={"node_pools": (claim.node_pool,)}) for each in events]
        async with best_effort("a pause or resume"):
            await self.events(events)
            return
        _log(events)

    async def as_sent(self, requests: Sequence[PauseRequest]) -> list[PauseRequest]:
        """Dates each request from when Temporal stored its signal, which may be long before a worker read it.

        That orders it against a pause that `tenon pause` has written to Kubernetes meanwhile. Raises RPCError.
        """
        return [
            each.model_copy(update={"pause": each.pause.model_copy(update={"since": time or each.pause.since})})
            for each, (time, _) in zip(requests, await self._signals(requests), strict=True)
        ]

    async def _signals(self, requests: Sequence[PauseRequest]) -> list[tuple[datetime | None, str]]:
        """Returns when each request was sent, and what its sender called itself. Only the history has these."""
        info = activity.info()
        signals: list[tuple[datetime, str]] = []
        handle = self._client.get_workflow_handle(info.workflow_id or "", run_id=info.workflow_run_id)
        async for event in handle.fetch_history_events(rpc_timeout=RPC_TIMEOUT):
            signal = event.workflow_execution_signaled_event_attributes
            if signal.signal_name in (contract.PAUSE, contract.RESUME):
                signals.append((event.event_time.ToDatetime(UTC), signal.identity[:_LONGEST_IDENTITY]))
        found: list[tuple[datetime | None, str]] = []
        # A request's time is that of the workflow task that read it, so its signal is among the last ones before.
        for read_at, group in groupby(requests, key=lambda each: each.pause.since):
            count, before = len(list(group)), [each for each in signals if read_at and each[0] <= read_at]
            found += [(None, "")] * (count - len(before))
            found += before[-count:]
        return found


def _log(events: Sequence[Event]) -> None:
    for event in events:
        if event.kind in _LOGGED:
            log.info(_LOGGED[event.kind], object=event.object, what=event.message)
