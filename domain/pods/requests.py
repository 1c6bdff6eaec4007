"""How much of a node a pod takes, in resources and host ports, with the API server's defaults."""

from collections.abc import Iterable
from typing import NamedTuple

from domain.apis.pod import Container, Pod, PodSpec, PodStatus, PodTemplate
from domain.apis.quantity import CPU, MEMORY, PODS, Resources, total
from domain.state.cluster import Cluster

_NOT_STARTED = PodStatus()

_ANY_ADDRESS = ("", "0.0.0.0", "::")


def pod_requests(pod: Pod) -> Resources:
    """Everything that the pod asks for, its own pod slot included."""
    return spec_requests(pod.spec, pod.status)


def request_sources(pod: Pod) -> tuple[object, ...]:
    """The identities of all that `pod_requests` reads. Replicas share these parts, and so need reading only once."""
    spec, status = pod.spec, pod.status
    parts = spec.containers, spec.init_containers, spec.resources, spec.overhead
    statuses = status.container_statuses, status.init_container_statuses
    return *map(id, parts), *map(id, statuses), _cannot_resize(status)


def spec_requests(spec: PodSpec, status: PodStatus = _NOT_STARTED) -> Resources:
    sidecars: Resources = {}
    peaks = []
    for container in spec.init_containers:
        if is_sidecar(container):
            sidecars = total([sidecars, _container_requests(container, status)])
        else:
            peaks.append(total([sidecars, container.resources.requests]))
    running = total([sidecars, *(_container_requests(container, status) for container in spec.containers)])
    needed = largest([running, *peaks]) if peaks else running
    needed.update({name: amount for name, amount in spec.resources.requests.items() if is_pod_level(name)})
    return {name: amount for name, amount in total([needed, spec.overhead, {PODS: 1}]).items() if amount}


def is_sidecar(init_container: Container) -> bool:
    return init_container.restart_policy == "Always"


def is_pod_level(resource: str) -> bool:
    """Whether a pod may ask for the resource as a whole, in place of its containers."""
    return resource in (CPU, MEMORY) or resource.startswith("hugepages-")


def _container_requests(container: Container, status: PodStatus) -> Resources:
    """Returns a container's requests. During a resize, that is the larger of its old and new sizes."""
    for reported in (*status.container_statuses, *status.init_container_statuses):
        if reported.name == container.name and reported.resources is not None:
            sizes = [reported.resources.requests, reported.allocated_resources]
            return largest(sizes if _cannot_resize(status) else [*sizes, container.resources.requests])
    return container.resources.requests


def _cannot_resize(status: PodStatus) -> bool:
    resize = status.condition("PodResizePending")
    return resize is not None and resize.reason == "Infeasible"


def largest(parts: Iterable[Resources]) -> dict[str, int]:
    most: dict[str, int] = {}
    for part in parts:
        for name, amount in part.items():
            most[name] = max(most.get(name, 0), amount)
    return most


def with_admission_defaults(template: PodTemplate, namespace: str, cluster: Cluster) -> PodSpec:
    """The spec that a pod made from the template would have."""
    spec, defaults = template.spec, _default_requests(namespace, cluster)
    asked = {
        name
        for container in (*spec.containers, *spec.init_containers)
        for name in (*container.resources.requests, *container.resources.limits)
    }
    # A pod-level limit stands in for a request only where no container asks for the resource.
    implied = {name: limit for name, limit in spec.resources.limits.items() if is_pod_level(name) and name not in asked}
    changes: dict[str, object] = {
        "containers": tuple(_admitted(each, defaults, spec) for each in spec.containers),
        "init_containers": tuple(_admitted(each, defaults, spec) for each in spec.init_containers),
        "resources": spec.resources.model_copy(update={"requests": {**implied, **spec.resources.requests}}),
    }
    if runtime := next((each for each in cluster.runtime_classes if each.name == spec.runtime_class_name), None):
        changes["overhead"] = spec.overhead or runtime.overhead.pod_fixed
        changes["node_selector"] = {**runtime.scheduling.node_selector, **spec.node_selector}
        changes["tolerations"] = spec.tolerations + runtime.scheduling.tolerations
    return spec.model_copy(update=changes)


def _default_requests(namespace: str, cluster: Cluster) -> Resources:
    defaults: Resources = {}
    for limit_range in sorted(cluster.limit_ranges, key=lambda each: each.name):
        for item in limit_range.spec.limits:
            if limit_range.namespace == namespace and item.type == "Container":
                # The API server fills a LimitRange's own gaps in this order, and the first range to speak wins.
                defaults = {**item.min, **item.max, **item.default, **item.default_request, **defaults}
    return defaults


def _admitted(container: Container, defaults: Resources, spec: PodSpec) -> Container:
    requests = {**defaults, **container.resources.limits, **container.resources.requests}
    ports = container.ports
    if spec.host_network:
        ports = tuple(port.model_copy(update={"host_port": port.host_port or port.container_port}) for port in ports)
    resources = container.resources.model_copy(update={"requests": requests})
    return container.model_copy(update={"resources": resources, "ports": ports})


class HostPort(NamedTuple):
    number: int
    protocol: str
    # Empty for every address.
    address: str


def host_ports(spec: PodSpec) -> tuple[HostPort, ...]:
    # kube-scheduler counts the ports of sidecars too, since they run as long as the pod.
    return tuple(
        HostPort(port.host_port, port.protocol or "TCP", "" if port.host_ip in _ANY_ADDRESS else port.host_ip)
        for container in (*spec.containers, *filter(is_sidecar, spec.init_containers))
        for port in container.ports
        if port.host_port
    )


def clash(wanted: Iterable[HostPort], taken: tuple[HostPort, ...]) -> HostPort | None:
    """The first wanted port that is taken."""
    for port in wanted:
        for other in taken:
            if port[:2] == other[:2] and (port.address == other.address or not port.address or not other.address):
                return port
    return None
