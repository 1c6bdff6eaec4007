"""Finds the recorded events about one object."""

from collections.abc import Callable
from datetime import datetime

from temporalio.service import RPCError

from domain.apis.meta import format_time
from domain.apis.records import Event
from domain.explain.timeline import message_of
from worker.cli.records import read_records
from worker.cli.session import Session

_MOST_EVENTS = 5


async def latest_events(session: Session, concerns: Callable[[Event], bool], since: datetime | None) -> list[Event]:
    """Returns the last few, the newest first. Without Temporal there are none."""
    try:
        events = (await read_records(session.temporal, since)).events if session.temporal else []
    except RPCError as error:
        session.notes.append(f"Temporal did not list what has happened: {error}")
        return []
    found = {each for each in events if concerns(each) and (since is None or each.time >= since)}
    return sorted(found, key=lambda each: each.time, reverse=True)[:_MOST_EVENTS]


def as_sentence(event: Event) -> str:
    return f"{format_time(event.time)} {event.object}: {message_of(event)}"
