"""Why Tenon deleted a NodeClaim: a cause for code, and a sentence for people. A person's deletion has neither."""

import re
from dataclasses import dataclass
from enum import StrEnum

from domain.apis import names
from domain.apis.decision import decision_of
from domain.apis.nodeclaim import NodeClaim

# Release 0.1.0 stored only the sentence.
_OLD_REPAIR = re.compile(r"repair: (\w+)")
_OLD_MACHINE_GONE = re.compile(r"Linode \d+ no longer exists")


class DeletionCause(StrEnum):
    """Those of a launch that failed are also the reasons of their events."""

    INSUFFICIENT_CAPACITY = "InsufficientCapacityError"
    NODECLASS_NOT_READY = "NodeClassNotReady"
    INVALID_TAINTS = "TaintValidationFailed"
    LAUNCH_FAILED = "LaunchFailed"
    LAUNCH_TIMEOUT = "LaunchTimeout"
    REGISTRATION_TIMEOUT = "RegistrationTimeout"
    INITIALIZATION_TIMEOUT = "InitializationTimeout"
    UNHEALTHY = "Unhealthy"
    GARBAGE_COLLECTED = "GarbageCollected"
    NODE_DELETED = "NodeDeleted"
    DECISION_UNDONE = "DecisionUndone"
    DRAINED = "Drained"
    CHECK_ENDED = "LaunchCheckEnded"
    UNKNOWN = "Unknown"


@dataclass(frozen=True)
class DeletionReason:
    cause: DeletionCause
    message: str
    # For a repair, the type of the Node's condition.
    condition: str = ""

    def to_annotations(self) -> dict[str, str]:
        cause = f"{self.cause}/{self.condition}" if self.condition else self.cause.value
        return {names.DELETION_REASON: self.message, names.DELETION_CAUSE: cause}


def deletion_reason(claim: NodeClaim) -> DeletionReason | None:
    message = claim.annotations.get(names.DELETION_REASON)
    if not message:
        return None
    cause, _, condition = claim.annotations.get(names.DELETION_CAUSE, "").partition("/")
    if cause in list(DeletionCause):
        return DeletionReason(DeletionCause(cause), message, condition)
    if repair := _OLD_REPAIR.match(message):
        return DeletionReason(DeletionCause.UNHEALTHY, message, repair[1])
    gone = _OLD_MACHINE_GONE.match(message)
    return DeletionReason(DeletionCause.GARBAGE_COLLECTED if gone else DeletionCause.UNKNOWN, message)


def leaving_because(claim: NodeClaim) -> str:
    """Returns the sentence that says why the claim is leaving, or nothing if it stays."""
    if claim.deleting:
        return claim.annotations.get(names.DELETION_REASON) or "the NodeClaim or its NodePool was deleted"
    decision = decision_of(claim)
    return decision.summary if decision and decision.reason == claim.retiring else claim.retiring
