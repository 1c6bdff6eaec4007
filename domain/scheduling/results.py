"""What a round of scheduling decided."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from domain.apis.nodepool import NodePool
from domain.apis.pod import Pod
from domain.apis.quantity import Resources
from domain.cloudprovider.instance_types import InstanceType


class RefusalCause(StrEnum):
    """Why a pod gets no node, in the order in which the scheduler checks."""

    RESOURCE_CLAIM = "UnsupportedResourceClaim"
    INVALID_SELECTOR = "InvalidNodeSelector"
    VOLUME = "VolumeUnavailable"
    BUFFER_DEFERRED = "CapacityBufferDeferred"
    PURCHASES_WASTED = "PurchasesWasted"
    ASLEEP = "NodePoolAsleep"
    NO_NODE_POOL = "NoUsableNodePool"
    REQUIREMENTS = "IncompatibleRequirements"
    TAINT = "UntoleratedTaint"
    TOO_LARGE = "InsufficientResources"
    UNAVAILABLE = "InstanceTypesUnavailable"
    MIN_VALUES = "MinValuesNotMet"
    TOPOLOGY = "TopologyConflict"
    NODE_POOL_LIMIT = "NodePoolLimitReached"
    SPENDING_CAP = "SpendingCapReached"
    MAX_NODES = "MaxNodesReached"


@dataclass(frozen=True)
class Placement:
    """Pods that fit a node that exists or is starting."""

    # The claim's name while it has no Node.
    node: str
    # Empty for a node that Tenon does not manage.
    claim: str
    pods: tuple[Pod, ...]


@dataclass(frozen=True)
class Launch:
    """One node to buy."""

    pool: NodePool
    instance_type: InstanceType
    pods: tuple[Pod, ...] = ()
    # The values chosen for the pool's requirements on labels that no instance type decides.
    custom_labels: Mapping[str, str] = field(default_factory=dict)
    # What the pods and the node's DaemonSets ask for together.
    requests: Resources = field(default_factory=dict)
    min_values_relaxed: bool = False
    # On a round's first launch: the pods that the round bought nothing for because other nodes have room.
    elsewhere: tuple[Placement, ...] = ()
    # The buffer pods that it keeps room for.
    buffer_pods: tuple[Pod, ...] = ()


@dataclass(frozen=True)
class Refusal:
    """A pod that gets no node, and why."""

    pod: Pod
    cause: RefusalCause
    # The message for people.
    reason: str
    # The NodePool whose limit or spending cap was reached. Empty for the cluster's, and for other causes.
    limited_pool: str = ""

    @property
    def by_a_limit(self) -> bool:
        """Whether the pod would get a node if other nodes were removed."""
        return self.cause in (RefusalCause.NODE_POOL_LIMIT, RefusalCause.SPENDING_CAP, RefusalCause.MAX_NODES)


@dataclass(frozen=True)
class Results:
    launches: tuple[Launch, ...] = ()
    existing: tuple[Placement, ...] = ()
    unschedulable: tuple[Refusal, ...] = ()
    pools_without_instance_types: tuple[str, ...] = ()
    # Claims that static pools have too many of, the first to go first.
    surplus_claims: tuple[str, ...] = ()
    # The buffer pods that fit on existing nodes, and those that have none at all.
    buffer_placements: tuple[Placement, ...] = ()
    buffer_refusals: tuple[Refusal, ...] = ()

    @property
    def hourly_price(self) -> float:
        """What the launches cost."""
        return sum(launch.instance_type.hourly_price for launch in self.launches)
