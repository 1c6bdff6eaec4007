"""What became of the replacement of a decision that was undone."""

from enum import StrEnum

from domain.apis.launch_record import launch_record
from domain.apis.nodeclaim import NodeClaim


class ReplacementOutcome(StrEnum):
    NOT_BOUGHT = "NotBought"
    MAYBE_BOUGHT = "MaybeBought"
    DELETED = "Deleted"
    DRAINING = "Draining"
    KEPT = "Kept"


SENTENCES = {
    ReplacementOutcome.NOT_BOUGHT: "was not bought",
    ReplacementOutcome.MAYBE_BOUGHT: "had already been requested from Linode, and any machine that it gets is deleted",
    ReplacementOutcome.DELETED: "had already been bought, and is deleted again",
    ReplacementOutcome.DRAINING: "had already been bought, and is drained once the pause ends",
    ReplacementOutcome.KEPT: "had already been bought, and stays as an ordinary node",
}


def replacement_outcome(claim: NodeClaim | None, last_create: str = "") -> ReplacementOutcome:
    """Returns what became of it. For a claim that has gone, `last_create` is the outcome of its last create call."""
    if claim:
        last_create = record.outcome if (record := launch_record(claim)) else ""
    if last_create == "sent":
        return ReplacementOutcome.MAYBE_BOUGHT
    if last_create != "created":
        return ReplacementOutcome.NOT_BOUGHT
    if claim is None or claim.deleting:
        return ReplacementOutcome.DELETED
    return ReplacementOutcome.DRAINING if claim.retiring else ReplacementOutcome.KEPT
