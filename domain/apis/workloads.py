"""The objects around pods that shape a plan: DaemonSets, Deployments, budgets and admission defaults."""

import math
import re
from collections.abc import Mapping

from pydantic import Field

from domain.apis.meta import KubeObject, LabelSelector, NamespacedObject, Toleration, WireModel
from domain.apis.pod import PodTemplate
from domain.apis.quantity import ResourceList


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


class RollingUpdate(WireModel):
    max_surge: int | str = "25%"


class Strategy(WireModel):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()


class RolloutSpec(WireModel):
    template: PodTemplate = PodTemplate()
    replicas: int | None = None
    strategy: Strategy = Strategy()
    min_ready_seconds: int = 0
    progress_deadline_seconds: int = 600


class DeploymentOutline(NamespacedObject):
    spec: RolloutSpec = RolloutSpec()

    @property
    def replicas(self) -> int:
        return 1 if self.spec.replicas is None else self.spec.replicas

    @property
    def most_extra_pods(self) -> int:
        surge = self.spec.strategy.rolling_update.max_surge
        if isinstance(surge, int):
            return surge
        percent = re.fullmatch(r"([0-9]{1,9})%", surge)
        return math.ceil(max(self.replicas, 1) * int(percent[1]) / 100) if percent else 0
