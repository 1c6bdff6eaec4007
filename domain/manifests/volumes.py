"""Works out how storage would stand once the input was applied to LKE: default classes set, and new PVCs bound."""

from collections.abc import Sequence
from dataclasses import dataclass

from domain.apis.meta import Expression, ObjectMeta
from domain.apis.pod import NodeSelector, NodeSelectorTerm
from domain.apis.storage import (
    CsiSource,
    PersistentVolume,
    PersistentVolumeClaim,
    PersistentVolumeSpec,
    PhaseStatus,
    StorageClass,
    VolumeNodeAffinity,
)
from domain.cloudprovider.capacity import LINODE_CSI_DRIVER
from domain.manifests.inventory import Inventory
from domain.manifests.models import DeclaredVolume

_LKE_DEFAULT_CLASS = "linode-block-storage-retain"
_LKE_CLASSES = ("linode-block-storage", _LKE_DEFAULT_CLASS)
_IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"
_OLD_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"


@dataclass(frozen=True)
class Storage:
    classes: list[StorageClass]
    pvcs: list[PersistentVolumeClaim]
    volumes: list[PersistentVolume]
    notes: list[str]


def settle_storage(inventory: Inventory, implied: Sequence[PersistentVolumeClaim]) -> Storage:
    """Binds the input's PVCs and those `implied` by templates. Where both have a name, the input's wins."""
    given = {each.name: each for each in inventory.of(StorageClass)}
    classes = {
        name: StorageClass(metadata=ObjectMeta(name=name), provisioner=LINODE_CSI_DRIVER) for name in _LKE_CLASSES
    } | given
    defaults = [name for name, each in given.items() if each.annotations.get(_IS_DEFAULT) == "true"]
    default = defaults[-1] if defaults else _LKE_DEFAULT_CLASS
    declared = inventory.of(DeclaredVolume)
    volumes: dict[str, PersistentVolume] = {each.name: each for each in declared}
    pvcs = {each.key: _with_class(each, default) for each in (*implied, *inventory.of(PersistentVolumeClaim))}
    taken = {pvc.spec.volume_name for pvc in pvcs.values()}
    free = [volume for volume in declared if volume.name not in taken]
    notes = set()
    for key, pvc in pvcs.items():
        storage_class = classes.get(pvc.spec.storage_class_name or "")
        if storage_class and storage_class.name not in given:
            notes.add(f"StorageClass {storage_class.name} is not in the input; LKE's own is assumed.")
        if pvc.spec.volume_name and not declared:
            notes.add("The input has no PersistentVolumes; each bound volume is assumed to be like its class.")
            volumes[pvc.spec.volume_name] = _provisioned(pvc.spec.volume_name, storage_class)
        # A PVC with a phase comes from a cluster, which has already bound it or left it pending.
        if pvc.status.phase:
            continue
        if pvc.spec.volume_name:
            pvcs[key] = _bound(pvc, pvc.spec.volume_name)
        elif volume := _take_suitable(free, pvc) or _provisioned_at_once(pvc, storage_class):
            volumes[volume.name] = volume
            pvcs[key] = _bound(pvc, volume.name)
    return Storage(list(classes.values()), list(pvcs.values()), list(volumes.values()), sorted(notes))


def _with_class(pvc: PersistentVolumeClaim, default: str) -> PersistentVolumeClaim:
    if pvc.spec.storage_class_name is not None:
        return pvc
    name = pvc.annotations.get(_OLD_CLASS_ANNOTATION, "" if pvc.spec.volume_name else default)
    return pvc.model_copy(update={"spec": pvc.spec.model_copy(update={"storage_class_name": name})})


def _take_suitable(free: list[DeclaredVolume], pvc: PersistentVolumeClaim) -> PersistentVolume | None:
    index = next((index for index, volume in enumerate(free) if volume.suits(pvc)), None)
    return None if index is None else free.pop(index)


def _provisioned_at_once(pvc: PersistentVolumeClaim, storage_class: StorageClass | None) -> PersistentVolume | None:
    if storage_class is None or storage_class.provisioner == _NO_PROVISIONER:
        return None
    # The slash keeps the name apart from any in the input.
    return _provisioned(pvc.key, storage_class) if storage_class.volume_binding_mode == "Immediate" else None


def _bound(pvc: PersistentVolumeClaim, name: str) -> PersistentVolumeClaim:
    metadata = pvc.metadata.model_copy(update={"annotations": {**pvc.annotations, _BIND_COMPLETED: "yes"}})
    spec = pvc.spec.model_copy(update={"volume_name": name})
    return pvc.model_copy(update={"metadata": metadata, "spec": spec, "status": PhaseStatus(phase="Bound")})


def _provisioned(name: str, storage_class: StorageClass | None) -> PersistentVolume:
    if storage_class is None:
        return PersistentVolume(metadata=ObjectMeta(name=name))
    terms = tuple(
        NodeSelectorTerm(
            match_expressions=tuple(
                Expression(key=each.key, operator="In", values=each.values) for each in term.match_label_expressions
            )
        )
        for term in storage_class.allowed_topologies
    )
    affinity = VolumeNodeAffinity(required=NodeSelector(node_selector_terms=terms) if terms else None)
    spec = PersistentVolumeSpec(csi=CsiSource(driver=storage_class.provisioner), node_affinity=affinity)
    return PersistentVolume(metadata=ObjectMeta(name=name), spec=spec)
