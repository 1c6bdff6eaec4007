"""Nodes, and the small core kinds that Tenon reads: events, Leases and ConfigMaps."""

from collections.abc import Mapping

from pydantic import Field

from domain.apis.meta import Conditioned, KubeObject, NamespacedObject, Taint, Time, WireModel
from domain.apis.quantity import ResourceList


class Event(NamespacedObject):
    reason: str = ""
    message: str = ""
    last_timestamp: Time | None = None


class LeaseSpec(WireModel):
    holder_identity: str = ""
    lease_duration_seconds: int = 15
    renew_time: Time | None = None


class Lease(NamespacedObject):
    spec: LeaseSpec = LeaseSpec()


class NodeSpec(WireModel):
    provider_id: str = Field(default="", alias="providerID")
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class NodeInfo(WireModel):
    kubelet_version: str = ""


class NodeStatus(Conditioned):
    node_info: NodeInfo = NodeInfo()
    capacity: ResourceList = Field(default_factory=dict)
    allocatable: ResourceList = Field(default_factory=dict)


class Node(KubeObject):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def ready(self) -> bool:
        return self.status.is_true("Ready")

    @property
    def kubelet_version(self) -> str:
        return self.status.node_info.kubelet_version

    def has_taint(self, key: str) -> bool:
        return any(taint.key == key for taint in self.spec.taints)


class ConfigMap(NamespacedObject):
    data: Mapping[str, str] = Field(default_factory=dict)
