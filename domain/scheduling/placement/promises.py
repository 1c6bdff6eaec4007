"""Gives pods the nodes that earlier rounds bought for them.

A tight packing cannot be found again by trying pods in turn, so without this every round would buy a little more.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from domain import names
from domain.scheduling.nodes.existing import ExistingNode
from domain.scheduling.nodes.room import Room
from domain.scheduling.placement.board import Board
from domain.scheduling.placement.demands import Demand, Origin
from domain.scheduling.pods.planned import plan_key, plan_owner
from domain.wire.nodeclaim import INITIALIZED
from domain.wire.pod import Pod

# How long kube-scheduler may take to bind a node's pods once it has opened.
_BINDING_TIME = timedelta(minutes=2)

_Waiting = list[tuple[Demand, Pod]]


def keep_promises(board: Board, demands: Sequence[Demand]) -> None:
    now = board.survey.cluster.now
    promised = {node: plan for node in board.existing if (plan := node.promised)}
    waiting = _by_plan_key(demands, {key.rpartition("/")[0] for plan in promised.values() for key in plan})
    placed: set[str] = set()
    for node in sorted(promised, key=lambda each: (not _is_fresh(each, now), not _is_replacement(each))):
        for key, count in sorted(promised[node].items()):
            if key in waiting:
                chosen = _seat(board, node, count, waiting[key])
                waiting[key] = [each for each in waiting[key] if each[1].key not in chosen]
                placed |= chosen
    rooms = {room.name: room for room in board.existing.values()}
    for demand in demands:
        demand.pods = [
            pod
            for pod in demand.pods
            if pod.key not in placed and not _place(board, demand, pod, rooms.get(_nominated_node(pod)))
        ]


def _by_plan_key(demands: Sequence[Demand], owners: set[str]) -> dict[str, _Waiting]:
    waiting = defaultdict(list)
    for demand in demands if owners else ():
        for pod in demand.pods:
            if plan_owner(pod) in owners:
                waiting[plan_key(pod)].append((demand, pod))
    return waiting


def _seat(board: Board, node: ExistingNode, count: int, waiting: _Waiting) -> set[str]:
    def claim_on_seat(each: tuple[Demand, Pod]) -> tuple[bool, bool, bool]:
        demand, pod = each
        nominated = _nominated_node(pod)
        return nominated != node.name, (demand.origin is Origin.HELD) != _is_replacement(node), bool(nominated)

    fresh = _is_fresh(node, board.survey.cluster.now)
    chosen: set[str] = set()
    refused: set[Demand] = set()
    for demand, pod in sorted(waiting, key=claim_on_seat):
        if len(chosen) == count:
            break
        if demand not in refused and _place(board, demand, pod, board.existing[node], as_planned=fresh):
            chosen.add(pod.key)
        else:
            refused.add(demand)
    return chosen


def _place(board: Board, demand: Demand, pod: Pod, room: Room | None, *, as_planned: bool = False) -> bool:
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


def _is_fresh(node: ExistingNode, now: datetime) -> bool:
    opened = node.claim.status.true_since(INITIALIZED) if node.claim else None
    return node.starting or (opened is not None and now - opened < _BINDING_TIME)


def _is_replacement(node: ExistingNode) -> bool:
    return node.claim is not None and names.DECISION in node.claim.annotations
