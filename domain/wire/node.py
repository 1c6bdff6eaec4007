"""Nodes."""

from pydantic import Field

from domain.wire.meta import Conditioned, KubeObject, Taint, WireModel
from domain.wire.quantity import ResourceList


class NodeSpec(WireModel):
    provider_id: str = Field(default="", alias="providerID")
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class NodeStatus(Conditioned):
    capacity: ResourceList = Field(default_factory=dict)
    allocatable: ResourceList = Field(default_factory=dict)


class Node(KubeObject):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def ready(self) -> bool:
        return self.status.is_true("Ready")

    def has_taint(self, key: str) -> bool:
        return any(taint.key == key for taint in self.spec.taints)
