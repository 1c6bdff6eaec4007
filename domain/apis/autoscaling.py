"""VerticalPodAutoscalers and CapacityBuffers, with the workloads that they refer to."""

from typing import ClassVar

from pydantic import Field, field_validator

from domain.apis.meta import Conditioned, NamespacedObject, WireModel
from domain.apis.pod import Named, PodTemplate
from domain.apis.quantity import CPU, MEMORY, ResourceList, amount_of

ACTIVE_CAPACITY = "buffer.x-k8s.io/active-capacity"


class CpuBoost(WireModel):
    type: str = ""
    factor: int = 1
    # In millicores.
    quantity: int = 0

    @field_validator("quantity", mode="before")
    @classmethod
    def _as_millicores(cls, quantity: object) -> int:
        return amount_of(CPU, str(quantity))


class StartupBoost(WireModel):
    cpu: CpuBoost = CpuBoost()


class ContainerPolicy(WireModel):
    container_name: str = ""
    mode: str = "Auto"
    min_allowed: ResourceList = Field(default_factory=dict)
    max_allowed: ResourceList = Field(default_factory=dict)
    controlled_resources: tuple[str, ...] = (CPU, MEMORY)
    startup_boost: StartupBoost | None = None


class ResourcePolicy(WireModel):
    container_policies: tuple[ContainerPolicy, ...] = ()


class UpdatePolicy(WireModel):
    update_mode: str = "Recreate"


class TargetRef(WireModel):
    kind: str = ""
    name: str = ""


class VpaSpec(WireModel):
    target_ref: TargetRef = TargetRef()
    update_policy: UpdatePolicy = UpdatePolicy()
    resource_policy: ResourcePolicy = ResourcePolicy()
    startup_boost: StartupBoost = StartupBoost()


class ContainerRecommendation(WireModel):
    container_name: str = ""
    target: ResourceList = Field(default_factory=dict)


class Recommendation(WireModel):
    container_recommendations: tuple[ContainerRecommendation, ...] = ()


class VpaStatus(WireModel):
    recommendation: Recommendation = Recommendation()


class VerticalPodAutoscaler(NamespacedObject):
    spec: VpaSpec = VpaSpec()
    status: VpaStatus = VpaStatus()


class PodOwner(NamespacedObject):
    """Read only for its own owner."""

    kind: ClassVar[str]


class ReplicaSetOwner(PodOwner):
    kind = "ReplicaSet"


class JobOwner(PodOwner):
    kind = "Job"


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
