"""NodeClaim: the request for one node, and the record of how it is going."""

from contextlib import suppress
from datetime import datetime, timedelta

from pydantic import Field

from domain.apis import names
from domain.apis.duration import DurationText, format_duration, parse_duration, parse_nillable
from domain.apis.meta import Conditioned, Expression, KubeObject, Taint, Time, WireModel, format_time
from domain.apis.quantity import ResourceList

READY = "Ready"
LAUNCHED = "Launched"
REGISTERED = "Registered"
INITIALIZED = "Initialized"
CONSOLIDATABLE = "Consolidatable"
DRIFTED = "Drifted"
DISRUPTION_REASON = "DisruptionReason"
DRAINED = "Drained"
VOLUMES_DETACHED = "VolumesDetached"
INSTANCE_TERMINATING = "InstanceTerminating"
CONSISTENT_STATE_FOUND = "ConsistentStateFound"

# The value of `tenon/retiring` on a node that is drained because its pool sleeps.
SLEEP = "Sleep"

Annotations = dict[str, str | None]


class NodeClassRef(WireModel):
    group: str
    kind: str
    name: str

    @property
    def is_linode(self) -> bool:
        return self.group == names.LINODE and self.kind == names.NODE_CLASS_KIND


class NodeSpecification(WireModel):
    """What a NodePool's template and a NodeClaim's spec have in common."""

    node_class_ref: NodeClassRef
    requirements: tuple[Expression, ...] = ()
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()
    expire_after: DurationText = "720h"
    termination_grace_period: DurationText | None = None

    @property
    def lasting_taints(self) -> tuple[Taint, ...]:
        """The taints that a node keeps. Registration lifts the unregistered taint, wherever it is listed."""
        return tuple(taint for taint in self.taints if taint.key != names.UNREGISTERED_TAINT)


class ClaimResources(WireModel):
    requests: ResourceList = Field(default_factory=dict)


class NodeClaimSpec(NodeSpecification):
    resources: ClaimResources = ClaimResources()


class NodeClaimStatus(Conditioned):
    node_name: str = ""
    provider_id: str = Field(default="", alias="providerID")
    image_id: str = Field(default="", alias="imageID")
    capacity: ResourceList = Field(default_factory=dict)
    allocatable: ResourceList = Field(default_factory=dict)
    last_pod_event_time: Time | None = None


class NodeClaim(KubeObject):
    spec: NodeClaimSpec
    status: NodeClaimStatus = NodeClaimStatus()

    @property
    def ours(self) -> bool:
        return self.spec.node_class_ref.is_linode

    @property
    def pool_name(self) -> str:
        """Empty for a claim that a person made without a pool."""
        return self.labels.get(names.NODE_POOL, "")

    @property
    def instance_type(self) -> str:
        return self.labels.get(names.INSTANCE_TYPE, "")

    @property
    def launched(self) -> bool:
        return self.status.is_true(LAUNCHED)

    @property
    def registered(self) -> bool:
        return self.status.is_true(REGISTERED)

    @property
    def initialized(self) -> bool:
        return self.status.is_true(INITIALIZED)

    @property
    def retiring(self) -> str:
        """The reason for a voluntary drain, or empty when none is under way."""
        return self.annotations.get(names.RETIRING, "")

    @property
    def leaving(self) -> bool:
        return self.deleting or bool(self.retiring)

    @property
    def going_to_sleep(self) -> bool:
        return self.retiring == SLEEP and not self.deleting

    @property
    def grace_period(self) -> timedelta | None:
        """None while it is drained for sleep, or the deadline would delete protected pods every night."""
        return None if self.going_to_sleep else parse_nillable(self.spec.termination_grace_period)

    @property
    def expires_at(self) -> datetime | None:
        lifetime, created = parse_nillable(self.spec.expire_after), self.metadata.creation_timestamp
        return None if lifetime is None or created is None else created + lifetime


def deadline_once_running(claim: NodeClaim, now: datetime) -> datetime | None:
    """Returns the claim's termination deadline, or the one that it gets if its clock starts now."""
    if (stamped := termination_deadline(claim)) or claim.grace_period is None:
        return stamped
    start, left = claim.metadata.deletion_timestamp or now, claim.grace_period
    with suppress(ValueError):
        start, left = now, parse_duration(claim.annotations.get(names.GRACE_LEFT, ""))
    return (start + left).replace(microsecond=0)


def run_clock(claim: NodeClaim, now: datetime) -> Annotations:
    """The annotations to change so that the claim has its deadline. It is stamped once."""
    if termination_deadline(claim) or (deadline := deadline_once_running(claim, now)) is None:
        return {}
    return {names.TERMINATION_TIMESTAMP: format_time(deadline), names.GRACE_LEFT: None}


def stop_clock(claim: NodeClaim, paused_at: datetime) -> Annotations:
    if claim.grace_period is None:
        return {}
    deadline, deleted_at = termination_deadline(claim), claim.metadata.deletion_timestamp
    if deadline is None and deleted_at and names.GRACE_LEFT not in claim.annotations:
        # A deletion starts the clock, whether or not its deadline has been stamped.
        deadline = deleted_at + claim.grace_period
    if deadline is None:
        return {}
    left = min(max(deadline - paused_at, timedelta(0)), claim.grace_period)
    return {names.TERMINATION_TIMESTAMP: None, names.GRACE_LEFT: format_duration(left)}


def termination_deadline(claim: NodeClaim) -> datetime | None:
    try:
        deadline = datetime.fromisoformat(claim.annotations.get(names.TERMINATION_TIMESTAMP, ""))
    except ValueError:
        return None
    return deadline if deadline.tzinfo else None
