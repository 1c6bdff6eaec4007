"""What a lifecycle decision reads, and what it may ask for. An activity applies the actions in order."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum

from domain.apis.conditions import CLAIM_READY_WHEN
from domain.apis.core import Node
from domain.apis.deletion_reason import DeletionCause, DeletionReason
from domain.apis.meta import Condition, Json, KubeObject
from domain.apis.nodeclaim import NodeClaim
from domain.apis.patches import annotations_patch, status_patch
from domain.apis.records import EventKind
from domain.state.breakers import PoolHealth
from domain.state.learned import State
from domain.state.timing import Timing


@dataclass(frozen=True)
class Observed:
    """A claim and its Node, as a step has just read or written them."""

    claim: NodeClaim
    node: Node | None
    timing: Timing

    def time_left(self, allowed: timedelta, now: datetime, *, after: str) -> timedelta:
        """Returns what is left of a time that runs from a condition's last change, or else the claim's creation."""
        condition = self.claim.status.condition(after)
        start = (condition and condition.last_transition_time) or self.claim.metadata.creation_timestamp or now
        # Kubernetes cuts timestamps to the second, and no deadline may come early.
        return start + timedelta(seconds=1) + allowed - now


class WaitReason(StrEnum):
    PAUSED = "Paused"
    CONFLICT = "Conflict"
    STEP_FAILING = "StepFailing"
    LINODE_ERROR = "LinodeError"
    RATE_LIMITED = "RateLimited"
    CREATE_QUEUED = "CreateQueued"
    CREATE_UNRESOLVED = "CreateUnresolved"
    CLUSTER_NOT_JOINABLE = "ClusterNotJoinable"
    MACHINE_STARTING = "MachineStarting"
    NOT_REGISTERED = "NotRegistered"
    NOT_INITIALIZED = "NotInitialized"
    IN_SERVICE = "InService"
    PODS_MOVING = "PodsMoving"
    PODS_LEAVING = "PodsLeaving"
    LATE_PODS = "LatePods"
    VOLUMES_ATTACHED = "VolumesAttached"
    MACHINE_LOCKED = "MachineLocked"
    MACHINE_DELETING = "MachineDeleting"


@dataclass(frozen=True)
class Wait:
    """Ends the step, which runs again on a signal or after `recheck`. A step that ends without one is done."""

    reason: WaitReason
    # Completes "waiting for ...".
    message: str
    recheck: timedelta | None = None
    # No watch will tell when the wait ends.
    polling: bool = False
    deadline: datetime | None = None
    # Completes "At <deadline> ...", or else says why there is no deadline.
    at_deadline: str = ""

    def until(self, deadline: datetime | None, then: str) -> "Wait":
        return replace(self, deadline=deadline, at_deadline=then)


class Request:
    """A call to Linode, which the step makes before it asks for the next decision."""


@dataclass(frozen=True)
class Happened:
    """Adds a sentence to the node's page."""

    text: str
    kind: EventKind = EventKind.PROGRESS


@dataclass(frozen=True)
class PatchClaim:
    change: Callable[[NodeClaim], Json]
    # If the claim has changed since it was observed, the step then ends instead of asking `change` again.
    if_unchanged: bool = False


@dataclass(frozen=True)
class SetStatus:
    conditions: Sequence[Condition] = ()
    without: Collection[str] = ()
    fields: Mapping[str, object] = field(default_factory=dict)
    # Leaves alone a claim that names another machine by now.
    if_provider_id: str | None = None

    def patch(self, claim: NodeClaim, now: datetime) -> Json:
        if self.if_provider_id not in (None, claim.status.provider_id):
            return {}
        return status_patch(claim, claim.status, self.conditions, CLAIM_READY_WHEN, now, self.without, self.fields)


@dataclass(frozen=True)
class DeleteClaim:
    reason: DeletionReason
    # A write just before may have found that the drain was called off.
    if_retiring: bool = False


@dataclass(frozen=True)
class PatchNode:
    change: Callable[[Node], Json]


class RemoveNode:
    """Releases and deletes the Node of a machine that has gone."""


class RevokeToken:
    """Revokes the bootstrap token, if the claim's machine was given one."""


@dataclass(frozen=True)
class RecordEvent:
    about: KubeObject | None
    reason: str
    message: str
    warning: bool = True


@dataclass(frozen=True)
class UpdateState:
    change: Callable[[State], State]


@dataclass(frozen=True)
class UpdateHealth:
    """Changes what is remembered of the launches of the claim's NodePool."""

    change: Callable[[PoolHealth], PoolHealth]


Write = PatchClaim | SetStatus | DeleteClaim | PatchNode | RemoveNode | RevokeToken | UpdateState | UpdateHealth
Action = Write | RecordEvent | Happened | Wait | Request
Actions = Iterator[Action]

NO_TIME = timedelta(0)
GIVEN_UP = "Tenon gives up: it deletes the NodeClaim and any machine, and plans its pods again"
ANOTHER_WRITER = Wait(WaitReason.CONFLICT, "another writer to finish with the NodeClaim", recheck=NO_TIME)


def annotate(annotations: Mapping[str, str | None]) -> PatchClaim:
    return PatchClaim(lambda claim: annotations_patch(claim, annotations))


def give_up(claim: NodeClaim, cause: DeletionCause, why: str) -> Actions:
    """Deletes a claim that will not become a useful node, so that its pods are planned again."""
    yield RecordEvent(claim, cause.value, why)
    yield DeleteClaim(DeletionReason(cause, why))
