"""The kinds that only the offline commands read. The worker sees their outcome: pods, priorities and bound volumes."""

from typing import ClassVar

from domain.apis.meta import Conditioned, KubeObject, LabelSelector, NamespacedObject, ObjectMeta, WireModel
from domain.apis.pod import PodTemplate, VolumeClaimTemplate
from domain.apis.storage import PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec
from domain.apis.workloads import DeploymentOutline, RolloutSpec


class Ordinals(WireModel):
    start: int = 0


class WorkloadSpec(RolloutSpec):
    template: PodTemplate
    selector: LabelSelector | None = None
    ordinals: Ordinals = Ordinals()
    volume_claim_templates: tuple[VolumeClaimTemplate, ...] = ()
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False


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

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


class Deployment(Workload):
    kind = "Deployment"
    revision_labels = ("pod-template-hash",)

    @property
    def outline(self) -> DeploymentOutline:
        return DeploymentOutline(metadata=self.metadata, spec=self.spec)


class ReplicaSet(Workload):
    kind = "ReplicaSet"


class StatefulSet(Workload):
    kind = "StatefulSet"
    revision_labels = ("controller-revision-hash",)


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


class ScaleTarget(WireModel):
    kind: str = ""
    name: str = ""


class AutoscalerSpec(WireModel):
    scale_target_ref: ScaleTarget = ScaleTarget()
    min_replicas: int = 1


class HorizontalPodAutoscaler(NamespacedObject):
    spec: AutoscalerSpec = AutoscalerSpec()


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
