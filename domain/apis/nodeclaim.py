"""NodeClaim: the request for one node, and the record of how it is going."""

from datetime import datetime, timedelta

from pydantic import Field

from domain.apis import names
from domain.apis.duration import DurationText, parse_nillable
from domain.apis.meta import Conditioned, Expression, KubeObject, Taint, Time, WireModel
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
    def grace_period(self) -> timedelta | None:
        return parse_nillable(self.spec.termination_grace_period)

    @property
    def expires_at(self) -> datetime | None:
        lifetime, created = parse_nillable(self.spec.expire_after), self.metadata.creation_timestamp
        return None if lifetime is None or created is None else created + lifetime
