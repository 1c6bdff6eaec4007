"""The marks of the NodeClaim that `tenon doctor --launch` makes. The worker deletes it once the command stops."""

from datetime import datetime, timedelta

from domain.apis.duration import format_duration, parse_duration
from domain.apis.meta import Taint
from domain.apis.nodeclaim import NodeClaim

# The key of its taints, and of the annotation that says how long after its creation the claim is deleted. That is a
# duration and not a time, so that the clock of the machine which runs the command does not matter.
LAUNCH_CHECK = "tenon/launch-check"

NO_SCHEDULE = Taint(key=LAUNCH_CHECK, value="true", effect="NoSchedule")
NO_EXECUTE = Taint(key=LAUNCH_CHECK, value="true", effect="NoExecute")


def is_launch_check(claim: NodeClaim) -> bool:
    # The annotation alone is not enough, or one that was copied to a serving node's claim would delete it.
    return LAUNCH_CHECK in claim.annotations and any(taint.key == LAUNCH_CHECK for taint in claim.spec.taints)


def lifetime_annotation(lifetime: timedelta) -> dict[str, str]:
    return {LAUNCH_CHECK: format_duration(lifetime)}


def check_deadline(claim: NodeClaim) -> datetime | None:
    """Returns when the claim of a launch check is deleted, or None for any other claim."""
    created = claim.metadata.creation_timestamp
    if created is None or not is_launch_check(claim):
        return None
    try:
        return created + parse_duration(claim.annotations[LAUNCH_CHECK])
    except (ValueError, OverflowError):
        return created
