"""`tenon history`: one timeline of purchases, failures, decisions, evictions, removals, breakers and pauses."""

from collections.abc import Iterator
from datetime import UTC, datetime

from rich.console import RenderableType

from domain.apis.meta import Json, format_time
from domain.apis.records import Event, EventKind
from domain.explain.timeline import message_of, timeline
from worker.cli.display import plain
from worker.cli.records import open_temporal, period_start, read_records, shortfall

_STYLES = {EventKind.FAILURE.value: "red", EventKind.BREAKER.value: "red", EventKind.PAUSE.value: "yellow"}


async def gather_history(period: str, node_pool: str, node: str) -> Json:
    since = period_start(period, now := datetime.now(UTC))
    notes: list[str] = []
    async with open_temporal(notes) as client:
        recorded = await read_records(client, since)
        notes += await shortfall(client, since, now)
    if node and not any(node in each.nodes for each in recorded.events):
        notes.append(f"No record of this period names a Node or NodeClaim {node}. Check the name, or raise --since.")
    if node_pool and not any(node_pool in each.node_pools for each in recorded.events):
        notes.append(f"No record of this period names a NodePool {node_pool}. Check the name, or raise --since.")
    events = timeline(recorded.events, since, node_pool=node_pool, node=node)
    return {"since": format_time(since), "events": list(map(event_json, events)), "notes": [*notes, *recorded.notes()]}


def event_json(event: Event) -> Json:
    return {
        "time": format_time(event.time),
        "kind": event.kind,
        "object": event.object,
        "message": message_of(event),
        "nodePools": list(event.node_pools),
        "nodes": list(event.nodes),
        "pods": list(event.pods),
        "forced": event.forced,
    }


def show_history(history: Json) -> Iterator[RenderableType]:
    width = max((len(each["object"]) for each in history["events"]), default=0)
    for each in history["events"]:
        line = f"{each['time']}  {each['kind']:<8}  {each['object']:<{width}}  {each['message']}"
        yield plain(line, _STYLES.get(each["kind"], ""))
    if not history["events"]:
        yield plain(f"Nothing was recorded since {history['since']}.")
    yield from (plain(note, "yellow") for note in history["notes"])
