"""What is remembered of a launch that failed, so that the next goes elsewhere and the third in a row is the last."""

from datetime import datetime, timedelta

from domain.apis.launch_check import is_launch_check
from domain.apis.launch_record import launch_record
from domain.nodeclaim import actions as do
from domain.nodeclaim.actions import Actions, Observed
from domain.state.learned import Avoidance


def avoid(seen: Observed, instance_type: str, pool_name: str, why: str, now: datetime) -> do.UpdateState:
    """Avoids an instance type that Linode would not sell. Asking again costs nothing, so the time does not grow."""
    avoidance = Avoidance(plan=instance_type, node_pool=pool_name, until=now + seen.timing.avoid_plan, reason=why)
    return do.UpdateState(lambda state: state.avoiding(avoidance, now))


def count_failure(seen: Observed, why: str, now: datetime, resource: str = "") -> do.UpdateHealth:
    """Counts a machine that was bought in vain against its pool and against the workloads that it was bought for."""
    claim, cooldown = seen.claim, seen.timing.breaker_hold
    return do.UpdateHealth(
        lambda health: health.after_failed_launch(claim, resource, why, now, cooldown).after_waste(
            claim, why, now, cooldown, now
        )
    )


def move_on(seen: Observed, why: str, deadline: timedelta, now: datetime) -> Actions:
    """Counts a machine that missed a deadline, and makes its instance type the last choice for a while."""
    claim, record, base = seen.claim, launch_record(seen.claim), seen.timing.avoid_plan
    # A pool that never gets its Linode may be how LKE says "sold out". A plain Linode's trouble may be its class's.
    sold_out = not claim.launched and record is not None and record.mode == "lke"
    avoidance = Avoidance(
        plan=(record and record.plan) or claim.instance_type,
        node_pool="" if sold_out else claim.pool_name,
        # Long enough for two other instance types to miss the same deadline.
        until=now + base + 2 * deadline,
        reason=why,
        failures=1,
        failed_at=now.replace(microsecond=0),
        unavailable_until=now if claim.launched else now + base,
    )
    # A claim without a pool, or a launch check, says nothing of what pools buy, unless its instance type is sold out.
    if (claim.pool_name and not is_launch_check(claim)) or sold_out:
        yield do.UpdateState(lambda state: state.avoiding(avoidance, now, claim.metadata.creation_timestamp))
    yield count_failure(seen, why, now)
