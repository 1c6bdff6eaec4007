"""Pods that can run only on the node that they are on, and so keep it from being disrupted."""

from collections.abc import Iterable

from domain.apis import names
from domain.apis.core import Node
from domain.apis.meta import Expression
from domain.apis.pod import NodeSelector, Pod
from domain.pods.surge_eligibility import Surges
from domain.scheduling.pods.node_rules import NODE_NAME
from domain.scheduling.pods.volumes import Volumes
from domain.state.cluster import Cluster

_NAMING_KEYS = (names.HOSTNAME, NODE_NAME)


class PinnedPods:
    """Finds them without a simulation, which static pools skip, and which sees neither data nor `nodeName`."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._volumes, self._surges = cluster, Volumes(cluster), Surges(cluster)

    def on(self, node: Node) -> str | None:
        """Names a pod that cannot leave the node, and says why."""
        return next(filter(None, map(self.why, self._cluster.pods_on(node.name))), None)

    def why(self, pod: Pod) -> str | None:
        node = self._cluster.node(pod.spec.node_name)
        why = node and pod.reschedulable and (self.by_volume(pod, node) or self.by_spec(pod, node))
        return f"pod {pod.key} can run on no other node, as {why}" if why else None

    def by_volume(self, pod: Pod, node: Node) -> str | None:
        for volume in self._volumes.lasting_volumes(pod):
            # A CSI driver for local disks names the node under a key of its own.
            required = volume.spec.node_affinity.required
            if required and (volume.is_local or self._names_only(node, required, by_any_key=True)):
                return f"its PersistentVolume {volume.name} is on this one"
        return None

    def by_spec(self, pod: Pod, node: Node) -> str | None:
        if not pod.controller:
            # It is never made again, here or anywhere, and is evicted as in Karpenter. Only its data keeps a node.
            return None
        deployment, required = self._surges.deployment_of(pod), pod.spec.affinity.node_affinity.required
        if pod.created_with_node_name or (deployment and deployment.spec.template.spec.node_name == node.name):
            return "its template sets nodeName"
        if pod.spec.node_selector.get(names.HOSTNAME) in _names_of(node):
            return "its nodeSelector names this one"
        if required and self._names_only(node, required):
            return "its node affinity names this one"
        return None

    def _names_only(self, node: Node, selector: NodeSelector, *, by_any_key: bool = False) -> bool:
        """Whether every term of the selector lists nodes by name, and this is the only one of them that exists."""
        own = _names_of(node)

        def names_no_other(expressions: Iterable[Expression]) -> bool:
            return any(
                each.operator == "In"
                and (each.key in _NAMING_KEYS or (by_any_key and not own.isdisjoint(each.values)))
                and not any(self._cluster.node(value) for value in each.values if value not in own)
                for each in expressions
            )

        terms = selector.node_selector_terms
        return bool(terms) and all(names_no_other(term.match_expressions + term.match_fields) for term in terms)


def _names_of(node: Node) -> set[str]:
    return {node.name, node.labels.get(names.HOSTNAME, node.name)}
