"""Pods: what they ask for, where they may go, and how far along they are."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import Field, model_validator

from domain.apis.meta import (
    Conditioned,
    Expression,
    LabelSelector,
    NamespacedObject,
    ObjectMeta,
    OwnerReference,
    Taint,
    Time,
    Toleration,
    WireModel,
)
from domain.apis.quantity import ResourceList

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Named(WireModel):
    name: str = ""


class ResourceRequirements(WireModel):
    requests: ResourceList = Field(default_factory=dict)
    limits: ResourceList = Field(default_factory=dict)
    claims: tuple[Named, ...] = ()


class ContainerPort(WireModel):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = Field(default="", alias="hostIP")
    protocol: str = "TCP"


class Container(WireModel):
    name: str = ""
    resources: ResourceRequirements = ResourceRequirements()
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""


class NodeSelectorTerm(WireModel):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


class NodeSelector(WireModel):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class PreferredNodeTerm(WireModel):
    weight: int = 1
    preference: NodeSelectorTerm = NodeSelectorTerm()


class NodeAffinity(WireModel):
    required: NodeSelector | None = Field(default=None, alias=_REQUIRED)
    preferred: tuple[PreferredNodeTerm, ...] = Field(default=(), alias=_PREFERRED)


class PodAffinityTerm(WireModel):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class WeightedPodTerm(WireModel):
    weight: int = 1
    pod_affinity_term: PodAffinityTerm


class PodAffinity(WireModel):
    required: tuple[PodAffinityTerm, ...] = Field(default=(), alias=_REQUIRED)
    preferred: tuple[WeightedPodTerm, ...] = Field(default=(), alias=_PREFERRED)


class Affinity(WireModel):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class SpreadConstraint(WireModel):
    topology_key: str
    max_skew: int = 1
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    min_domains: int | None = None
    match_label_keys: tuple[str, ...] = ()
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


class ClaimSource(WireModel):
    claim_name: str


class VolumeClaimSpec(WireModel):
    storage_class_name: str | None = None
    volume_name: str = ""
    access_modes: tuple[str, ...] = ()


class VolumeClaimTemplate(WireModel):
    metadata: ObjectMeta = ObjectMeta()
    spec: VolumeClaimSpec = VolumeClaimSpec()


class EphemeralSource(WireModel):
    volume_claim_template: VolumeClaimTemplate = VolumeClaimTemplate()


class Volume(WireModel):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None


class PodResourceClaim(WireModel):
    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class PodSpec(WireModel):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: ResourceRequirements = ResourceRequirements()
    overhead: ResourceList = Field(default_factory=dict)
    node_name: str = ""
    node_selector: Mapping[str, str] = Field(default_factory=dict)
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    host_network: bool = False
    priority: int = 0
    priority_class_name: str = ""
    runtime_class_name: str = ""
    restart_policy: str = "Always"
    termination_grace_period_seconds: int = 30

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.tolerations)


class ContainerStatus(WireModel):
    name: str = ""
    resources: ResourceRequirements | None = None
    allocated_resources: ResourceList = Field(default_factory=dict)


class PodStatus(Conditioned):
    phase: str = "Pending"
    nominated_node_name: str = ""
    start_time: Time | None = None
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodResourceClaim, ...] = ()


class PodTemplate(WireModel):
    metadata: ObjectMeta = ObjectMeta()
    spec: PodSpec = PodSpec()


class Pod(NamespacedObject):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()
    # Whether its controller chose the node, in place of kube-scheduler.
    created_with_node_name: bool = Field(default=False, exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _note_who_chose_the_node(cls, data: Any) -> Any:
        # A binding leaves no entry in managedFields, so whoever owns the field created the pod with it.
        with suppress(KeyError, TypeError, AttributeError):
            owned = (each.get("fieldsV1", {}).get("f:spec", {}) for each in data["metadata"]["managedFields"])
            if any("f:nodeName" in fields for fields in owned):
                return {**data, "createdWithNodeName": True}
        return data

    @property
    def controller(self) -> OwnerReference | None:
        return next((owner for owner in self.metadata.owner_references if owner.controller), None)

    def owned_by(self, kind: str) -> bool:
        return any(owner.kind == kind for owner in self.metadata.owner_references)

    @property
    def belongs_to_node(self) -> bool:
        """DaemonSet and mirror pods come and go with their node, and never move."""
        return any(owner.kind in ("DaemonSet", "Node") for owner in self.metadata.owner_references)

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def active(self) -> bool:
        return not self.finished and not self.deleting

    @property
    def reschedulable(self) -> bool:
        """Whether the pod will need another node if its own goes."""
        # A StatefulSet makes the successor only once this pod is gone, so nothing else stands for it yet.
        awaits_successor = self.deleting and not self.finished and self.owned_by("StatefulSet")
        return (self.active or awaits_successor) and not self.belongs_to_node

    @property
    def unschedulable(self) -> bool:
        """Whether kube-scheduler has tried the pod and found it no node."""
        if self.spec.node_name or not self.active or self.belongs_to_node:
            return False
        scheduled = self.status.condition("PodScheduled")
        return scheduled is not None and scheduled.reason == "Unschedulable"

    @property
    def pvc_names(self) -> list[str]:
        return [
            volume.persistent_volume_claim.claim_name
            if volume.persistent_volume_claim
            else f"{self.name}-{volume.name}"
            for volume in self.spec.volumes
            if volume.persistent_volume_claim or volume.ephemeral
        ]
