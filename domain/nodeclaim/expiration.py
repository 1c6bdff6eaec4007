"""Graceful expiry: an expired node counts as drifted, and so is replaced first and within budgets."""

from datetime import datetime

from domain.apis.conditions import Problem
from domain.apis.meta import format_time
from domain.apis.names import EXPIRY
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodepool import NodePool


def expires_gracefully(pool: NodePool | None) -> bool:
    return pool is not None and pool.annotations.get(EXPIRY) == "graceful"


def expiry_drift(claim: NodeClaim, pool: NodePool, now: datetime) -> Problem | None:
    if expires_gracefully(pool) and claim.expires_at and now >= claim.expires_at:
        return Problem("Expired", f"it expired at {format_time(claim.expires_at)}")
    return None
