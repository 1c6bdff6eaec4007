"""Expiration: retires a serving node once `expireAfter` has passed, unless a pause covers it.

With `tenon/expiry: graceful` an expired node counts as drifted instead, and so is replaced first and within budgets.
"""

from collections.abc import Sequence
from datetime import datetime

from domain.apis import names
from domain.apis.conditions import Problem
from domain.apis.meta import format_time
from domain.apis.names import EXPIRY
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodepool import NodePool
from domain.apis.pause import Pause
from domain.nodeclaim import actions as do
from domain.nodeclaim.actions import Actions, Wait, WaitReason
from domain.nodeclaim.drain import AWAITING_RESUME
from domain.nodeclaim.termination import return_to_service, shows_a_drain

EXPIRED = "Expired"


def is_past_expiry(claim: NodeClaim, now: datetime) -> bool:
    return claim.expires_at is not None and now >= claim.expires_at


def decide_expiration(claim: NodeClaim, pool: NodePool | None, pauses: Sequence[Pause], now: datetime) -> Actions:
    if claim.leaving or not claim.initialized:
        return
    expired = is_past_expiry(claim, now) and not expires_gracefully(pool)
    if shows_a_drain(claim):
        # Called off while no run was draining. Its deadline would cut short the next drain, weeks from now.
        yield from return_to_service()
    elif expired and not pauses:
        yield do.annotate({names.RETIRING: EXPIRED})
    else:
        moments = filter(None, (claim.expires_at, *(pause.until for pause in pauses)))
        recheck = min((moment - now for moment in moments if moment > now), default=None)
        if expired:
            yield Wait(WaitReason.PAUSED, f"{AWAITING_RESUME}, as the node has expired: {pauses[0]}", recheck)
        else:
            yield Wait(WaitReason.IN_SERVICE, "a reason to retire", recheck)


def expires_gracefully(pool: NodePool | None) -> bool:
    return pool is not None and pool.annotations.get(EXPIRY) == "graceful"


def expiry_drift(claim: NodeClaim, pool: NodePool, now: datetime) -> Problem | None:
    if expires_gracefully(pool) and claim.expires_at and now >= claim.expires_at:
        return Problem(EXPIRED, f"it expired at {format_time(claim.expires_at)}")
    return None
