"""What a pod's volumes ask of its node: a place, and slots to attach them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from domain.apis import names
from domain.apis.meta import Expression
from domain.apis.pod import Pod
from domain.apis.requirements import Requirements
from domain.apis.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from domain.scheduling.pods.node_rules import NODE_NAME, term_requirements
from domain.state.cluster import Cluster

_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"


@dataclass(frozen=True)
class Attachments:
    # How many volumes no other pod uses, by CSI driver.
    private: tuple[tuple[str, int], ...] = ()
    # Volumes that take one slot however many of a node's pods use them, as (driver, PVC).
    shared: frozenset[tuple[str, str]] = frozenset()


NO_ATTACHMENTS = Attachments()


class Volumes:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._pvcs = {pvc.key: pvc for pvc in cluster.pvcs}
        self._volumes = {volume.name: volume for volume in cluster.volumes}
        self._classes = {each.name: each for each in cluster.storage_classes}

    def problem(self, pod: Pod) -> str | None:
        """Why no node, old or new, could mount the volumes of a pending pod."""
        for key in _pvc_keys(pod):
            pvc = self._pvcs.get(key)
            problem = "does not exist" if pvc is None else self._pvc_problem(pvc) or self._taken(pvc, pod)
            if problem:
                return f"its PersistentVolumeClaim {key} {problem}"
        return None

    def attachments(self, pod: Pod) -> Attachments:
        # Nearly every pod has a volume, for its token.
        if not pod.pvc_names:
            return NO_ATTACHMENTS
        mounted = [(driver, pvc.key) for pvc in self._pvcs_of(pod) if (driver := self._driver(pvc))]
        private = Counter(driver for driver, key in mounted if len(self._users.get(key, ())) <= 1)
        shared = frozenset((driver, key) for driver, key in mounted if len(self._users.get(key, ())) > 1)
        return Attachments(tuple(sorted(private.items())), shared)

    def places(self, pod: Pod) -> tuple[tuple[Requirements, ...], ...]:
        """For each volume that is tied to a place, the alternatives of which a node must meet one."""
        return tuple(dict.fromkeys(terms for pvc in self._pvcs_of(pod) if (terms := self._terms(pvc, pod))))

    def lasting_volumes(self, pod: Pod) -> list[PersistentVolume]:
        """The volumes that outlast the pod. An ephemeral volume is made afresh for each pod."""
        sources = filter(None, (each.persistent_volume_claim for each in pod.spec.volumes))
        pvcs = filter(None, (self._pvcs.get(f"{pod.namespace}/{each.claim_name}") for each in sources))
        return [self._volumes[pvc.spec.volume_name] for pvc in pvcs if pvc.spec.volume_name in self._volumes]

    @cached_property
    def _users(self) -> dict[str, list[Pod]]:
        users = defaultdict(list)
        for pod in self._cluster.pods:
            if pod.spec.volumes and not pod.finished:
                for key in _pvc_keys(pod):
                    users[key].append(pod)
        return users

    def _pvcs_of(self, pod: Pod) -> Iterator[PersistentVolumeClaim]:
        return (self._pvcs[key] for key in _pvc_keys(pod) if key in self._pvcs)

    def _class_of(self, pvc: PersistentVolumeClaim) -> StorageClass | None:
        return self._classes.get(pvc.spec.storage_class_name or "")

    def _pvc_problem(self, pvc: PersistentVolumeClaim) -> str | None:
        if pvc.deleting:
            return "is being deleted"
        if pvc.status.phase == "Lost":
            return "has lost its volume"
        if name := pvc.spec.volume_name:
            volume = self._volumes.get(name)
            if volume is None or volume.deleting:
                return (
                    f"is bound to PersistentVolume {name}, which {'is being deleted' if volume else 'does not exist'}"
                )
            return None if _BIND_COMPLETED in pvc.annotations else "is not fully bound yet"
        if not pvc.spec.storage_class_name:
            return "is not bound and has no StorageClass"
        storage_class = self._class_of(pvc)
        if storage_class is None:
            return f"names StorageClass {pvc.spec.storage_class_name}, which does not exist"
        if storage_class.volume_binding_mode != "WaitForFirstConsumer":
            return f"is not bound yet, and StorageClass {storage_class.name} binds before a node is chosen"
        if storage_class.provisioner == _NO_PROVISIONER:
            return f"is not bound, and StorageClass {storage_class.name} makes no volume for a new node"
        return None

    def _taken(self, pvc: PersistentVolumeClaim, pod: Pod) -> str | None:
        if "ReadWriteOncePod" not in pvc.spec.access_modes:
            return None
        holder = min(self._users.get(pvc.key, [pod]), key=lambda user: (not user.spec.node_name, user.key))
        return None if holder.key == pod.key else f"is ReadWriteOncePod, and pod {holder.key} has it"

    def _driver(self, pvc: PersistentVolumeClaim) -> str:
        if volume := self._volumes.get(pvc.spec.volume_name):
            return volume.spec.csi.driver if volume.spec.csi else ""
        storage_class = self._class_of(pvc)
        return storage_class.provisioner if storage_class else ""

    def _terms(self, pvc: PersistentVolumeClaim, pod: Pod) -> tuple[Requirements, ...]:
        if volume := self._volumes.get(pvc.spec.volume_name):
            return _volume_terms(
                volume,
                left_behind=bool(pod.spec.node_name) and not (pod.controller and volume in self.lasting_volumes(pod)),
            )
        selected = pvc.annotations.get(_SELECTED_NODE, "")
        if self._cluster.node(selected) and not pod.spec.node_name:
            return (Requirements.from_labels({NODE_NAME: selected}),)
        storage_class = self._class_of(pvc)
        return tuple(
            Requirements.from_expressions(
                Expression(key=each.key, operator="In", values=each.values) for each in term.match_label_expressions
            )
            for term in (storage_class.allowed_topologies if storage_class else ())
        )


def _pvc_keys(pod: Pod) -> list[str]:
    return [f"{pod.namespace}/{name}" for name in dict.fromkeys(pod.pvc_names)]


def _volume_terms(volume: PersistentVolume, *, left_behind: bool) -> tuple[Requirements, ...]:
    required = volume.spec.node_affinity.required
    terms = tuple(map(term_requirements, required.node_selector_terms if required else ()))
    # A disk that no successor will mount goes with its node, and must not stop the node's replacement.
    if left_behind and volume.is_local:
        return tuple(
            Requirements(tuple(entry for entry in term.entries if entry[0] not in (names.HOSTNAME, NODE_NAME)))
            for term in terms
        )
    return terms
