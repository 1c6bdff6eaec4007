"""Go's durations, in which Karpenter's fields, annotations and settings are written."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator

NEVER = "Never"

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_HOURS = {"d": 24, "w": 168}
_PART = r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h)"
# Go's own ceiling. It also keeps every deadline inside what a datetime can hold.
_LONGEST_SECONDS = 2**63 / 1e9


def parse_duration(text: str) -> timedelta:
    if text == "0":
        return timedelta(0)
    if not re.fullmatch(rf"\+?(?:{_PART})+", text):
        raise ValueError(f"{text!r} is not a duration; write it like 30s, 5m or 1h30m")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))
    if seconds > _LONGEST_SECONDS:
        raise ValueError(f"{text!r} is longer than the longest duration, about 292 years")
    return timedelta(seconds=seconds)


def parse_period(text: str) -> timedelta:
    """Parses a length of time that a person typed. Unlike Karpenter's fields, it may count days and weeks."""
    in_hours = re.sub(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)([dw])", lambda it: f"{float(it[1]) * _HOURS[it[2]]:f}h", text)
    if not re.fullmatch(rf"\+?(?:{_PART})+|0", in_hours):
        raise ValueError(f"{text!r} is not a duration; write it like 30m, 1h30m or 2d")
    if period := parse_duration(in_hours):
        return period
    raise ValueError(f"{text!r} must be longer than zero")


def parse_nillable(text: str | None) -> timedelta | None:
    """A duration, or None for `Never` and for a field that is not set."""
    return None if text is None or text == NEVER else parse_duration(text)


def format_duration(duration: timedelta) -> str:
    """A duration for people, to the second: `1h30m`, `45s`."""
    minutes, seconds = divmod(max(0, round(duration.total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    return "".join(f"{count}{unit}" for count, unit in ((hours, "h"), (minutes, "m"), (seconds, "s")) if count) or "0s"


def _checked(text: str) -> str:
    parse_nillable(text)
    return text


# A model field that keeps the user's own spelling, since claims repeat it.
DurationText = Annotated[str, AfterValidator(_checked)]
