"""A PersistentVolume with the fields that binding reads. The worker never binds: it sees the outcome."""

from domain.apis.meta import ObjectMeta
from domain.apis.storage import PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec


class DeclaredVolumeSpec(PersistentVolumeSpec):
    storage_class_name: str = ""
    access_modes: tuple[str, ...] = ()
    claim_ref: ObjectMeta | None = None


class DeclaredVolume(PersistentVolume):
    spec: DeclaredVolumeSpec = DeclaredVolumeSpec()

    def suits(self, claim: PersistentVolumeClaim) -> bool:
        if reserved := self.spec.claim_ref:
            return (reserved.namespace, reserved.name) == (claim.namespace, claim.name)
        same_class = self.spec.storage_class_name == claim.spec.storage_class_name
        return same_class and set(claim.spec.access_modes) <= set(self.spec.access_modes)
