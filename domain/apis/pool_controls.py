"""Reads a NodePool's time zone, disruption rate and sleep schedule from its annotations."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from typing import TypeVar
from zoneinfo import ZoneInfo, available_timezones

from domain.apis.duration import format_duration, parse_duration
from domain.apis.formatting import quoted
from domain.apis.meta import format_time
from domain.apis.names import MAX_DISRUPTIONS, SLEEP_DURATION, SLEEP_SCHEDULE, TIME_ZONE
from domain.apis.nodepool import NodePool
from domain.apis.schedule import Schedule, parse_cron

T = TypeVar("T")

VALID = {
    TIME_ZONE: 'an IANA time zone, such as "Europe/Berlin"',
    MAX_DISRUPTIONS: 'a number of nodes and a duration, such as "2/1h"',
    SLEEP_SCHEDULE: 'a cron schedule, such as "0 20 * * mon-fri"',
    SLEEP_DURATION: 'a duration, such as "12h"',
}
# Each disruption in the window is an entry in a ConfigMap.
_HIGHEST_RATE = 1000
_RATE = re.compile(r"([0-9]{1,9})\s*/\s*(\S+)")
_DAYS = re.compile(r"([0-9]{1,5})d(.*)")


@dataclass(frozen=True)
class Rate:
    nodes: int
    window: timedelta

    def __str__(self) -> str:
        return f"{self.nodes}/{format_duration(self.window)}"


@dataclass(frozen=True)
class Controls:
    zone: tzinfo = UTC
    rate: Rate | None = None
    sleep: Schedule | None = None
    # What cannot be read. The pool then has no voluntary disruption and no sleep.
    problem: str = ""

    def show(self, moment: datetime) -> str:
        """Returns the time in UTC, and beside it on the pool's own clock."""
        local = "" if self.zone is UTC else f" ({moment.astimezone(self.zone):%a %H:%M} in {self.zone})"
        return format_time(moment) + local


def controls_of(pool: NodePool) -> Controls:
    budgets = tuple(each.schedule for each in pool.spec.disruption.budgets)
    return _controls(tuple(map(pool.annotations.get, VALID)), budgets)


@lru_cache(maxsize=256)
def _controls(texts: tuple[str | None, ...], budget_schedules: tuple[str | None, ...]) -> Controls:
    written, faults = dict(zip(VALID, texts, strict=True)), []

    def read(key: str, parse: Callable[[str], T]) -> T | None:
        text = written[key]
        try:
            return None if text is None else parse(text.strip())
        except ValueError as error:
            faults.append(f"the annotation {key} cannot be read: {error}")
            return None

    zone, rate = read(TIME_ZONE, _parse_zone) or UTC, read(MAX_DISRUPTIONS, _parse_rate)
    cron, duration = read(SLEEP_SCHEDULE, parse_cron), read(SLEEP_DURATION, _parse_sleep_duration)
    for key, other in ((SLEEP_SCHEDULE, SLEEP_DURATION), (SLEEP_DURATION, SLEEP_SCHEDULE)):
        if written[key] is not None and written[other] is None:
            faults.append(f"the annotation {key} needs {other} beside it, with {VALID[other]}")
    # A budget that cannot be read may be the freeze that was meant to keep the nodes.
    sleeps = not faults and all(map(_is_cron, filter(None, budget_schedules)))
    sleep = Schedule(cron, duration, zone) if cron and duration and sleeps else None
    return Controls(zone, rate, sleep, "; ".join(faults))


def _is_cron(text: str) -> bool:
    try:
        return bool(parse_cron(text))
    except ValueError:
        return False


@cache
def _zone_names() -> dict[str, str]:
    # These two are files beside the zones, and name no place.
    return {name.lower(): name for name in available_timezones() - {"localtime", "Factory"}}


def _parse_zone(text: str) -> tzinfo:
    name = _zone_names().get(text.lower())
    if name != text:
        raise ValueError(f"{quoted(text)} is not {VALID[TIME_ZONE]}" + (f'; write "{name}"' if name else ""))
    return UTC if text == "UTC" else ZoneInfo(text)


def _parse_rate(text: str) -> Rate:
    found = _RATE.fullmatch(text)
    # "2/h" means one hour.
    window = found and _length(f"1{found[2]}" if found[2].isalpha() else found[2])
    if not found or not window:
        raise ValueError(f"{quoted(text)} is not {VALID[MAX_DISRUPTIONS]}")
    if int(found[1]) > _HIGHEST_RATE:
        raise ValueError(f'{quoted(text)} has more than {_HIGHEST_RATE} nodes; use a shorter window, such as "2/1h"')
    return Rate(int(found[1]), window)


def _parse_sleep_duration(text: str) -> timedelta:
    if (length := _length(text)) is None:
        raise ValueError(f"{quoted(text)} is not {VALID[SLEEP_DURATION]}")
    return length


def _length(text: str) -> timedelta | None:
    """Reads a Go duration that may begin with days. None if it cannot be read, or is less than a second."""
    days = _DAYS.fullmatch(text)
    try:
        length = parse_duration(f"{int(days[1]) * 24}h{days[2]}" if days else text)
    except ValueError:
        return None
    return length if length >= timedelta(seconds=1) else None
