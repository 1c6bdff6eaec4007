"""Ends the claim of `tenon doctor --launch`. It is deleted outright, so no pause, budget or sleep can keep it."""

from dataclasses import replace
from datetime import datetime

from domain.apis.deletion_reason import DeletionCause, DeletionReason
from domain.apis.launch_check import check_deadline
from domain.apis.launch_record import launch_record
from domain.apis.nodeclaim import NodeClaim
from domain.nodeclaim.actions import NO_TIME, Actions, DeleteClaim, Wait, give_up
from domain.scheduling.limits import over_limit
from domain.state.cluster import Cluster
from domain.state.options import SchedulingOptions

CHECK_FINISHED = DeletionReason(DeletionCause.CHECK_ENDED, "tenon doctor --launch has ended")
_ABANDONED = DeletionReason(DeletionCause.CHECK_ENDED, "tenon doctor --launch stopped renewing its NodeClaim")


def end_if_abandoned(claim: NodeClaim, now: datetime) -> Actions:
    if (deadline := check_deadline(claim)) and now >= deadline:
        yield DeleteClaim(_ABANDONED)


def end_if_over_limit(claim: NodeClaim, cluster: Cluster, options: SchedulingOptions) -> Actions:
    """Checks the limits before the purchase, since `scheduling` may have used them up after the command looked."""
    others = replace(cluster, node_claims=[each for each in cluster.node_claims if each.name != claim.name])
    if not claim.leaving and launch_record(claim) is None and (why := over_limit(claim, others, options)):
        yield from give_up(claim, DeletionCause.LAUNCH_FAILED, why)


def until_check_deadline(wait: Wait, claim: NodeClaim, now: datetime) -> Wait:
    """Shortens a wait of a launch check's claim, so that its workflow wakes in time to delete it."""
    if claim.deleting or (deadline := check_deadline(claim)) is None:
        return wait
    left = max(deadline - now, NO_TIME)
    shortened = replace(wait, recheck=left if wait.recheck is None else min(wait.recheck, left))
    return shortened.until(deadline, "the NodeClaim is deleted, unless tenon doctor --launch still runs and renews it")
