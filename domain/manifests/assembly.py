"""Builds the cluster that the input describes, with a note for each gap that had to be filled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from domain.apis import names
from domain.apis.capacity_buffer import SCALABLES, CapacityBuffer, Scalable, ScalableSpec, StoredPodTemplate
from domain.apis.core import Node
from domain.apis.devices import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from domain.apis.meta import ObjectMeta, OwnerReference
from domain.apis.nodeclaim import NodeClaim, NodeClassRef, NodeSpecification
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.nodepool import NodeOverlay, NodePool, NodePoolSpec, NodeTemplate
from domain.apis.pod import Pod
from domain.apis.storage import CsiNode
from domain.apis.vpa import JobOwner, PodOwner, ReplicaSetOwner, VerticalPodAutoscaler
from domain.apis.workloads import (
    DaemonSet,
    DeploymentOutline,
    LimitRange,
    Namespace,
    PodDisruptionBudget,
    RuntimeClass,
    Service,
)
from domain.cloudprovider.instance_types import Catalog
from domain.manifests.expansion import expand, with_priorities
from domain.manifests.inventory import Inventory
from domain.manifests.models import Deployment, Job, PriorityClass, ReplicaSet, StatefulSet
from domain.manifests.volumes import settle_storage
from domain.state.cluster import Cluster

_NAMESPACE_NAME = "kubernetes.io/metadata.name"


@dataclass(frozen=True)
class Assembly:
    cluster: Cluster
    notes: Sequence[str]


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
        daemon_sets=inventory.of(DaemonSet),
        deployments=[*inventory.of(DeploymentOutline), *(each.outline for each in inventory.of(Deployment))],
        pdbs=inventory.of(PodDisruptionBudget),
        limit_ranges=inventory.of(LimitRange),
        runtime_classes=inventory.of(RuntimeClass),
        csi_nodes=inventory.of(CsiNode),
        services=inventory.of(Service),
        overlays=inventory.of(NodeOverlay),
        autoscalers=inventory.of(VerticalPodAutoscaler),
        pod_owners=list(_pod_owners(inventory)),
        device_classes=inventory.of(DeviceClass),
        resource_claims=inventory.of(ResourceClaim),
        resource_claim_templates=inventory.of(ResourceClaimTemplate),
        resource_slices=inventory.of(ResourceSlice),
        buffers=inventory.of(CapacityBuffer),
        pod_templates=inventory.of(StoredPodTemplate),
        scalables=list(_scalables(inventory)) if inventory.of(CapacityBuffer) else (),
    )
    expansion = expand(inventory, cluster)
    storage = settle_storage(inventory, expansion.pvcs)
    cluster = replace(
        cluster,
        pods=with_priorities(expansion.pods, inventory.of(PriorityClass)),
        namespaces=_namespaces(inventory, expansion.pods),
        pvcs=storage.pvcs,
        volumes=storage.volumes,
        storage_classes=storage.classes,
    )
    return Assembly(cluster, [*notes, *expansion.notes, *storage.notes, *_gaps(cluster)])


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
    notes.append("The input has no NodePool; one named default that allows every plan is assumed.")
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


def _pod_owners(inventory: Inventory) -> Iterator[PodOwner]:
    # An expanded Deployment's pods belong to a ReplicaSet of its own name. A real one comes later, and wins.
    for deployment in inventory.of(Deployment):
        owner = OwnerReference(kind=deployment.kind, name=deployment.name, controller=True)
        yield ReplicaSetOwner(metadata=deployment.metadata.model_copy(update={"owner_references": (owner,)}))
    yield from (*inventory.of(ReplicaSetOwner), *inventory.of(JobOwner))
    yield from (ReplicaSetOwner(metadata=each.metadata) for each in inventory.of(ReplicaSet))
    yield from (JobOwner(metadata=each.metadata) for each in inventory.of(Job))


def _scalables(inventory: Inventory) -> Iterator[Scalable]:
    """Yields what a CapacityBuffer may refer to. The files' workloads come first, so they win over the cluster's."""
    models = {model.kind: model for model in SCALABLES}
    for each in (*inventory.of(Deployment), *inventory.of(StatefulSet), *inventory.of(ReplicaSet)):
        spec = ScalableSpec(template=each.spec.template, replicas=each.spec.replicas)
        yield models[each.kind](metadata=each.metadata, spec=spec)
    for model in SCALABLES:
        yield from inventory.of(model)


def _namespaces(inventory: Inventory, pods: Sequence[Pod]) -> list[Namespace]:
    """Returns every namespace, with the name label that the API server adds and namespace selectors rely on."""
    given = {namespace.name: namespace.labels for namespace in inventory.of(Namespace)}
    return [
        Namespace(metadata=ObjectMeta(name=name, labels={**given.get(name, {}), _NAMESPACE_NAME: name}))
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
