"""The rules that Linode applies to a request's fields. Each check returns the value to store."""

import re

from sandbox.linode.account import Taint
from sandbox.linode.refusals import invalid

NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?")
RESERVED_DOMAINS = ("kubernetes.io", "linode.com")
EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
POOL_SIZES = range(1, 101)


def checked_count(count: object) -> int:
    if not isinstance(count, int) or isinstance(count, bool) or count not in POOL_SIZES:
        raise invalid("count", f"Must be an integer from {POOL_SIZES[0]} to {POOL_SIZES[-1]}")
    return count


def checked_tags(tags: object) -> list[str]:
    if tags is None:
        return []
    if not isinstance(tags, list) or not all(isinstance(tag, str) for tag in tags):
        raise invalid("tags", "Must be a list of strings")
    if not all(3 <= len(tag) <= 50 for tag in tags):
        raise invalid("tags", "Length must be 3-50 characters")
    return list(dict.fromkeys(tags))


def checked_labels(labels: object) -> dict[str, str]:
    if labels is None:
        return {}
    if not isinstance(labels, dict):
        raise invalid("labels", "Must be an object")
    for key, value in labels.items():
        _check_key("labels", key, longest=128)
        _check_value("labels", value)
    return dict(labels)


def checked_taints(taints: object) -> list[Taint]:
    if taints is None:
        return []
    if not isinstance(taints, list) or not all(isinstance(taint, dict) for taint in taints):
        raise invalid("taints", "Must be a list of objects")
    for taint in taints:
        if missing := [name for name in ("key", "value", "effect") if name not in taint]:
            raise invalid("taints", f"{missing[0]} is required")
        # Linode's schema says 63 and its prose says more. A client must survive the stricter reading.
        _check_key("taints", taint["key"], longest=63)
        _check_value("taints", taint["value"])
        _check_not_reserved("taints", taint["value"])
        if taint["effect"] not in EFFECTS:
            raise invalid("taints", f"effect must be one of {', '.join(EFFECTS)}")
    return [{name: taint[name] for name in ("key", "value", "effect")} for taint in taints]


def _check_key(field: str, key: object, *, longest: int) -> None:
    if not isinstance(key, str):
        raise invalid(field, "A key must be a string")
    parts = key.split("/")
    longest_name = 63 if len(parts) == 1 else 62
    if len(parts) > 2 or len(key) > longest or len(parts[-1]) > longest_name or not all(map(NAME.fullmatch, parts)):
        raise invalid(field, f"{key} is not a valid key")
    _check_not_reserved(field, key)


def _check_value(field: str, value: object) -> None:
    if not isinstance(value, str) or len(value) > 63 or (value and not NAME.fullmatch(value)):
        raise invalid(field, f"{value} is not a valid value")


def _check_not_reserved(field: str, text: str) -> None:
    if any(domain in text for domain in RESERVED_DOMAINS):
        raise invalid(field, f"{text} uses a reserved domain")
