"""Counts what Temporal Cloud would bill as actions, by the list at https://docs.temporal.io/cloud/actions."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

import aiohttp
from prometheus_client.parser import text_string_to_metric_families
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client

_EVENTS = {
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED: "starts",
    EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED: "activities",
    EventType.EVENT_TYPE_TIMER_STARTED: "timers",
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED: "signals",
    EventType.EVENT_TYPE_UPSERT_WORKFLOW_SEARCH_ATTRIBUTES: "attributes",
    # Temporal's list does not name memo upserts. They are counted so that the total errs on the high side.
    EventType.EVENT_TYPE_WORKFLOW_PROPERTIES_MODIFIED: "memos",
}
# These leave nothing in a history, so they are read from the server's count of requests.
_REQUESTS = {"QueryWorkflow": "queries", "RecordActivityTaskHeartbeat": "heartbeats"}
COLUMNS = (*_EVENTS.values(), *_REQUESTS.values())

Counts = dict[str, Counter[str]]


@dataclass(frozen=True)
class Reading:
    """A moment, and the billable requests that the server had taken by then."""

    at: datetime
    requests: Counter[str]

    @classmethod
    async def take(cls, metrics_url: str) -> Self:
        async with aiohttp.request("GET", metrics_url, raise_for_status=True) as reply:
            families = text_string_to_metric_families(await reply.text())
        requests: Counter[str] = Counter()
        for sample in (sample for each in families if each.name == "service_requests" for sample in each.samples):
            if sample.labels.get("service_name") == "frontend":
                requests[sample.labels["operation"]] += int(sample.value)
        if not requests:
            raise LookupError(f"{metrics_url} has no count of the frontend's requests")
        return cls(datetime.now(UTC), Counter({column: requests[name] for name, column in _REQUESTS.items()}))


async def count_actions(client: Client, since: Reading, until: Reading) -> Counts:
    """Counts by kind of workflow. Temporal lists every run, so those closed by continue-as-new are included."""
    counts: Counts = {"no history": until.requests - since.requests}
    async for run in client.list_workflows():
        of_kind = counts.setdefault(run.id.partition("/")[0], Counter())
        async for event in client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history_events():
            if since.at <= event.event_time.ToDatetime(UTC) < until.at:
                of_kind.update(_counted_as(event))
    return counts


def _counted_as(event: HistoryEvent) -> dict[str, int]:
    if event.event_type == EventType.EVENT_TYPE_ACTIVITY_TASK_STARTED:
        # Retries leave no events of their own.
        return {"activities": event.activity_task_started_event_attributes.attempt - 1}
    if event.marker_recorded_event_attributes.marker_name == "core_local_activity":
        return {"activities": 1}
    return {_EVENTS[event.event_type]: 1} if event.event_type in _EVENTS else {}


def show(title: str, counts: Counts) -> Counter[str]:
    """Prints the table, and returns its last row, which is the sum."""
    total = sum(counts.values(), Counter[str]())
    print(f"{title:24}" + "".join(f"{column:>11}" for column in COLUMNS))
    for name, row in (*sorted(counts.items()), ("all", total)):
        print(f"{name:24}" + "".join(f"{row[column]:11}" for column in COLUMNS))
    return total
