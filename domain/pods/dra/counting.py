"""Turns claimed and published GPUs into one more resource, so that packing needs to know nothing of DRA."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace

from domain.apis import names
from domain.apis.core import Node
from domain.apis.devices import Device, ResourceSlice, ResourceSliceSpec
from domain.apis.meta import Expression
from domain.apis.pod import NodeSelector, NodeSelectorTerm, Pod, PodSpec
from domain.apis.workloads import DaemonSet
from domain.cloudprovider.capacity import CLAIMED_GPUS, GPU, NVIDIA_DRIVER
from domain.pods.dra.requests import DemandReader, GpuDemand
from domain.pods.dra.selectors import UnmodelledError
from domain.state.cluster import Cluster


def with_devices(cluster: Cluster) -> Cluster:
    """May be applied again, after some pods or nodes have been read afresh."""
    claimants = {at: pod for at, pod in enumerate(cluster.pods) if pod.spec.resource_claims and not pod.finished}
    reader = DemandReader(cluster, claimants.values())
    pods, problems = list(cluster.pods), {}
    counted: set[str] = set()
    for at, pod in claimants.items():
        try:
            pods[at] = pod.model_copy(update={"spec": _asking(pod.spec, reader.demand(pod), reader.gpu_plans)})
        except UnmodelledError as error:
            problems[pod.key] = str(error)
        if pod.spec.node_name and CLAIMED_GPUS in pods[at].spec.overhead:
            counted.update(claim.key for claim in reader.claims_of(pod))
    # A bound pod's request stands for its GPUs. Those that anything else holds come off the node instead.
    held = {
        (device.pool, device.device)
        for claim in cluster.resource_claims
        if claim.status.allocation and claim.key not in counted
        for device in claim.status.allocation.devices.results
        if device.driver == NVIDIA_DRIVER and not device.admin_access
    }
    gpus = whole_gpus(cluster.resource_slices)
    return replace(
        cluster,
        catalog=replace(cluster.catalog, claimable_gpus=True),
        pods=pods,
        nodes=[_offering(node, gpus[node.name], held) if node.name in gpus else node for node in cluster.nodes],
        daemon_sets=[_daemon_set(each, reader) for each in cluster.daemon_sets],
        device_problems=problems,
    )


def _asking(spec: PodSpec, demand: GpuDemand, gpu_plans: Set[str]) -> PodSpec:
    if not demand.gpus or CLAIMED_GPUS in spec.overhead:
        return spec
    spec = spec.model_copy(update={"overhead": {**spec.overhead, CLAIMED_GPUS: demand.gpus}})
    return spec if demand.plans == gpu_plans else _only_on(spec, demand.plans)


def _only_on(spec: PodSpec, plans: Set[str]) -> PodSpec:
    wanted = Expression(key=names.INSTANCE_TYPE, operator="In", values=tuple(sorted(plans)))
    affinity = spec.affinity.node_affinity
    terms = tuple(
        term.model_copy(update={"match_expressions": (*term.match_expressions, wanted)})
        for term in (affinity.required.node_selector_terms if affinity.required else (NodeSelectorTerm(),))
    )
    affinity = affinity.model_copy(update={"required": NodeSelector(node_selector_terms=terms)})
    return spec.model_copy(update={"affinity": spec.affinity.model_copy(update={"node_affinity": affinity})})


def _offering(node: Node, gpus: Set[tuple[str, str]], held: Set[tuple[str, str]]) -> Node:
    # With no device plugin the Node reports no GPU, and a NodePool's limit on them would never be reached.
    capacity = {**node.status.capacity, GPU: node.status.capacity.get(GPU) or len(gpus), CLAIMED_GPUS: len(gpus)}
    room = {"capacity": capacity, "allocatable": {**node.status.allocatable, CLAIMED_GPUS: len(gpus - held)}}
    return node.model_copy(update={"status": node.status.model_copy(update=room)})


def _daemon_set(daemon_set: DaemonSet, reader: DemandReader) -> DaemonSet:
    template = daemon_set.spec.template
    if not template.spec.resource_claims:
        return daemon_set
    try:
        demand = reader.demand(Pod(metadata=daemon_set.metadata, spec=template.spec))
    except UnmodelledError:
        # Such as a monitor with adminAccess. Its pod still needs its CPU and memory.
        return daemon_set
    template = template.model_copy(update={"spec": _asking(template.spec, demand, reader.gpu_plans)})
    return daemon_set.model_copy(update={"spec": daemon_set.spec.model_copy(update={"template": template})})


def complete_slices(slices: Iterable[ResourceSlice]) -> Iterator[ResourceSliceSpec]:
    """Those of each pool's newest generation, once all of them are there."""
    pools = defaultdict(list)
    for each in slices:
        pools[each.spec.driver, each.spec.pool.name].append(each.spec)
    for specs in pools.values():
        newest = max((spec.pool for spec in specs), key=lambda pool: pool.generation)
        current = [spec for spec in specs if spec.pool.generation == newest.generation]
        if len(current) >= newest.resource_slice_count:
            yield from current


def whole_gpus(slices: Iterable[ResourceSlice]) -> dict[str, set[tuple[str, str]]]:
    """By node, the pool and name of each GPU that can be allocated whole."""
    by_node: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for spec in complete_slices(slices):
        if spec.driver == NVIDIA_DRIVER:
            by_node[spec.node_name] |= {(spec.pool.name, each.name) for each in spec.devices if _is_usable(each)}
    return by_node


def _is_usable(device: Device) -> bool:
    kind = device.attributes.get("type") or device.attributes.get(f"{NVIDIA_DRIVER}/type")
    tainted = any(taint.effect in ("NoSchedule", "NoExecute") for taint in device.taints)
    return kind is not None and kind.string == "gpu" and not tainted
