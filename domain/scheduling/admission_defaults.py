"""What the API server adds to a pod on its way in, for pods that exist only as a template so far."""

from domain.cluster import Cluster
from domain.scheduling.requests import is_pod_level
from domain.wire.pod import Container, PodSpec, PodTemplate
from domain.wire.quantity import Resources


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
