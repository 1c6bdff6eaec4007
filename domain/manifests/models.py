"""The kinds that only the offline commands read. The worker sees their outcome: pods, priorities and bound volumes."""

from typing import ClassVar

from domain.apis.meta import Conditioned, KubeObject, LabelSelector, NamespacedObject, ObjectMeta, WireModel
from domain.apis.pod import Pod, PodTemplate, VolumeClaimTemplate
from domain.apis.storage import PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec
from domain.apis.workloads import DeploymentOutline, RolloutSpec


class Ordinals(WireModel):
    start: int = 0


class Partition(WireModel):
    partition: int = 0


class UpdateStrategy(WireModel):
    type: str = "RollingUpdate"
    rolling_update: Partition = Partition()


class WorkloadSpec(RolloutSpec):
    template: PodTemplate
    selector: LabelSelector | None = None
    ordinals: Ordinals = Ordinals()
    volume_claim_templates: tuple[VolumeClaimTemplate, ...] = ()
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    paused: bool = False
    update_strategy: UpdateStrategy = UpdateStrategy()


class WorkloadStatus(Conditioned):
    succeeded: int = 0


class Workload(NamespacedObject):
    kind: ClassVar[str]
    # Labels that the controller gives all the pods of one revision, and that `matchLabelKeys` often names.
    revision_labels: ClassVar[tuple[str, ...]] = ()

    spec: WorkloadSpec
    status: WorkloadStatus = WorkloadStatus()

    @property
    def wanted(self) -> int:
        """Returns how many pods run at once."""
        return 1 if self.spec.replicas is None else self.spec.replicas

    @property
    def why_no_pods(self) -> str:
        return "it has no replicas"

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.kind, self.namespace, self.name

    def replaces(self, pod: Pod) -> bool:
        """Whether the controller replaces this pod when the template changes."""
        return False

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


class Deployment(Workload):
    kind = "Deployment"
    revision_labels = ("pod-template-hash",)

    @property
    def outline(self) -> DeploymentOutline:
        return DeploymentOutline(metadata=self.metadata, spec=self.spec)

    def replaces(self, pod: Pod) -> bool:
        return not self.spec.paused


class ReplicaSet(Workload):
    kind = "ReplicaSet"


class StatefulSet(Workload):
    kind = "StatefulSet"
    revision_labels = ("controller-revision-hash",)

    def replaces(self, pod: Pod) -> bool:
        strategy = self.spec.update_strategy
        first = self.spec.ordinals.start + strategy.rolling_update.partition
        return strategy.type != "OnDelete" and ordinal_of(pod) >= first


def ordinal_of(pod: Pod) -> int:
    """Returns the number that ends the name of a StatefulSet's pod, or -1 if there is none."""
    suffix = pod.name.rpartition("-")[2]
    return int(suffix) if suffix.isdecimal() else -1


class Job(Workload):
    kind = "Job"
    revision_labels = ("job-name", "batch.kubernetes.io/job-name")

    @property
    def wanted(self) -> int:
        if self.spec.suspend or self.status.is_true("Complete") or self.status.is_true("Failed"):
            return 0
        if self.spec.completions is None:
            return 0 if self.status.succeeded else self.spec.parallelism
        return max(0, min(self.spec.parallelism, self.spec.completions - self.status.succeeded))

    @property
    def why_no_pods(self) -> str:
        if self.spec.suspend:
            return "it is suspended"
        return "it has finished" if self.spec.parallelism else "its parallelism is 0"


class ScaleTarget(WireModel):
    kind: str = ""
    name: str = ""


class AutoscalerSpec(WireModel):
    scale_target_ref: ScaleTarget = ScaleTarget()
    min_replicas: int = 1
    max_replicas: int | None = None


class HorizontalPodAutoscaler(NamespacedObject):
    spec: AutoscalerSpec = AutoscalerSpec()

    @property
    def target(self) -> tuple[str, str, str]:
        """Returns the `identity` of the workload that it scales."""
        return self.spec.scale_target_ref.kind, self.namespace, self.spec.scale_target_ref.name


class PriorityClass(KubeObject):
    value: int = 0
    global_default: bool = False


class DeclaredVolumeSpec(PersistentVolumeSpec):
    storage_class_name: str = ""
    access_modes: tuple[str, ...] = ()
    claim_ref: ObjectMeta | None = None


class DeclaredVolume(PersistentVolume):
    """A PersistentVolume with the fields that binding reads."""

    spec: DeclaredVolumeSpec = DeclaredVolumeSpec()

    def suits(self, pvc: PersistentVolumeClaim) -> bool:
        if reserved := self.spec.claim_ref:
            return (reserved.namespace, reserved.name) == (pvc.namespace, pvc.name)
        same_class = self.spec.storage_class_name == pvc.spec.storage_class_name
        return same_class and set(pvc.spec.access_modes) <= set(self.spec.access_modes)
