"""Builds the cluster that the input describes, with a note for each gap that had to be filled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from domain.apis import autoscaling, names, storage, workloads
from domain.apis.core import Node
from domain.apis.devices import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from domain.apis.meta import Expression, ObjectMeta, OwnerReference
from domain.apis.nodeclaim import NodeClaim, NodeClassRef, NodeSpecification
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.nodepool import NodeOverlay, NodePool, NodePoolSpec, NodeTemplate
from domain.apis.pod import NodeSelector, NodeSelectorTerm, Pod
from domain.apis.storage import CsiNode
from domain.cloudprovider.capacity import LINODE_CSI_DRIVER
from domain.cloudprovider.instance_types import Catalog
from domain.explain.left_out import Skipped
from domain.manifests.expansion import expand, with_priorities
from domain.manifests.inventory import Inventory
from domain.manifests.models import DeclaredVolume, Deployment, Job, PriorityClass, ReplicaSet, StatefulSet, Workload
from domain.state.cluster import Cluster

_NAMESPACE_NAME = "kubernetes.io/metadata.name"

_LKE_DEFAULT_CLASS = "linode-block-storage-retain"
_LKE_CLASSES = ("linode-block-storage", _LKE_DEFAULT_CLASS)
_IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"
_OLD_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"


@dataclass(frozen=True)
class Assembly:
    cluster: Cluster
    notes: Sequence[str]
    skipped: Sequence[Skipped] = ()
    # The running workloads that the input changes, and the running pods that their new templates replace.
    rolled_out: Sequence[Workload] = ()
    replaced_pods: Sequence[Pod] = ()


def assemble(inventory: Inventory, catalog: Catalog, now: datetime) -> Assembly:
    notes = list(inventory.notes)
    node_pools = _node_pools(inventory, notes)
    node_claims = [node_claim for node_claim in inventory.of(NodeClaim) if node_claim.ours]
    cluster = Cluster(
        now=now,
        catalog=catalog,
        node_classes=_node_classes(inventory, node_pools, node_claims, notes),
        node_pools=node_pools,
        node_claims=node_claims,
        nodes=inventory.of(Node),
        daemon_sets=inventory.of(workloads.DaemonSet),
        deployments=[*inventory.of(workloads.DeploymentOutline), *(each.outline for each in inventory.of(Deployment))],
        pdbs=inventory.of(workloads.PodDisruptionBudget),
        limit_ranges=inventory.of(workloads.LimitRange),
        runtime_classes=inventory.of(workloads.RuntimeClass),
        csi_nodes=inventory.of(CsiNode),
        services=inventory.of(workloads.Service),
        overlays=inventory.of(NodeOverlay),
        autoscalers=inventory.of(autoscaling.VerticalPodAutoscaler),
        pod_owners=list(_pod_owners(inventory)),
        device_classes=inventory.of(DeviceClass),
        resource_claims=inventory.of(ResourceClaim),
        resource_claim_templates=inventory.of(ResourceClaimTemplate),
        resource_slices=inventory.of(ResourceSlice),
        buffers=inventory.of(autoscaling.CapacityBuffer),
        pod_templates=inventory.of(autoscaling.StoredPodTemplate),
        scalables=list(_scalables(inventory)) if inventory.of(autoscaling.CapacityBuffer) else (),
    )
    expansion = expand(inventory, cluster)
    storage = settle_storage(inventory, expansion.pvcs)
    cluster = replace(
        cluster,
        pods=with_priorities(expansion.pods, inventory.of(PriorityClass)),
        namespaces=_namespaces(inventory, expansion.pods),
        daemon_sets=list({each.key: each for each in (*cluster.daemon_sets, *expansion.daemon_sets)}.values()),
        pdbs=[_recounted(pdb, expansion.rolled_out) for pdb in cluster.pdbs],
        pvcs=storage.pvcs,
        volumes=storage.volumes,
        storage_classes=storage.classes,
    )
    notes += [*expansion.notes, *storage.notes, *_gaps(cluster)]
    skipped = [*inventory.skipped_workloads, *expansion.skipped]
    return Assembly(cluster, notes, skipped, expansion.rolled_out, expansion.replaced_pods)


def _recounted(pdb: workloads.PodDisruptionBudget, rolled_out: Sequence[Workload]) -> workloads.PodDisruptionBudget:
    """Drops a status that counts the pods from before a rollout."""
    selector = pdb.spec.selector
    labels = (each.spec.template.metadata.labels for each in rolled_out if each.namespace == pdb.namespace)
    return pdb.model_copy(update={"status": None}) if selector and any(map(selector.matches, labels)) else pdb


def region_of(inventory: Inventory) -> str | None:
    """Returns the region that the input's nodes are in, if they agree on one."""
    nodes = (*inventory.of(Node), *inventory.of(NodeClaim))
    regions = {region for node in nodes if (region := node.labels.get(names.REGION))}
    return regions.pop() if len(regions) == 1 else None


def _node_pools(inventory: Inventory, notes: list[str]) -> list[NodePool]:
    if given := inventory.of(NodePool):
        notes.extend(
            f"NodePool {each.name} is left out: it names no LinodeNodeClass." for each in given if not each.ours
        )
        return [node_pool for node_pool in given if node_pool.ours]
    notes.append("The input has no NodePool; one named default that allows every instance type is assumed.")
    class_name = next((each.name for each in inventory.of(LinodeNodeClass)), "default")
    reference = NodeClassRef(group=names.LINODE, kind=names.NODE_CLASS_KIND, name=class_name)
    template = NodeTemplate(spec=NodeSpecification(node_class_ref=reference))
    return [NodePool(metadata=ObjectMeta(name="default"), spec=NodePoolSpec(template=template))]


def _node_classes(
    inventory: Inventory, node_pools: Sequence[NodePool], node_claims: Sequence[NodeClaim], notes: list[str]
) -> list[LinodeNodeClass]:
    # Where some classes are given, a missing one is more likely a misspelt name than a file left out.
    if given := inventory.of(LinodeNodeClass):
        return given
    wanted = sorted({each.class_name for each in node_pools} | {each.spec.node_class_ref.name for each in node_claims})
    if wanted and inventory.of(NodePool):
        notes.append(f"The input has no LinodeNodeClass; default settings are assumed for {', '.join(wanted)}.")
    return [LinodeNodeClass(metadata=ObjectMeta(name=name)) for name in wanted]


def _pod_owners(inventory: Inventory) -> Iterator[autoscaling.PodOwner]:
    # An expanded Deployment's pods belong to a ReplicaSet of its own name. A real one comes later, and wins.
    for deployment in inventory.of(Deployment):
        owner = OwnerReference(kind=deployment.kind, name=deployment.name, controller=True)
        yield autoscaling.ReplicaSetOwner(
            metadata=deployment.metadata.model_copy(update={"owner_references": (owner,)})
        )
    yield from (*inventory.of(autoscaling.ReplicaSetOwner), *inventory.of(autoscaling.JobOwner))
    yield from (autoscaling.ReplicaSetOwner(metadata=each.metadata) for each in inventory.of(ReplicaSet))
    yield from (autoscaling.JobOwner(metadata=each.metadata) for each in inventory.of(Job))


def _scalables(inventory: Inventory) -> Iterator[autoscaling.Scalable]:
    """Yields what a CapacityBuffer may refer to. The files' workloads come first, so they win over the cluster's."""
    models = {model.kind: model for model in autoscaling.SCALABLES}
    for each in (*inventory.of(Deployment), *inventory.of(StatefulSet), *inventory.of(ReplicaSet)):
        spec = autoscaling.ScalableSpec(template=each.spec.template, replicas=each.spec.replicas)
        yield models[each.kind](metadata=each.metadata, spec=spec)
    for model in autoscaling.SCALABLES:
        yield from inventory.of(model)


def _namespaces(inventory: Inventory, pods: Sequence[Pod]) -> list[workloads.Namespace]:
    """Returns every namespace, with the name label that the API server adds and namespace selectors rely on."""
    given = {namespace.name: namespace.labels for namespace in inventory.of(workloads.Namespace)}
    return [
        workloads.Namespace(metadata=ObjectMeta(name=name, labels={**given.get(name, {}), _NAMESPACE_NAME: name}))
        for name in sorted(given.keys() | {pod.namespace for pod in pods})
    ]


def _gaps(cluster: Cluster) -> Iterator[str]:
    if not cluster.daemon_sets:
        yield "The input has no DaemonSets, so no room is kept for them, not even for LKE's own."
    nodes = {"", *(node.name for node in cluster.nodes)}
    if elsewhere := [pod for pod in cluster.pods if pod.spec.node_name not in nodes and not pod.finished]:
        yield (
            f"Pods bound to nodes that are not in the input are not planned: {len(elsewhere):,}, "
            f"such as {elsewhere[0].key}."
        )
    runtimes = {pod.spec.runtime_class_name for pod in cluster.pods if not pod.metadata.uid}
    for name in sorted(runtimes - {"", *(each.name for each in cluster.runtime_classes)}):
        yield f"RuntimeClass {name} is not in the input; it is assumed to add no overhead."


@dataclass(frozen=True)
class Storage:
    classes: list[storage.StorageClass]
    pvcs: list[storage.PersistentVolumeClaim]
    volumes: list[storage.PersistentVolume]
    notes: list[str]


def settle_storage(inventory: Inventory, implied: Sequence[storage.PersistentVolumeClaim]) -> Storage:
    """Binds the input's PVCs and those `implied` by templates. Where both have a name, the input's wins."""
    given = {each.name: each for each in inventory.of(storage.StorageClass)}
    classes = {
        name: storage.StorageClass(metadata=ObjectMeta(name=name), provisioner=LINODE_CSI_DRIVER)
        for name in _LKE_CLASSES
    } | given
    defaults = [name for name, each in given.items() if each.annotations.get(_IS_DEFAULT) == "true"]
    default = defaults[-1] if defaults else _LKE_DEFAULT_CLASS
    declared = inventory.of(DeclaredVolume)
    volumes: dict[str, storage.PersistentVolume] = {each.name: each for each in declared}
    pvcs = {each.key: _with_class(each, default) for each in (*implied, *inventory.of(storage.PersistentVolumeClaim))}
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


def _with_class(pvc: storage.PersistentVolumeClaim, default: str) -> storage.PersistentVolumeClaim:
    if pvc.spec.storage_class_name is not None:
        return pvc
    name = pvc.annotations.get(_OLD_CLASS_ANNOTATION, "" if pvc.spec.volume_name else default)
    return pvc.model_copy(update={"spec": pvc.spec.model_copy(update={"storage_class_name": name})})


def _take_suitable(free: list[DeclaredVolume], pvc: storage.PersistentVolumeClaim) -> storage.PersistentVolume | None:
    index = next((index for index, volume in enumerate(free) if volume.suits(pvc)), None)
    return None if index is None else free.pop(index)


def _provisioned_at_once(
    pvc: storage.PersistentVolumeClaim, storage_class: storage.StorageClass | None
) -> storage.PersistentVolume | None:
    if storage_class is None or storage_class.provisioner == _NO_PROVISIONER:
        return None
    # The slash keeps the name apart from any in the input.
    return _provisioned(pvc.key, storage_class) if storage_class.volume_binding_mode == "Immediate" else None


def _bound(pvc: storage.PersistentVolumeClaim, name: str) -> storage.PersistentVolumeClaim:
    metadata = pvc.metadata.model_copy(update={"annotations": {**pvc.annotations, _BIND_COMPLETED: "yes"}})
    spec = pvc.spec.model_copy(update={"volume_name": name})
    return pvc.model_copy(update={"metadata": metadata, "spec": spec, "status": storage.PhaseStatus(phase="Bound")})


def _provisioned(name: str, storage_class: storage.StorageClass | None) -> storage.PersistentVolume:
    if storage_class is None:
        return storage.PersistentVolume(metadata=ObjectMeta(name=name))
    terms = tuple(
        NodeSelectorTerm(
            match_expressions=tuple(
                Expression(key=each.key, operator="In", values=each.values) for each in term.match_label_expressions
            )
        )
        for term in storage_class.allowed_topologies
    )
    affinity = storage.VolumeNodeAffinity(required=NodeSelector(node_selector_terms=terms) if terms else None)
    spec = storage.PersistentVolumeSpec(csi=storage.CsiSource(driver=storage_class.provisioner), node_affinity=affinity)
    return storage.PersistentVolume(metadata=ObjectMeta(name=name), spec=spec)
