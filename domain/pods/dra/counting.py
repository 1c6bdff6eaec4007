"""Turns GPUs that are claimed and published through DRA into one more resource, so packing need not know of DRA."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from typing import NamedTuple

from domain.apis import devices, names
from domain.apis.core import Node
from domain.apis.meta import Expression
from domain.apis.pod import NodeSelector, NodeSelectorTerm, Pod, PodResourceClaim, PodSpec
from domain.apis.workloads import DaemonSet
from domain.cloudprovider.capacity import CLAIMED_GPUS, GPU, NVIDIA_DRIVER, gpu_model
from domain.pods.dra.selectors import UnmodelledError, selects
from domain.state.cluster import Cluster


class GpuRequest(NamedTuple):
    gpus: int
    instance_types: frozenset[str]


class GpuRequestReader:
    def __init__(self, cluster: Cluster, claimants: Iterable[Pod]) -> None:
        self._resource_claims = {each.key: each for each in cluster.resource_claims}
        self._templates = {each.key: each for each in cluster.resource_claim_templates}
        self._classes = {each.name: each for each in cluster.device_classes}
        self._models = {
            each.id: gpu_model(each) for each in cluster.catalog.linode_types if each.gpus and each.runs_on_lke
        }
        self.gpu_types = frozenset(self._models)
        self._selected: dict[tuple[str, ...], frozenset[str]] = {}
        self._users: defaultdict[str, list[Pod]] = defaultdict(list)
        for pod in claimants:
            for entry in pod.spec.resource_claims:
                if entry.resource_claim_name and pod.active:
                    self._users[f"{pod.namespace}/{entry.resource_claim_name}"].append(pod)

    def gpu_request(self, pod: Pod) -> GpuRequest:
        """Returns the pod's GPU count and instance types. Raises UnmodelledError if no node may be planned for it."""
        count, instance_types = 0, self.gpu_types
        for entry in pod.spec.resource_claims:
            title, spec = self._source(pod, entry)
            try:
                for each in self._requests(spec):
                    count, instance_types = count + each.gpus, instance_types & each.instance_types
            except UnmodelledError as error:
                raise UnmodelledError(f"its {title} {error}") from None
        if count and not instance_types:
            raise UnmodelledError("its ResourceClaims ask for devices that no single instance type has")
        return GpuRequest(count, instance_types)

    def resource_claims_of(self, pod: Pod) -> list[devices.ResourceClaim]:
        return [found for entry in pod.spec.resource_claims if (found := self._resource_claim(pod, entry))]

    def _resource_claim(self, pod: Pod, entry: PodResourceClaim) -> devices.ResourceClaim | None:
        made = (each.resource_claim_name for each in pod.status.resource_claim_statuses if each.name == entry.name)
        return self._resource_claims.get(f"{pod.namespace}/{entry.resource_claim_name or next(made, '')}")

    def _source(self, pod: Pod, entry: PodResourceClaim) -> tuple[str, devices.ResourceClaimSpec]:
        resource_claim, template_name = self._resource_claim(pod, entry), entry.resource_claim_template_name
        # A generated claim goes by its template's name, so that replicas are refused in the same words.
        title = f"ResourceClaim {entry.resource_claim_name}"
        title = f"ResourceClaimTemplate {template_name}" if template_name else title
        if resource_claim is None:
            if template := self._templates.get(f"{pod.namespace}/{template_name}"):
                return title, template.spec.spec
            raise UnmodelledError(f"its {title} does not exist")
        if tie := self._tie(pod, resource_claim):
            raise UnmodelledError(f"its {title} {tie}")
        return title, resource_claim.spec

    def _tie(self, pod: Pod, resource_claim: devices.ResourceClaim) -> str | None:
        """Why the claim keeps the pod from going to just any node."""
        if resource_claim.deleting:
            return "is being deleted"
        if resource_claim.status.allocation and not pod.spec.node_name:
            return "is allocated already, which ties it to that node"
        others = sorted(each.name for each in self._users[resource_claim.key] if each.name != pod.name)
        # Of pods that wait for one claim, the first gets the node, and kube-scheduler sends the rest after it.
        if others and (pod.spec.node_name or others[0] < pod.name):
            return f"is shared with pod {others[0]}, which ties it to that pod's node"
        return None

    def _requests(self, spec: devices.ResourceClaimSpec) -> Iterator[GpuRequest]:
        if spec.devices.constraints:
            raise UnmodelledError("has constraints, which Tenon does not model")
        return map(self._request, spec.devices.requests)

    def _request(self, request: devices.DeviceRequest) -> GpuRequest:
        exact = request.exactly
        if exact is None:
            raise UnmodelledError("has a request without `exactly`; Tenon does not model firstAvailable")
        unmodelled = {
            f"allocationMode {exact.allocation_mode}": exact.allocation_mode != "ExactCount",
            "adminAccess": exact.admin_access,
            "a share of a device's capacity": bool(exact.capacity),
        }
        if feature := next((name for name, used in unmodelled.items() if used), None):
            raise UnmodelledError(f"asks for {feature}, which Tenon does not model")
        device_class = self._classes.get(exact.device_class_name)
        if device_class is None:
            raise UnmodelledError(f"names the DeviceClass {exact.device_class_name}, which does not exist")
        expressions = tuple(each.cel.expression for each in (*device_class.spec.selectors, *exact.selectors))
        if expressions not in self._selected:
            self._selected[expressions] = self._types_selected(expressions)
        if not self._selected[expressions]:
            raise UnmodelledError(
                f"asks for a device of class {device_class.name} that is not a whole GPU of any instance type"
            )
        return GpuRequest(exact.count or 1, self._selected[expressions])

    def _types_selected(self, expressions: tuple[str, ...]) -> frozenset[str]:
        instance_types, doubt = set(), None
        for type_id, model in self._models.items():
            try:
                if all(selects(expression, model) for expression in expressions):
                    instance_types.add(type_id)
            except UnmodelledError as error:
                doubt = error
        if doubt and not instance_types:
            raise doubt
        return frozenset(instance_types)


def with_devices(cluster: Cluster) -> Cluster:
    """Returns the cluster with DRA GPUs as a resource. It may be applied again after pods or nodes are read afresh."""
    claimants = {at: pod for at, pod in enumerate(cluster.pods) if pod.spec.resource_claims and not pod.finished}
    reader = GpuRequestReader(cluster, claimants.values())
    pods, problems = list(cluster.pods), {}
    counted: set[str] = set()
    for at, pod in claimants.items():
        try:
            pods[at] = pod.model_copy(update={"spec": _asking(pod.spec, reader.gpu_request(pod), reader.gpu_types)})
        except UnmodelledError as error:
            problems[pod.key] = str(error)
        if pod.spec.node_name and CLAIMED_GPUS in pods[at].spec.overhead:
            counted.update(resource_claim.key for resource_claim in reader.resource_claims_of(pod))
    # A bound pod's request stands for its GPUs. Those that anything else holds come off the node instead.
    allocated = {
        (device.pool, device.device)
        for resource_claim in cluster.resource_claims
        if resource_claim.status.allocation and resource_claim.key not in counted
        for device in resource_claim.status.allocation.devices.results
        if device.driver == NVIDIA_DRIVER and not device.admin_access
    }
    gpus = whole_gpus(cluster.resource_slices)
    return replace(
        cluster,
        catalog=replace(cluster.catalog, claimable_gpus=True),
        pods=pods,
        nodes=[_with_gpus(node, gpus[node.name], allocated) if node.name in gpus else node for node in cluster.nodes],
        daemon_sets=[_daemon_set(each, reader) for each in cluster.daemon_sets],
        device_problems=problems,
    )


def _asking(spec: PodSpec, gpu_request: GpuRequest, gpu_types: Set[str]) -> PodSpec:
    if not gpu_request.gpus or CLAIMED_GPUS in spec.overhead:
        return spec
    spec = spec.model_copy(update={"overhead": {**spec.overhead, CLAIMED_GPUS: gpu_request.gpus}})
    return spec if gpu_request.instance_types == gpu_types else _only_on(spec, gpu_request.instance_types)


def _only_on(spec: PodSpec, instance_types: Set[str]) -> PodSpec:
    wanted = Expression(key=names.INSTANCE_TYPE, operator="In", values=tuple(sorted(instance_types)))
    affinity = spec.affinity.node_affinity
    terms = tuple(
        term.model_copy(update={"match_expressions": (*term.match_expressions, wanted)})
        for term in (affinity.required.node_selector_terms if affinity.required else (NodeSelectorTerm(),))
    )
    affinity = affinity.model_copy(update={"required": NodeSelector(node_selector_terms=terms)})
    return spec.model_copy(update={"affinity": spec.affinity.model_copy(update={"node_affinity": affinity})})


def _with_gpus(node: Node, gpus: Set[tuple[str, str]], allocated: Set[tuple[str, str]]) -> Node:
    # With no device plugin the Node reports no GPU, and a NodePool's limit on them would never be reached.
    capacity = {**node.status.capacity, GPU: node.status.capacity.get(GPU) or len(gpus), CLAIMED_GPUS: len(gpus)}
    room = {"capacity": capacity, "allocatable": {**node.status.allocatable, CLAIMED_GPUS: len(gpus - allocated)}}
    return node.model_copy(update={"status": node.status.model_copy(update=room)})


def _daemon_set(daemon_set: DaemonSet, reader: GpuRequestReader) -> DaemonSet:
    template = daemon_set.spec.template
    if not template.spec.resource_claims:
        return daemon_set
    try:
        gpu_request = reader.gpu_request(Pod(metadata=daemon_set.metadata, spec=template.spec))
    except UnmodelledError:
        # Such as a monitor with adminAccess. Its pod still needs its CPU and memory.
        return daemon_set
    template = template.model_copy(update={"spec": _asking(template.spec, gpu_request, reader.gpu_types)})
    return daemon_set.model_copy(update={"spec": daemon_set.spec.model_copy(update={"template": template})})


def complete_slices(slices: Iterable[devices.ResourceSlice]) -> Iterator[devices.ResourceSliceSpec]:
    """Yields the slices of each device pool's newest generation, once all of them are there."""
    by_device_pool = defaultdict(list)
    for each in slices:
        by_device_pool[each.spec.driver, each.spec.pool.name].append(each.spec)
    for specs in by_device_pool.values():
        newest = max((spec.pool for spec in specs), key=lambda each: each.generation)
        current = [spec for spec in specs if spec.pool.generation == newest.generation]
        if len(current) >= newest.resource_slice_count:
            yield from current


def whole_gpus(slices: Iterable[devices.ResourceSlice]) -> dict[str, set[tuple[str, str]]]:
    """By node, the pool and name of each GPU that can be allocated whole."""
    by_node: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for spec in complete_slices(slices):
        if spec.driver == NVIDIA_DRIVER:
            by_node[spec.node_name] |= {(spec.pool.name, each.name) for each in spec.devices if _is_usable(each)}
    return by_node


def _is_usable(device: devices.Device) -> bool:
    kind = device.attributes.get("type") or device.attributes.get(f"{NVIDIA_DRIVER}/type")
    tainted = any(taint.effect in ("NoSchedule", "NoExecute") for taint in device.taints)
    return kind is not None and kind.string == "gpu" and not tainted
