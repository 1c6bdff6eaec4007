"""Accounts for the pods and DaemonSets that the scheduler passes over, so that a plan is silent about none."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from domain.apis import names
from domain.apis.pod import Pod
from domain.explain.preview import bound_to, carried_out
from domain.scheduling.nodes.daemons import daemon_set_key, read_daemons
from domain.scheduling.placement.inputs import SchedulingInputs
from domain.scheduling.placement.state import Origin, SchedulingState
from domain.scheduling.pods.node_rules import NODE_NAME, NodeTraits
from domain.scheduling.pods.waiting import is_preempting, pending_pods
from domain.scheduling.results import Launch, Placement, Results
from domain.scheduling.scheduler import Scheduler
from domain.state.cluster import Cluster
from domain.state.options import SchedulingOptions


@dataclass(frozen=True)
class Skipped:
    """A pod or workload of the input that is neither placed nor refused."""

    kind: str
    name: str
    reason: str


def place_outside_node_pools(cluster: Cluster, options: SchedulingOptions) -> tuple[Cluster, tuple[Placement, ...]]:
    """Binds the pods that avoid every NodePool to other nodes with room, as kube-scheduler would."""
    pods = _avoiding_node_pools(cluster) if cluster.nodes else []
    if not pods:
        return cluster, ()
    state = SchedulingState(SchedulingInputs(cluster, options), [(pod, Origin.WAITING) for pod in pods])
    placements = Scheduler(state).solve(buying=False).existing
    bound = {pod.key: bound_to(pod, each.node, cluster) for each in placements for pod in each.pods}
    return replace(cluster, pods=[bound.get(pod.key, pod) for pod in cluster.pods]), placements


def refused_pods(cluster: Cluster, result: Results) -> Iterator[tuple[Pod, str]]:
    """Yields each pod that wants a node and gets none, with the reason."""
    yield from ((refusal.pod, refusal.reason) for refusal in result.unschedulable)
    for pod in cluster.pods:
        if pod.spec.scheduling_gates and pod.reschedulable:
            yield pod, f"waits for the scheduling gate {pod.spec.scheduling_gates[0].name}"
    avoids = f"its node affinity rules out every NodePool ({names.NODE_POOL} must not exist)"
    for pod in _avoiding_node_pools(cluster):
        yield pod, f"{avoids}, and no other node of the input can take it"


def _avoiding_node_pools(cluster: Cluster) -> list[Pod]:
    waiting = [pod for pod in cluster.pods if pod.spec.affinity.node_affinity.required and pod.unschedulable]
    served = {pod.key for pod in pending_pods(replace(cluster, pods=waiting))}
    return [
        pod
        for pod in waiting
        if pod.key not in served and not pod.spec.scheduling_gates and not is_preempting(pod, cluster)
    ]


def skipped_pods(cluster: Cluster, reported: Collection[str], removed_nodes: Collection[str]) -> Iterator[Skipped]:
    """Yields the pods that neither stay on their node nor are among the `reported`, which are placed or refused."""
    for pod in cluster.pods:
        if pod.key not in reported and (reason := _why_skipped(pod, cluster, removed_nodes)):
            yield Skipped("Pod", pod.key, reason)


def _why_skipped(pod: Pod, cluster: Cluster, removed_nodes: Collection[str]) -> str | None:
    node = pod.spec.node_name
    if pod.finished:
        return "it has finished"
    if node and cluster.node(node) is None:
        return "it is bound to a node that is not in the input"
    if node and (node not in removed_nodes or pod.belongs_to_node):
        return None
    if pod.deleting:
        return "it is being deleted"
    if node:
        return "it is evicted with its node" + ("" if pod.controller else ", and has no controller to make it again")
    if pod.belongs_to_node:
        return "it belongs to one node, and no node is bought for a DaemonSet's pod"
    if pod.status.nominated_node_name:
        return f"kube-scheduler is making room for it on Node {pod.status.nominated_node_name}"
    return "kube-scheduler has not found it unschedulable"


def skipped_daemon_sets(cluster: Cluster, launches: Sequence[Launch]) -> Iterator[Skipped]:
    """Yields the DaemonSets for which no node, existing or new, keeps room."""
    running = {daemon_set_key(pod) for pod in cluster.pods if pod.spec.node_name} if cluster.daemon_sets else set()
    idle = [each for each in cluster.daemon_sets if each.key not in running]
    if not idle:
        return
    kinds = {(each.pool.name, each.instance_type.name, *each.custom_labels.items()): each for each in launches}
    samples = {f"new node {number}": replace(each, pods=()) for number, each in enumerate(kinds.values())}
    after = carried_out(replace(cluster, pods=()), launches=samples, placements=(), removed=())
    nodes = [(NodeTraits({**each.labels, NODE_NAME: each.name}, each.spec.taints), each) for each in after.nodes]
    daemons = {each.key: each for each in read_daemons(after)}
    for daemon_set in idle:
        if (daemon := daemons.get(daemon_set.key)) is None:
            why = "it is being deleted" if daemon_set.deleting else "it has ResourceClaims, which are ignored"
            yield Skipped("DaemonSet", daemon_set.key, why)
        elif not any(daemon.runs_on(traits, node.status.allocatable) for traits, node in nodes):
            yield Skipped("DaemonSet", daemon_set.key, "it would run on no node of the plan")
