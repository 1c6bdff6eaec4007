"""Gives pods the places that earlier rounds planned for them.

A tight packing cannot be found again by trying pods in turn, so without this every round would buy a little more.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import chain

from domain.apis.planned_pods import planned_pods
from domain.apis.pod import Pod
from domain.scheduling.capacity_buffers import buffer_key
from domain.scheduling.nodes.simulated import Room
from domain.scheduling.placement.inputs import Promise
from domain.scheduling.placement.state import Demand, Origin, SchedulingState
from domain.scheduling.pods.planned import plan_key, plan_owner


class _Queue:
    """The waiting pods of one plan key."""

    def __init__(self) -> None:
        self._nominated: dict[str, list[tuple[Demand, Pod]]] = defaultdict(list)
        self._free: dict[Demand, deque[Pod]] = defaultdict(deque)

    def add(self, demand: Demand, pod: Pod) -> None:
        if node := _nominated_node(pod):
            self._nominated[node].append((demand, pod))
        else:
            self._free[demand].append(pod)

    def seat_nominated(self, board: SchedulingState, promise: Promise, most: int) -> list[Pod]:
        """Seats those that were sent to this node, before any other node may ask for them."""
        room, seated = board.existing[promise.node], list[Pod]()
        for demand, pod in self._nominated.pop(promise.node.name, ()):
            if len(seated) < most and _place(board, demand, pod, room, as_planned=True):
                seated.append(pod)
            else:
                self._free[demand].append(pod)
        return seated

    def seat(self, board: SchedulingState, promise: Promise, most: int) -> list[Pod]:
        for demand, pod in chain.from_iterable(self._nominated.values()):
            self._free[demand].append(pod)
        self._nominated.clear()
        room, seated = board.existing[promise.node], list[Pod]()
        for demand in sorted(self._free, key=lambda each: (each.origin is Origin.HELD) != promise.for_held_pods):
            pods = self._free[demand]
            while pods and len(seated) < most and _place(board, demand, pods[0], room, as_planned=True):
                seated.append(pods.popleft())
        return seated


def keep_promises(board: SchedulingState, demands: Sequence[Demand]) -> None:
    """Places the pods that have a promise or a nomination, and takes them out of their demands."""
    promises = [promise for promise in board.survey.promises if promise.node in board.existing]
    owners = {plan_owner(pod) for demand in demands for pod in demand.pods} if promises else set()
    promises = [promise for promise in promises if not owners.isdisjoint(promise.owners)]
    queues = _queues(demands, {key.rpartition("/")[0] for promise in promises for key in promise.counts})
    seats = [promise.counts.copy() for promise in promises]
    seated: set[str] = set()
    for seat in (_Queue.seat_nominated, _Queue.seat):
        for promise, free in zip(promises, seats, strict=True):
            for key in sorted(free.keys() & queues.keys()):
                pods = seat(queues[key], board, promise, free[key])
                free[key] -= len(pods)
                seated.update(pod.key for pod in pods)
    rooms = {room.name: room for room in board.existing.values()}
    for demand in demands:
        demand.pods = [
            pod
            for pod in demand.pods
            if pod.key not in seated and not _place(board, demand, pod, rooms.get(_nominated_node(pod)))
        ]


def keep_headroom(board: SchedulingState, demands: Sequence[Demand]) -> None:
    """Seats stand-ins on the nodes that were bought for them."""
    waiting: dict[str, deque[tuple[Demand, Pod]]] = defaultdict(deque)
    for demand in demands:
        for pod in demand.pods:
            waiting[buffer_key(pod)].append((demand, pod))
    seated = set()
    for node, room in board.existing.items():
        for key, count in planned_pods(node.claim).headroom.items() if node.claim else ():
            queue = waiting[key]
            for _ in range(min(count, len(queue))):
                if not _place(board, *queue[0], room, as_planned=True):
                    break
                seated.add(queue.popleft()[1].key)
    for demand in demands:
        demand.pods = [pod for pod in demand.pods if pod.key not in seated]


def _queues(demands: Sequence[Demand], owners: set[str]) -> dict[str, _Queue]:
    queues: dict[str, _Queue] = defaultdict(_Queue)
    for demand in demands if owners else ():
        for pod in demand.pods:
            if plan_owner(pod) in owners:
                queues[plan_key(pod)].add(demand, pod)
    return queues


def _place(board: SchedulingState, demand: Demand, pod: Pod, room: Room | None, *, as_planned: bool = False) -> bool:
    # Whatever its preferences could get, they got when the plan was made.
    need = demand.needs[-1]
    if room is None or board.is_closed(room, demand):
        return False
    if not room.copies(need) or not board.tally.copies(need, room, as_planned=as_planned):
        return False
    board.place(need, [pod], room)
    return True


def _nominated_node(pod: Pod) -> str:
    # A nomination stays on a pod after it is bound.
    return "" if pod.spec.node_name else pod.status.nominated_node_name
