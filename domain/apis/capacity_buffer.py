"""CapacityBuffers, and the objects from which one takes the shape of its pods."""

from typing import ClassVar

from pydantic import Field

from domain.apis.meta import Conditioned, NamespacedObject, WireModel
from domain.apis.pod import Named, PodTemplate
from domain.apis.quantity import ResourceList

ACTIVE_CAPACITY = "buffer.x-k8s.io/active-capacity"


class ScalableRef(WireModel):
    api_group: str = ""
    kind: str = ""
    name: str = ""


class BufferSpec(WireModel):
    provisioning_strategy: str = ACTIVE_CAPACITY
    pod_template_ref: Named | None = None
    scalable_ref: ScalableRef | None = None
    replicas: int | None = None
    percentage: int | None = None
    limits: ResourceList = Field(default_factory=dict)


class BufferStatus(Conditioned):
    pod_template_ref: Named | None = None
    pod_template_generation: int | None = None
    replicas: int | None = None
    provisioning_strategy: str = ""


class CapacityBuffer(NamespacedObject):
    spec: BufferSpec = BufferSpec()
    status: BufferStatus = BufferStatus()


class StoredPodTemplate(NamespacedObject):
    template: PodTemplate = PodTemplate()


class ScalableSpec(WireModel):
    template: PodTemplate = PodTemplate()
    replicas: int | None = None


class Scalable(NamespacedObject):
    kind: ClassVar[str]
    spec: ScalableSpec = ScalableSpec()


class ScalableDeployment(Scalable):
    kind = "Deployment"


class ScalableStatefulSet(Scalable):
    kind = "StatefulSet"


class ScalableReplicaSet(Scalable):
    kind = "ReplicaSet"


SCALABLES: tuple[type[Scalable], ...] = (ScalableDeployment, ScalableStatefulSet, ScalableReplicaSet)
