"""Reading a spending cap. Amounts are whole millionths of a dollar an hour, so that sums are exact."""

import re

from domain.annotations import MAX_HOURLY_PRICE
from domain.wire.nodepool import NodePool

MILLIONTHS = 1_000_000
HOW_TO_WRITE = 'must be dollars an hour as a plain number, such as "2.50"'

_AMOUNT = re.compile(r"[0-9]{1,9}(\.[0-9]+)?")


def millionths(dollars: float) -> int:
    return round(dollars * MILLIONTHS)


def parse_cap(text: str) -> float | None:
    """In dollars an hour, or None if that is not what the text says."""
    return float(text) if _AMOUNT.fullmatch(text) else None


def cap_fault(pool: NodePool) -> str | None:
    text = pool.annotations.get(MAX_HOURLY_PRICE)
    if text is None or parse_cap(text) is not None:
        return None
    return f"the annotation {MAX_HOURLY_PRICE} {HOW_TO_WRITE}, not {text[:40]!r}, so no node is launched"
