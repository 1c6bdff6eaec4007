"""Windows in a time zone, across midnight and both daylight-saving changes."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from domain.apis.duration import parse_duration
from domain.apis.schedule import Schedule


def utc(text):
    return text and datetime.fromisoformat(f"2026-{text}Z")


def schedule(cron, duration, zone="Europe/Berlin"):
    return Schedule(cron, parse_duration(duration), ZoneInfo(zone))


# Berlin skips 02:00 to 03:00 on 29 March, at 01:00 UTC, and repeats that hour on 25 October, from 01:00 UTC.
@pytest.mark.parametrize(
    ("cron", "duration", "now", "closes", "next_start"),
    [
        pytest.param("0 20 * * *", "12h", "01-05T18:59:59", None, "01-05T19:00", id="just before"),
        pytest.param("0 20 * * *", "12h", "01-05T19:00", "01-06T07:00", "01-06T19:00", id="winter"),
        pytest.param("0 20 * * *", "12h", "07-06T18:00", "07-07T06:00", "07-07T18:00", id="summer"),
        pytest.param("0 20 * * fri", "12h", "01-10T06:59:59", "01-10T07:00", "01-16T19:00", id="past midnight"),
        pytest.param("0 20 * * fri", "12h", "01-10T07:00", None, "01-16T19:00", id="at its end"),
        pytest.param("0 0 * * mon", "1h", "01-04T23:30", "01-05T00:00", "01-11T23:00", id="local weekday"),
        pytest.param("0 20 * * *", "12h", "03-29T03:00", "03-29T07:00", "03-29T18:00", id="short night"),
        pytest.param("0 20 * * *", "12h", "10-25T03:00", "10-25T06:00", "10-25T19:00", id="long night"),
        pytest.param("30 2 * * *", "1h", "03-29T00:59", None, "03-29T01:00", id="before a skipped start"),
        pytest.param("30 2 * * *", "1h", "03-29T01:00", "03-29T02:00", "03-30T00:30", id="skipped start"),
        pytest.param("30 2 * * *", "1h", "10-25T00:30", "10-25T01:30", "10-26T01:30", id="repeated start"),
        pytest.param("30 2 * * *", "1h", "10-25T01:15", "10-25T01:30", "10-26T01:30", id="repeated hour"),
        pytest.param("30 2 * * *", "1h", "10-25T01:30", None, "10-26T01:30", id="not started twice"),
        pytest.param("30 * * * *", "10m", "10-25T01:35", "10-25T01:40", "10-25T02:30", id="hourly"),
        pytest.param("0 20 * * mon-fri", "25h", "01-06T12:00", "01-10T20:00", "01-06T19:00", id="overlapping"),
        pytest.param("0 * * * *", "1h", "01-06T12:00", None, "01-06T13:00", id="as long as its period"),
    ],
)
def test_when_a_window_closes_and_the_next_opens(cron, duration, now, closes, next_start):
    window = schedule(cron, duration)

    assert (window.closes_at(utc(now)), window.next_start(utc(now))) == (utc(closes), utc(next_start))


@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("Europe/Berlin", "03-29T01:00"),
        ("Europe/Berlin", "10-25T01:00"),
        # At midnight.
        ("America/Santiago", "04-05T03:00"),
        ("America/Santiago", "09-06T04:00"),
    ],
)
@pytest.mark.parametrize("cron", ["15 2 * * *", "0 0 * * *", "45 23,1 * * *", "30 * * * *", "*/30 2 * * *"])
def test_a_worker_that_starts_at_any_time_sees_the_windows_of_one_that_never_stopped(zone, change, cron):
    window, starts = schedule(cron, "50m", zone), [utc(change) - timedelta(days=1)]
    while starts[-1] < utc(change) + timedelta(hours=4):
        starts.append(window.next_start(starts[-1]))

    for now in (utc(change) + timedelta(minutes=minutes) for minutes in range(-180, 180, 5)):
        ends = [start + window.duration for start in starts if start <= now < start + window.duration]
        assert window.ends_after(now) == max(ends, default=None), now
        assert window.next_start(now) == next(start for start in starts if start > now), now
