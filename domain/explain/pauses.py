"""The events that record pauses and resumes, and the notes on signals that had no effect."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

from domain.apis import names
from domain.apis.formatting import some_of
from domain.apis.pause import Pause, PauseRequest
from domain.apis.records import CLUSTER, Event, EventKind


def requested(request: PauseRequest, by: str, now: datetime) -> Event:
    """Returns the event of a pause or resume. `by` is what its sender calls itself, if that is known."""
    pause, who = request.pause, f" by {by}" if by else ""
    unread = f". Not understood: {pause.not_understood}" if pause.not_understood else ""
    if not request.resume:
        return _event(pause, EventKind.PAUSE, pause.since or now, f"Paused{who}: {pause}{unread}")
    outcome = f"A resume{who} lifted nothing{unread}" if unread else f"Resumed{who}: disruption of {pause.scope}"
    return _event(pause, EventKind.RESUME, pause.since or now, outcome)


def annotated(pause: Pause, field_manager: str, now: datetime) -> Event:
    who = f", which {field_manager} set" if field_manager else ""
    return _event(pause, EventKind.PAUSE, now, f"Paused by the annotation {names.PAUSED}{who}: {pause}")


def unannotated(pause: Pause, now: datetime) -> Event:
    return _event(pause, EventKind.RESUME, now, f"The annotation {names.PAUSED} was removed from {pause.scope}")


def ran_out(pause: Pause, until: datetime) -> Event:
    return _event(pause, EventKind.RESUME, until, f"The pause of {pause.scope} ran out")


def missing_node_pools(named: Iterable[str], existing: Collection[str]) -> Iterator[str]:
    for name in dict.fromkeys(named):
        if name and name not in existing:
            yield f"there is no NodePool {name}; there are: {some_of(sorted(existing), 10) or 'none'}"


def _event(pause: Pause, kind: EventKind, time: datetime, message: str) -> Event:
    return Event(
        time=time,
        kind=kind,
        object=pause.subject or CLUSTER,
        message=message,
        node_pools=(pause.node_pool,) if pause.node_pool else (),
        nodes=(pause.node_claim,) if pause.node_claim else (),
    )
