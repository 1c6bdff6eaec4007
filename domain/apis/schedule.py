"""A window that opens on a cron schedule in a time zone, and stays open for a duration of elapsed time."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

from cronsim import CronSim, CronSimError

from domain.apis import names
from domain.apis.formatting import quoted

_SHORTHANDS = {
    "@annually": "0 0 1 1 *",
    "@yearly": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_ZONE_PREFIX = re.compile(r"(CRON_)?TZ=", re.IGNORECASE)
_EXAMPLE = '"0 20 * * mon-fri"'
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)
# Windows that overlap may never end, so the search for their end has to.
MOST_WINDOWS_FOLLOWED = 400
FURTHEST_END = timedelta(days=3650)


def parse_cron(text: str) -> str:
    """Returns the five fields of a schedule. The error completes a sentence that names the schedule."""
    if _ZONE_PREFIX.match(text.strip()):
        raise ValueError(
            f"{quoted(text)} names a time zone; remove that prefix, and annotate the NodePool with "
            f'{names.TIME_ZONE}, such as "Europe/Berlin"'
        )
    # `?` is another spelling of `*` in Karpenter's cron.
    cron = _SHORTHANDS.get(text.strip(), text).replace("?", "*")
    if len(cron.split()) != 5:
        raise ValueError(f"{quoted(text)} does not have five fields, as {_EXAMPLE} has")
    try:
        CronSim(cron, _ANY_TIME)
    except (CronSimError, ValueError) as error:
        raise ValueError(f"{quoted(text)} is not a schedule such as {_EXAMPLE}: {str(error).lower()}") from error
    return cron


@dataclass(frozen=True)
class Schedule:
    """A start that daylight saving skips comes as the clocks jump, and one that it repeats comes the first time."""

    cron: str
    duration: timedelta
    zone: tzinfo = UTC

    def next_start(self, now: datetime) -> datetime | None:
        starts = (each.astimezone(UTC) for each in CronSim(self.cron, now.astimezone(self.zone)))
        return next((each for each in starts if each > now), None)

    def ends_after(self, now: datetime) -> datetime | None:
        """Returns the end of the window that contains `now`, or None outside every window."""
        start = _last_start(self, now.astimezone(UTC).replace(second=0, microsecond=0))
        return start + self.duration if start and now < start + self.duration else None

    def closes_at(self, now: datetime) -> datetime | None:
        """Returns when no window is open any longer. None if none is open now, or if they overlap without end."""
        end = self.ends_after(now)
        return end and _first_gap(self, end)


@lru_cache(maxsize=1024)
def _last_start(schedule: Schedule, minute: datetime) -> datetime | None:
    local = (minute + timedelta(seconds=1)).astimezone(schedule.zone)
    found = next(CronSim(schedule.cron, local, reverse=True), None)
    start = found and found.astimezone(UTC)
    # cronsim walks back by the wall clock, and so from a repeated hour it misses the end of that hour's first round.
    while start and local.fold and (later := schedule.next_start(start)) and later <= minute:
        start = later
    return start


@lru_cache(maxsize=256)
def _first_gap(schedule: Schedule, first_end: datetime) -> datetime | None:
    moment = first_end
    for _ in range(MOST_WINDOWS_FOLLOWED):
        if (end := schedule.ends_after(moment)) is None:
            return moment
        if (moment := end) > first_end + FURTHEST_END:
            break
    return None
