"""Fills the gaps of a partial dump from what its pods show, since they would otherwise distort the estimate."""

from dataclasses import replace
from datetime import datetime

from domain.apis.meta import ObjectMeta
from domain.apis.nodepool import NodePool
from domain.apis.pod import Affinity, Pod, PodTemplate
from domain.apis.storage import PersistentVolumeClaim
from domain.apis.workloads import DaemonSet, DaemonSetSpec
from domain.cloudprovider.instance_types import Catalog
from domain.manifests.assembly import Assembly, assemble
from domain.manifests.inventory import Inventory
from domain.savings.node_pool import AssumedPool
from domain.scheduling.nodes.daemons import daemon_set_key

_INFERRED = "the input's pods"


def has_node_pool(inventory: Inventory) -> bool:
    return any(each.ours for each in inventory.of(NodePool))


def assemble_filled(inventory: Inventory, catalog: Catalog, now: datetime, assumed: AssumedPool | None) -> Assembly:
    """Builds the cluster, after adding to the inventory the assumed NodePool and what its running pods imply."""
    running = [pod for pod in inventory.of(Pod) if pod.spec.node_name and pod.active]
    notes = [*_add_daemon_sets(inventory, running), *_add_pvcs(inventory, running)]
    if assumed:
        inventory.add(assumed.node_pool, "the assumed NodePool")
        for node_class in assumed.node_classes:
            inventory.add(node_class, "the assumed NodePool")
    assembly = assemble(inventory, catalog, now)
    return replace(assembly, notes=[*notes, *assembly.notes])


def _add_daemon_sets(inventory: Inventory, running: list[Pod]) -> list[str]:
    known = {each.key for each in inventory.of(DaemonSet)}
    missing = {key: pod for pod in running if (key := daemon_set_key(pod)) and key not in known}
    for key, pod in missing.items():
        # The controller has replaced the template's node affinity with one that names the pod's node.
        spec = pod.spec.model_copy(update={"node_name": "", "affinity": Affinity()})
        metadata = ObjectMeta(namespace=pod.namespace, name=key.partition("/")[2])
        template = PodTemplate(metadata=ObjectMeta(labels=pod.labels), spec=spec)
        inventory.add(DaemonSet(metadata=metadata, spec=DaemonSetSpec(template=template)), _INFERRED)
    if not missing:
        return []
    return [f"DaemonSets that are missing are inferred from their pods: {len(missing):,}, such as {min(missing)}."]


def _add_pvcs(inventory: Inventory, running: list[Pod]) -> list[str]:
    known = {each.key for each in inventory.of(PersistentVolumeClaim)}
    missing = sorted({f"{pod.namespace}/{name}" for pod in running for name in pod.pvc_names} - known)
    for key in missing:
        namespace, _, name = key.partition("/")
        inventory.add(PersistentVolumeClaim(metadata=ObjectMeta(namespace=namespace, name=name)), _INFERRED)
    if not missing:
        return []
    return [
        "PersistentVolumeClaims that are missing are assumed to be of the default class, so a local volume among "
        f"them is not seen: {len(missing):,}, such as {missing[0]}."
    ]
