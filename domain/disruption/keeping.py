"""Why a node is kept, and the marks on a node itself that keep it from every voluntary disruption and from sleep."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from domain.apis import names
from domain.apis.core import Node
from domain.apis.launch_record import launch_record
from domain.apis.nodeclaim import NodeClaim


class KeepCause(StrEnum):
    """Why a node is not disrupted."""

    LEAVING = "AlreadyLeaving"
    IN_DECISION = "DisruptionInProgress"
    NOT_INITIALIZED = "NotInitialized"
    PAUSED = "Paused"
    DO_NOT_DISRUPT = "DoNotDisrupt"
    DELETE_LOCK = "DeleteLock"
    ASLEEP = "NodePoolAsleep"
    NO_NODE_POOL = "NoNodePool"
    POD_BLOCKS = "PodBlocksEviction"
    POD_PINNED = "PodPinnedToNode"
    POOL_NOT_READY = "NodePoolNotReady"
    REPLACEMENTS_FAILING = "ReplacementsFailing"
    DISABLED = "ConsolidationDisabled"
    RECENT_PODS = "WithinConsolidateAfter"
    NOT_EMPTY = "NotEmpty"
    PRICE_UNKNOWN = "PriceUnknown"
    STEP_FAILING = "StepFailing"
    HOUR_PAID = "HourAlreadyPaid"
    RATE = "MaxDisruptionsReached"
    UPGRADE_STOPPED = "UpgradeStopped"
    FIRST_UPGRADE = "AwaitingFirstUpgrade"
    # The rest are found only by simulating the node's removal.
    NO_PLACE = "PodsUnschedulable"
    TARGET_NOT_READY = "TargetNodeNotReady"
    CAPACITY_NEEDED = "CapacityNeededByOtherPods"
    BUFFER = "CapacityBufferNeedsRoom"
    LIMIT = "LimitReached"
    SCALING_DOWN = "NodePoolScalingDown"
    NO_SAVING = "NoSaving"
    SMALL_SAVING = "SavingBelowThreshold"
    SLOW_PAYBACK = "PaybackTooSlow"
    TOO_MANY_NODES = "TooManyReplacements"
    LOOP_GUARD = "EarlierMovesFailed"


@dataclass(frozen=True)
class Obstacle:
    """Why some candidates cannot be removed after all."""

    cause: KeepCause
    why: str
    # The nodes whose pods found no place.
    nodes: frozenset[str] = frozenset()


@dataclass(frozen=True)
class KeptNode:
    """Why a node is not a candidate. It is `blocked` if something prevents a disruption, as a pause does."""

    cause: KeepCause
    why: str
    blocked: bool = False
    # When it becomes a candidate by time alone, if no budget or `consolidateAfter` tells that.
    until: datetime | None = None


def node_protection(claim: NodeClaim, node: Node | None) -> KeptNode | None:
    if node and node.annotations.get(names.DO_NOT_DISRUPT) == "true":
        return KeptNode(KeepCause.DO_NOT_DISRUPT, f"it has {names.DO_NOT_DISRUPT}", blocked=True)
    if (lock := claim.annotations.get(names.DELETE_LOCK)) is not None:
        record = launch_record(claim)
        locked = "its instance" if record and record.mode == "instance" else "its LKE pool"
        return KeptNode(KeepCause.DELETE_LOCK, f"Linode has a {lock[:60] or 'delete'} lock on {locked}", blocked=True)
    return None
