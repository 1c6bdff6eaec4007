"""Volumes, as far as they decide where a pod may run and when a node may go."""

from domain.apis.meta import KubeObject, NamespacedObject, WireModel
from domain.apis.pod import NodeSelector, VolumeClaimSpec


class PhaseStatus(WireModel):
    phase: str = ""


class PersistentVolumeClaim(NamespacedObject):
    spec: VolumeClaimSpec = VolumeClaimSpec()
    status: PhaseStatus = PhaseStatus()


class CsiSource(WireModel):
    driver: str = ""


class PathSource(WireModel):
    path: str = ""


class VolumeNodeAffinity(WireModel):
    required: NodeSelector | None = None


class PersistentVolumeSpec(WireModel):
    csi: CsiSource | None = None
    local: PathSource | None = None
    host_path: PathSource | None = None
    node_affinity: VolumeNodeAffinity = VolumeNodeAffinity()


class PersistentVolume(KubeObject):
    spec: PersistentVolumeSpec = PersistentVolumeSpec()

    @property
    def is_local(self) -> bool:
        return bool(self.spec.local or self.spec.host_path)


class TopologyValues(WireModel):
    key: str
    values: tuple[str, ...] = ()


class TopologyTerm(WireModel):
    match_label_expressions: tuple[TopologyValues, ...] = ()


class StorageClass(KubeObject):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()


class AttachLimit(WireModel):
    count: int | None = None


class CsiDriverOnNode(WireModel):
    name: str
    allocatable: AttachLimit = AttachLimit()


class CsiNodeSpec(WireModel):
    drivers: tuple[CsiDriverOnNode, ...] = ()


class CsiNode(KubeObject):
    spec: CsiNodeSpec = CsiNodeSpec()


class AttachmentSource(WireModel):
    persistent_volume_name: str = ""


class VolumeAttachmentSpec(WireModel):
    node_name: str = ""
    source: AttachmentSource = AttachmentSource()


class VolumeAttachment(KubeObject):
    spec: VolumeAttachmentSpec = VolumeAttachmentSpec()
