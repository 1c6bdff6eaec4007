"""Compares pod templates with each other and with running pods, in the fields that decide a plan."""

from domain.apis.pod import Container, Pod, PodSpec, PodTemplate
from domain.pods.requests import host_ports

_CONTAINERS = ("containers", "init_containers")


def same_template(one: PodTemplate, other: PodTemplate) -> bool:
    def written(template: PodTemplate) -> tuple[object, ...]:
        # `kubectl rollout restart` adds an annotation, which applying a file leaves in place.
        annotations = template.metadata.annotations.items()
        own = {key: text for key, text in annotations if not key.startswith("kubectl.kubernetes.io/")}
        return template.spec, template.metadata.labels, own

    return written(one) == written(other)


def has_requests_of(pod: Pod, spec: PodSpec) -> bool:
    """Whether the pod has each container of the template, with the requests that it states."""
    running = {each.name: _requests(each) for each in pod.spec.containers + pod.spec.init_containers}
    return spec.resources.requests.items() <= pod.spec.resources.requests.items() and all(
        each.name in running and _requests(each).items() <= running[each.name].items()
        for each in spec.containers + spec.init_containers
    )


def _requests(container: Container) -> dict[str, int]:
    return {**container.resources.limits, **container.resources.requests}


def could_come_from(pod: Pod, template: PodTemplate) -> bool:
    """Whether the pod has all that the template states. Admission and webhooks may have added more."""
    spec = template.spec
    return (
        has_requests_of(pod, spec)
        and template.metadata.labels.items() <= pod.labels.items()
        and spec.node_selector.items() <= pod.spec.node_selector.items()
        and all(each in pod.spec.tolerations for each in spec.tolerations)
        and set(host_ports(spec)) <= set(host_ports(pod.spec))
        and spec.affinity.node_affinity == pod.spec.affinity.node_affinity
        and _topology(spec) == _topology(pod.spec)
    )


def _topology(spec: PodSpec) -> tuple[object, ...]:
    # Without the selectors, into which the API server merges `matchLabelKeys`.
    return (
        [each.topology_key for each in spec.affinity.pod_affinity.required],
        [each.topology_key for each in spec.affinity.pod_anti_affinity.required],
        [(each.topology_key, each.max_skew, each.when_unsatisfiable) for each in spec.topology_spread_constraints],
    )


def with_injected(template: PodTemplate, earlier: PodTemplate, pod: Pod) -> PodTemplate:
    """Returns the template with the containers that a webhook added to a pod of the `earlier` template."""
    own = {each.name for spec in (template.spec, earlier.spec) for each in spec.containers + spec.init_containers}
    containers = {
        field: (*getattr(template.spec, field), *(each for each in getattr(pod.spec, field) if each.name not in own))
        for field in _CONTAINERS
    }
    return template.model_copy(update={"spec": template.spec.model_copy(update=containers)})
