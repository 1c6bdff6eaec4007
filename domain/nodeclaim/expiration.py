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
from domain.nodeclaim.drain import AWAITING_RESUME, until_resumed
from domain.nodeclaim.termination import awaiting_unlock, return_to_service, shows_a_drain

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
    elif expired and (lock := claim.annotations.get(names.DELETE_LOCK)):
        yield awaiting_unlock(f"{lock}, which keeps the node although it has expired")
    elif expired and not pauses:
        yield do.annotate({names.RETIRING: EXPIRED})
    else:
        moments = filter(None, (claim.expires_at, *(pause.until for pause in pauses)))
        recheck = min((moment - now for moment in moments if moment > now), default=None)
        if expired:
            wait = Wait(WaitReason.PAUSED, f"{AWAITING_RESUME}, as the node has expired: {pauses[0]}", recheck)
            yield until_resumed(wait, pauses)
        else:
            yield Wait(WaitReason.IN_SERVICE, "a reason to retire", recheck).until(*_expiry(claim, pool, now))


def _expiry(claim: NodeClaim, pool: NodePool | None, now: datetime) -> tuple[datetime | None, str]:
    if claim.expires_at is None:
        return None, "the node never expires"
    if not expires_gracefully(pool):
        return claim.expires_at, "it expires, and is drained and deleted unless disruption is paused"
    if is_past_expiry(claim, now):
        return None, f"with {EXPIRY}: graceful, an expired node stays until it can be replaced"
    return claim.expires_at, "it expires, and from then on counts as drifted"


def expires_gracefully(pool: NodePool | None) -> bool:
    return pool is not None and pool.annotations.get(EXPIRY) == "graceful"


def expiry_drift(claim: NodeClaim, pool: NodePool, now: datetime) -> Problem | None:
    if expires_gracefully(pool) and claim.expires_at and now >= claim.expires_at:
        return Problem(EXPIRED, f"it expired at {format_time(claim.expires_at)}")
    return None
