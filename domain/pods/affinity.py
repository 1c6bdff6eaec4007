"""Which pods a running pod's successor would have to join, as far as a drain needs to know."""

from collections.abc import Collection, Sequence

from domain.apis import names
from domain.apis.pod import Pod

# A cluster is in one region, which is also the zone of Tenon's nodes.
_SAME_ON_EVERY_NODE = (names.ZONE, names.REGION)


def follows(pod: Pod, other: Pod) -> bool:
    """Whether the other pod meets the pod's required pod affinity. A namespace selector is taken to match."""
    required = pod.spec.affinity.pod_affinity.required
    return bool(required) and all(
        term.label_selector is not None
        and term.label_selector.matches(other.labels)
        and (term.namespace_selector is not None or other.namespace in (term.namespaces or (pod.namespace,)))
        for term in required
    )


def must_share_a_node(pod: Pod) -> bool:
    required = pod.spec.affinity.pod_affinity.required
    return bool(required) and any(term.topology_key == names.HOSTNAME for term in required)


def moves_only_with_its_group(pod: Pod, all_pods: Sequence[Pod]) -> bool:
    """Whether the pod follows its own kind, so that the rest of them on its node would hold its successor there."""
    if not follows(pod, pod):
        return False
    if must_share_a_node(pod):
        return True
    if all(term.topology_key in _SAME_ON_EVERY_NODE for term in pod.spec.affinity.pod_affinity.required):
        return False
    # With members on other nodes, a simulation keeps the group in their domain.
    elsewhere = (each for each in all_pods if each.spec.node_name not in ("", pod.spec.node_name) and each.active)
    return not any(follows(pod, each) for each in elsewhere)


def without_early_followers(pods: Collection[Pod]) -> list[Pod]:
    """Leaves out the pods that follow another of these. Their successors could run nowhere until that one has moved."""
    leaders = {pod.key: {each.key for each in pods if follows(pod, each)} for pod in pods if must_share_a_node(pod)}

    def reached_from(key: str) -> set[str]:
        found, waiting = set[str](), [key]
        while waiting:
            new = leaders.get(waiting.pop(), set()) - found
            found |= new
            waiting += new
        return found

    # Pods that follow each other go together.
    reached = {key: reached_from(key) for key in leaders}
    return [pod for pod in pods if all(pod.key in reached.get(each, ()) for each in reached.get(pod.key, ()))]
