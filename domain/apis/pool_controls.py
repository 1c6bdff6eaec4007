"""Reads a NodePool's budgets, and the annotations for its time zone, disruption rate and sleep schedule."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import TypeVar
from zoneinfo import ZoneInfo, available_timezones

from domain.apis.budget import BudgetRule, parse_budget
from domain.apis.duration import format_duration, parse_duration
from domain.apis.formatting import quoted
from domain.apis.meta import format_time
from domain.apis.names import MAX_DISRUPTIONS, SLEEP_DURATION, SLEEP_SCHEDULE, TIME_ZONE
from domain.apis.nodepool import Budget, NodePool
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
# Also as in tenon.io/time-zone or Tenon-time-zone.
_OUR_KEY = re.compile(r"tenon(?:[a-z.]*/|[-_.])(.+)")
_BY_LETTERS = {key.partition("/")[2].replace("-", ""): key for key in VALID}
_SHORT_FORMS = {"tz": TIME_ZONE, "zone": TIME_ZONE, "sleep": SLEEP_SCHEDULE}
# Low enough for two slips in "timezone". None of Tenon's other annotations comes near it.
_LEAST_LIKENESS = 0.75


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
    budgets: tuple[BudgetRule, ...] = ()
    # What cannot be read. The pool then has no voluntary disruption and no sleep.
    problem: str = ""
    problem_is_a_budget: bool = False

    def show(self, moment: datetime) -> str:
        """Returns the time in UTC, and beside it on the pool's own clock."""
        local = "" if self.zone is UTC else f" ({moment.astimezone(self.zone):%a %H:%M} in {self.zone})"
        return format_time(moment) + local


def controls_of(pool: NodePool) -> Controls:
    keys = tuple(pool.annotations), tuple(pool.spec.template.metadata.annotations)
    return _controls(tuple(map(pool.annotations.get, VALID)), *keys, tuple(pool.spec.disruption.budgets))


@lru_cache(maxsize=256)
def _controls(
    texts: tuple[str | None, ...], keys: tuple[str, ...], template_keys: tuple[str, ...], budgets: tuple[Budget, ...]
) -> Controls:
    written, faults = dict(zip(VALID, texts, strict=True)), list(_key_faults(keys, template_keys))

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
    if faults:
        return Controls(zone, rate, problem="; ".join(faults))
    rules = []
    for index, budget in enumerate(budgets):
        try:
            rules.append(parse_budget(budget, zone))
        except ValueError as error:
            # No sleep either, since it may be the freeze that was meant to keep the nodes.
            problem = f"spec.disruption.budgets[{index}] cannot be read: {error}"
            return Controls(zone, rate, problem=problem, problem_is_a_budget=True)
    return Controls(zone, rate, Schedule(cron, duration, zone) if cron and duration else None, tuple(rules))


def _key_faults(keys: tuple[str, ...], template_keys: tuple[str, ...]) -> Iterator[str]:
    """Yields the keys that are misspelt or misplaced. To ignore a time zone would drain the pool at the wrong hour."""
    for key in keys:
        if key not in VALID and (meant := _meant_by(key)):
            yield f"the annotation {key} cannot be read: remove it, and write {meant}, with {VALID[meant]}"
    for key in template_keys:
        if (meant := _meant_by(key)) and meant not in keys:
            yield f"the annotation {key} cannot be read in spec.template: write {meant} in the NodePool's own metadata"


def _meant_by(key: str) -> str | None:
    if not (ours := _OUR_KEY.fullmatch(key.lower())):
        return None
    letters = re.sub(r"[^a-z]", "", ours[1])
    close = get_close_matches(letters, _BY_LETTERS, n=1, cutoff=_LEAST_LIKENESS)
    return _BY_LETTERS[close[0]] if close else _SHORT_FORMS.get(letters)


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
