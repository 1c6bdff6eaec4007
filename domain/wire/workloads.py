"""The objects around pods that shape a plan: DaemonSets, disruption budgets and admission defaults."""

from collections.abc import Mapping

from pydantic import Field

from domain.wire.meta import KubeObject, LabelSelector, NamespacedObject, Toleration, WireModel
from domain.wire.pod import PodTemplate
from domain.wire.quantity import ResourceList


class Namespace(KubeObject):
    pass


class ServiceSpec(WireModel):
    selector: Mapping[str, str] = Field(default_factory=dict)


class Service(NamespacedObject):
    spec: ServiceSpec = ServiceSpec()


class DaemonSetSpec(WireModel):
    template: PodTemplate = PodTemplate()


class DaemonSet(NamespacedObject):
    spec: DaemonSetSpec = DaemonSetSpec()


class PodDisruptionBudgetSpec(WireModel):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = "IfHealthyBudget"


class PodDisruptionBudgetStatus(WireModel):
    disruptions_allowed: int = 0
    current_healthy: int | None = None
    desired_healthy: int = 0
    expected_pods: int = 0


class PodDisruptionBudget(NamespacedObject):
    spec: PodDisruptionBudgetSpec = PodDisruptionBudgetSpec()
    # Absent from a manifest that was never applied.
    status: PodDisruptionBudgetStatus | None = None


class LimitRangeItem(WireModel):
    type: str = ""
    default: ResourceList = Field(default_factory=dict)
    default_request: ResourceList = Field(default_factory=dict)
    max: ResourceList = Field(default_factory=dict)
    min: ResourceList = Field(default_factory=dict)


class LimitRangeSpec(WireModel):
    limits: tuple[LimitRangeItem, ...] = ()


class LimitRange(NamespacedObject):
    spec: LimitRangeSpec = LimitRangeSpec()


class RuntimeOverhead(WireModel):
    pod_fixed: ResourceList = Field(default_factory=dict)


class RuntimeScheduling(WireModel):
    node_selector: Mapping[str, str] = Field(default_factory=dict)
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(KubeObject):
    overhead: RuntimeOverhead = RuntimeOverhead()
    scheduling: RuntimeScheduling = RuntimeScheduling()
