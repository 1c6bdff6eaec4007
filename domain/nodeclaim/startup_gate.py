"""Who gets the room on a node as it opens: its DaemonSets first, then the pods that were planned for it.

The DaemonSet controller makes no pod for a node whose taints it does not tolerate, so under `tenon/opening` any
waiting pod could take a DaemonSet's room. Every DaemonSet tolerates a cordon. So a node may pass through one, during
which the taint stays with the effect PreferNoSchedule, to say that the cordon is Tenon's.
"""

from collections.abc import Collection

from domain.apis import names
from domain.apis.core import Node
from domain.apis.meta import Json, Taint
from domain.apis.nodeclaim import NodeClaim
from domain.apis.planned_pods import planned_pods
from domain.apis.pod import Pod
from domain.apis.taints import OPENING, is_platform_boot_taint, taints_patch
from domain.scheduling.nodes.daemons import daemon_set_key, read_daemons
from domain.scheduling.nodes.existing import CORDON
from domain.scheduling.placement.inputs import SchedulingInputs
from domain.scheduling.pods.node_rules import NODE_NAME, NodeTraits
from domain.scheduling.scheduler import place_without_buying
from domain.state.cluster import Cluster
from domain.state.options import SchedulingOptions

_OUR_CORDON = Taint(key=names.OPENING_TAINT, effect="PreferNoSchedule")


def pods_to_nominate(claims: Collection[str], cluster: Cluster, options: SchedulingOptions) -> dict[str, list[Pod]]:
    """By claim, the pending pods that belong on its node: those planned for it, and those that came to count on it."""
    placed = {each.claim: each.pods for each in place_without_buying(SchedulingInputs(cluster, options))}
    return {claim: [pod for pod in placed.get(claim, ()) if not pod.spec.node_name] for claim in claims}


def is_contested(claim: NodeClaim, cluster: Cluster) -> bool:
    """Whether more pods are waiting than the node was bought for."""
    return sum(pod.unschedulable for pod in cluster.pods) > planned_pods(claim).pods.total()


def daemons_to_come(node: Node, cluster: Cluster) -> set[str]:
    """The DaemonSets that will run on the node once Tenon lets them, and have no pod there yet."""
    taints = tuple(taint for taint in node.spec.taints if taint.key != names.OPENING_TAINT)
    traits = NodeTraits({**node.labels, NODE_NAME: node.name}, taints)
    arrived = {daemon_set_key(pod) for pod in cluster.pods_on(node.name)}
    return {
        each.key
        for each in read_daemons(cluster)
        if each.runs_on(traits, node.status.allocatable) and each.key not in arrived
    }


def daemons_only_patch(node: Node) -> Json:
    """Opens a held node to DaemonSets alone. Someone else's cordon is left as theirs."""
    if node.spec.unschedulable or not _has(node, OPENING):
        return {}
    patch = taints_patch(node, add=[_OUR_CORDON, CORDON], drop=lambda taint: taint.identity == OPENING.identity)
    return {"spec": {**patch["spec"], "unschedulable": True}}


def opening_patch(node: Node) -> Json:
    if not _has(node, _OUR_CORDON):
        return taints_patch(node, drop=lambda taint: taint.key == names.OPENING_TAINT)
    patch = taints_patch(node, drop=lambda taint: taint.key in (names.OPENING_TAINT, CORDON.key))
    return {"spec": {**patch["spec"], "unschedulable": None}}


def _has(node: Node, wanted: Taint) -> bool:
    return any(taint.identity == wanted.identity for taint in node.spec.taints)


def still_booting(node: Node) -> bool:
    """Whether LKE still keeps pods off the node."""
    return not node.ready or any(map(is_platform_boot_taint, node.spec.taints))


def startup_gate_patch(node: Node) -> Json:
    """Keeps a booting node closed until it has its labels, taints and nominations."""
    return taints_patch(node, add=[OPENING]) if names.REGISTERED not in node.labels else {}


def startup_gate_operations() -> list[Json]:
    """The same as a JSON patch, which fails if the node has the taint already, has none at all, or is registered."""
    return [
        {"op": "test", "path": f"/metadata/labels/{names.REGISTERED.replace('/', '~1')}", "value": None},
        {"op": "add", "path": "/spec/taints/-", "value": OPENING.to_wire()},
    ]
