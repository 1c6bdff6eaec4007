"""The clock of `terminationGracePeriod`, which stops while a drain is paused."""

from contextlib import suppress
from datetime import datetime, timedelta

from domain.apis import names
from domain.apis.duration import format_duration, parse_duration
from domain.apis.meta import format_time
from domain.apis.nodeclaim import NodeClaim

Annotations = dict[str, str | None]


def run_clock(claim: NodeClaim, now: datetime) -> Annotations:
    """The annotations to change so that the claim has its deadline. It is stamped once."""
    if claim.grace_period is None or termination_deadline(claim):
        return {}
    start, left = claim.metadata.deletion_timestamp or now, claim.grace_period
    with suppress(ValueError):
        start, left = now, parse_duration(claim.annotations.get(names.GRACE_LEFT, ""))
    return {names.TERMINATION_TIMESTAMP: format_time(start + left), names.GRACE_LEFT: None}


def stop_clock(claim: NodeClaim, paused_at: datetime) -> Annotations:
    if claim.grace_period is None:
        return {}
    deadline, deleted_at = termination_deadline(claim), claim.metadata.deletion_timestamp
    if deadline is None and deleted_at and names.GRACE_LEFT not in claim.annotations:
        # A deletion starts the clock, whether or not its deadline has been stamped.
        deadline = deleted_at + claim.grace_period
    if deadline is None:
        return {}
    left = min(max(deadline - paused_at, timedelta(0)), claim.grace_period)
    return {names.TERMINATION_TIMESTAMP: None, names.GRACE_LEFT: format_duration(left)}


def termination_deadline(claim: NodeClaim) -> datetime | None:
    try:
        deadline = datetime.fromisoformat(claim.annotations.get(names.TERMINATION_TIMESTAMP, ""))
    except ValueError:
        return None
    return deadline if deadline.tzinfo else None
