"""Gives pods the places that earlier rounds planned for them.

A tight packing cannot be found again by trying pods in turn, so without this every round would buy a little more.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import chain

from domain.apis.planned_pods import planned_pods
from domain.apis.pod import Pod
from domain.scheduling.capacity_buffers import buffer_key
from domain.scheduling.nodes.simulated import SimulatedNode
from domain.scheduling.placement.inputs import Nomination
from domain.scheduling.placement.state import Origin, PodGroup, SchedulingState
from domain.scheduling.pods.waiting import planned_pod_key, planned_pod_owner


class _Queue:
    """The waiting pods that share one `planned_pod_key`."""

    def __init__(self) -> None:
        self._nominated: dict[str, list[tuple[PodGroup, Pod]]] = defaultdict(list)
        self._free: dict[PodGroup, deque[Pod]] = defaultdict(deque)

    def add(self, pod_group: PodGroup, pod: Pod) -> None:
        if name := _nominated_node(pod):
            self._nominated[name].append((pod_group, pod))
        else:
            self._free[pod_group].append(pod)

    def place_nominated(self, state: SchedulingState, nomination: Nomination, most: int) -> list[Pod]:
        """Places the pods whose `nominatedNodeName` is this node, before another node can take them."""
        node, placed_pods = state.existing[nomination.node], list[Pod]()
        for pod_group, pod in self._nominated.pop(nomination.node.name, ()):
            if len(placed_pods) < most and _place(state, pod_group, pod, node, as_planned=True):
                placed_pods.append(pod)
            else:
                self._free[pod_group].append(pod)
        return placed_pods

    def place(self, state: SchedulingState, nomination: Nomination, most: int) -> list[Pod]:
        for pod_group, pod in chain.from_iterable(self._nominated.values()):
            self._free[pod_group].append(pod)
        self._nominated.clear()
        node, placed_pods = state.existing[nomination.node], list[Pod]()
        in_order = sorted(self._free, key=lambda each: (each.origin is Origin.CANDIDATE) != nomination.for_candidates)
        for pod_group in in_order:
            pods = self._free[pod_group]
            while pods and len(placed_pods) < most and _place(state, pod_group, pods[0], node, as_planned=True):
                placed_pods.append(pods.popleft())
        return placed_pods


def place_nominated(state: SchedulingState, pod_groups: Sequence[PodGroup]) -> None:
    """Places the pods that were planned or nominated for a node, and takes them out of their groups."""
    nominations = [nomination for nomination in state.inputs.nominations if nomination.node in state.existing]
    owners = {planned_pod_owner(pod) for pod_group in pod_groups for pod in pod_group.pods} if nominations else set()
    nominations = [nomination for nomination in nominations if not owners.isdisjoint(nomination.owners)]
    queues = _queues(pod_groups, {key.rpartition("/")[0] for nomination in nominations for key in nomination.counts})
    unclaimed = [nomination.counts.copy() for nomination in nominations]
    placed_pods: set[str] = set()

    def place_all(place: Callable[[_Queue, SchedulingState, Nomination, int], list[Pod]]) -> bool:
        before = len(placed_pods)
        for nomination, free in zip(nominations, unclaimed, strict=True):
            for key in sorted(free.keys() & queues.keys()):
                pods = place(queues[key], state, nomination, free[key])
                free[key] -= len(pods)
                placed_pods.update(pod.key for pod in pods)
        return len(placed_pods) > before

    place_all(_Queue.place_nominated)
    # A pod that must join others gets its place only once they have theirs.
    while place_all(_Queue.place) and any(each.reqs.follows for each in pod_groups):
        continue
    nodes = {node.name: node for node in state.existing.values()}
    for pod_group in pod_groups:
        pod_group.pods = [
            pod
            for pod in pod_group.pods
            if pod.key not in placed_pods and not _place(state, pod_group, pod, nodes.get(_nominated_node(pod)))
        ]


def place_on_buffer_nodes(state: SchedulingState, pod_groups: Sequence[PodGroup]) -> None:
    """Places buffer pods on the nodes that were bought for them."""
    waiting: dict[str, deque[tuple[PodGroup, Pod]]] = defaultdict(deque)
    for pod_group in pod_groups:
        for pod in pod_group.pods:
            waiting[buffer_key(pod)].append((pod_group, pod))
    placed_pods = set()
    for existing, node in state.existing.items():
        for key, count in planned_pods(existing.claim).buffers.items() if existing.claim else ():
            queue = waiting[key]
            for _ in range(min(count, len(queue))):
                if not _place(state, *queue[0], node, as_planned=True):
                    break
                placed_pods.add(queue.popleft()[1].key)
    for pod_group in pod_groups:
        pod_group.pods = [pod for pod in pod_group.pods if pod.key not in placed_pods]


def _queues(pod_groups: Sequence[PodGroup], owners: set[str]) -> dict[str, _Queue]:
    queues: dict[str, _Queue] = defaultdict(_Queue)
    for pod_group in pod_groups if owners else ():
        for pod in pod_group.pods:
            if planned_pod_owner(pod) in owners:
                queues[planned_pod_key(pod)].add(pod_group, pod)
    return queues


def _place(
    state: SchedulingState, pod_group: PodGroup, pod: Pod, node: SimulatedNode | None, *, as_planned: bool = False
) -> bool:
    # Its preferences were weighed when the node was planned, so only its requirements count now.
    reqs = pod_group.relaxations[-1]
    if node is None or state.is_closed(node, pod_group):
        return False
    if not node.copies(reqs) or not state.topology.copies(reqs, node, as_planned=as_planned):
        return False
    state.place(reqs, [pod], node)
    return True


def _nominated_node(pod: Pod) -> str:
    # A nomination stays on a pod after it is bound.
    return "" if pod.spec.node_name else pod.status.nominated_node_name
