"""The priority that the API server would give each pod, by which pods are served under a spending cap."""

from collections.abc import Sequence

from domain.apis.meta import KubeObject
from domain.apis.pod import Pod, PodSpec

_BUILT_IN = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


class PriorityClass(KubeObject):
    value: int = 0
    global_default: bool = False


def with_priorities(pods: Sequence[Pod], classes: Sequence[PriorityClass]) -> list[Pod]:
    default = min((each.value for each in classes if each.global_default), default=0)
    values = {"": default, **_BUILT_IN, **{each.name: each.value for each in classes}}
    # Replicas share one spec, which planning relies on for its speed.
    specs: dict[int, PodSpec] = {}

    def admitted(pod: Pod) -> Pod:
        spec = pod.spec
        if pod.metadata.uid or spec.priority or not (priority := values.get(spec.priority_class_name)):
            return pod
        if id(spec) not in specs:
            specs[id(spec)] = spec.model_copy(update={"priority": priority})
        return pod.model_copy(update={"spec": specs[id(spec)]})

    return [admitted(pod) for pod in pods]
