"""VerticalPodAutoscalers, and the objects that stand between a pod and the workload that one targets."""

from typing import ClassVar

from pydantic import Field, field_validator

from domain.apis.meta import NamespacedObject, WireModel
from domain.apis.quantity import CPU, MEMORY, ResourceList, amount_of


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
