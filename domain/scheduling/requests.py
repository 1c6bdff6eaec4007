"""How much of a node a pod takes, by kube-scheduler's arithmetic."""

from collections.abc import Iterable

from domain.wire.pod import Container, Pod, PodSpec, PodStatus
from domain.wire.quantity import CPU, MEMORY, PODS, Resources, total

_NOT_STARTED = PodStatus()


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
    needed = _largest([running, *peaks]) if peaks else running
    needed.update({name: amount for name, amount in spec.resources.requests.items() if is_pod_level(name)})
    return {name: amount for name, amount in total([needed, spec.overhead, {PODS: 1}]).items() if amount}


def is_sidecar(init_container: Container) -> bool:
    return init_container.restart_policy == "Always"


def is_pod_level(resource: str) -> bool:
    """Whether a pod may ask for the resource as a whole, in place of its containers."""
    return resource in (CPU, MEMORY) or resource.startswith("hugepages-")


def _container_requests(container: Container, status: PodStatus) -> Resources:
    """While a resize is under way, a container holds the larger of its old and new sizes."""
    for reported in (*status.container_statuses, *status.init_container_statuses):
        if reported.name == container.name and reported.resources is not None:
            held = [reported.resources.requests, reported.allocated_resources]
            return _largest(held if _cannot_resize(status) else [*held, container.resources.requests])
    return container.resources.requests


def _cannot_resize(status: PodStatus) -> bool:
    resize = status.condition("PodResizePending")
    return resize is not None and resize.reason == "Infeasible"


def _largest(parts: Iterable[Resources]) -> dict[str, int]:
    largest: dict[str, int] = {}
    for part in parts:
        for name, amount in part.items():
            largest[name] = max(largest.get(name, 0), amount)
    return largest
