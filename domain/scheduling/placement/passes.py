"""One attempt to place some demands: on the nodes there are, and the rest on the cheapest new ones.

Rules over domains wider than a node depend on the order of placing, which the packer knows nothing of. So a draft
first walks the pods in order and gives each a node or a lot, which is a set of offers within one domain. The packer
then buys nodes for the lots, and the draft is played again on the real board, every pod through the full check.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from domain.scheduling.limits import node_share
from domain.scheduling.nodes.offerings import NewRoom, Offer
from domain.scheduling.nodes.simulated import Room
from domain.scheduling.placement.purchase import Lot, Seats, lots_for, purchase
from domain.scheduling.placement.state import Demand, SchedulingState


@dataclass(frozen=True)
class _Move:
    demand: Demand
    target: Room | Lot
    count: int


def run_wave(board: SchedulingState, demands: Sequence[Demand], *, buying: bool, apart: bool = False) -> bool:
    """Places what it can, and says whether that was anything. `apart` keeps off the round's other new nodes."""
    demands = [demand for demand in demands if demand.pods]
    before = sum(len(demand.pods) for demand in demands)
    draft = _Draft(board, board.affordable() if buying else [], apart=apart)
    for demand in demands:
        draft.add(demand)
    wanted: dict[Lot, int] = {}
    for move in draft.moves:
        if isinstance(move.target, Lot):
            wanted[move.target] = wanted.get(move.target, 0) + move.count
    rooms, seats = purchase(board, wanted, for_preferences=any(demand.need.has_preferences for demand in demands))
    for move in draft.moves:
        if isinstance(move.target, Lot):
            _fill_seats(board, move, seats[move.target])
        else:
            _fill(board, move.demand, move.target, move.count)
    _keep(board, rooms, complete=not any(each.count for queue in seats.values() for each in queue))
    return sum(len(demand.pods) for demand in demands) < before


class _Draft:
    def __init__(self, board: SchedulingState, samples: Sequence[NewRoom], *, apart: bool) -> None:
        self.moves: list[_Move] = []
        self._board = board
        self._samples = samples
        self._apart = apart
        self._tally = board.tally.fork()
        self._copies: dict[Room, Room] = {}

    def add(self, demand: Demand) -> None:
        need, left = demand.need, len(demand.pods)
        rooms = self._board.rooms_for(demand)
        if self._apart:
            rooms = [room for room in rooms if not isinstance(room, NewRoom)]
        lots: list[Lot] | None = None
        if need.follows:
            # A group starts where the most of it fits, since the rest can go nowhere else.
            lots = lots_for(need, left, self._samples, self._tally)
            whole = lots[0].together if lots else 0
            rooms = [room for room in rooms if self._copies.get(room, room).copies(need) >= whole]
        while left:
            placed, rooms = self._fill_rooms(demand, rooms, left)
            left -= placed
            # A pod in one domain may have opened another to the next.
            if not left or (placed and need.domain_groups):
                continue
            lots = lots_for(need, left, self._samples, self._tally) if lots is None else lots
            allowed = ((lot, self._tally.copies_by_scope(need, lot.sample, per_node=False)) for lot in lots)
            lot, count = next((each for each in allowed if each[1]), (None, 0))
            if lot is None:
                return
            count = min(count, lot.together or (1 if rooms and len(lots) > 1 else left))
            self._tally.add_to_domains(need, lot.sample, count)
            self.moves.append(_Move(demand, lot, count))
            left = 0 if lot.together else left - count

    def _fill_rooms(self, demand: Demand, rooms: list[Room], left: int) -> tuple[int, list[Room]]:
        """How many pods the rooms took, and the rooms that only a rule over a wider domain keeps from taking more."""
        need, placed, blocked = demand.need, 0, []
        for position, room in enumerate(rooms):
            draft = self._copies.get(room, room)
            fitting = draft.copies(need)
            if not fitting or not (fitting := min(fitting, self._tally.copies_by_scope(need, draft, per_node=True))):
                continue
            count = min(fitting, left - placed, self._tally.copies_by_scope(need, draft, per_node=False))
            if count:
                if draft is room:
                    draft = self._copies[room] = replace(room, placed=[])
                draft.add(need, demand.pods[:count])
                self._tally.add(need, draft, count)
                self.moves.append(_Move(demand, room, count))
                placed += count
            if count < fitting:
                blocked.append(room)
            if placed == left:
                return placed, blocked + rooms[position + 1 :]
        return placed, blocked


def _fill(board: SchedulingState, demand: Demand, room: Room, most: int) -> int:
    count = min(most, board.copies(demand.need, room))
    if count:
        board.place(demand.need, demand.take(count), room)
    return count


def _fill_seats(board: SchedulingState, move: _Move, queue: deque[Seats]) -> None:
    left = move.count
    for seats in queue:
        if not left:
            break
        placed = _fill(board, move.demand, seats.room, min(left, seats.count))
        seats.count -= placed
        left -= placed
    while queue and not queue[0].count:
        queue.popleft()


def _keep(board: SchedulingState, rooms: Sequence[NewRoom], *, complete: bool) -> None:
    used = [room for room in rooms if room.placed]
    for room in used:
        board.buy(room)
    for room in used:
        if not complete or room.offer.instance_type.overlaid.price is not None:
            shrink(board, room)


def shrink(board: SchedulingState, room: NewRoom) -> None:
    """Gives the node the cheapest plan that holds its pods."""
    cheaper = next(_other_plans(board, room), None)
    if cheaper is not None and _cost(cheaper.offer) < _cost(room.offer):
        board.exchange(room, cheaper)


def _cost(offer: Offer) -> tuple[float, float]:
    # The packer takes the roomiest of plans at one price, and a NodeOverlay can make that the dearest on the bill.
    return offer.price, offer.instance_type.billed_price


def grow(board: SchedulingState, demand: Demand) -> bool:
    """Enlarges nodes to take pods that can have no node of their own, and says whether any did."""
    need, grown = demand.need, False
    for room in board.bought:
        if not demand.pods:
            break
        if not board.tally.copies(need, room):
            continue
        options = [
            (other, count)
            for other in _other_plans(board, room)
            if (count := min(board.copies(need, other), len(demand.pods)))
        ]
        if options:
            other, count = min(options, key=lambda each: ((each[0].offer.price - room.offer.price) / each[1], -each[1]))
            board.exchange(room, other)
            board.place(need, demand.take(count), room)
            grown = True
    return grown


def _other_plans(board: SchedulingState, room: NewRoom) -> Iterator[NewRoom]:
    """The node with each offer of its pool that its pods and the pool's limits allow, cheapest first."""
    for offer in board.samples:
        if offer.pool is room.offer.pool and _within_limits(board, room.offer, offer):
            other = board.empty_room(offer, room.name)
            if _takes_pods_of(board, other, room):
                yield other


def _within_limits(board: SchedulingState, old: Offer, new: Offer) -> bool:
    extra = new.instance_type.billed_price - old.instance_type.billed_price
    return board.funds.exceeded(old.pool.name, extra) is None and all(
        node_share(new.instance_type.capacity, limit) - node_share(old.instance_type.capacity, limit) <= left
        for limit, left in board.headroom[old.pool.name].items()
    )


def _takes_pods_of(board: SchedulingState, other: NewRoom, room: NewRoom) -> bool:
    for need, pods in room.placed:
        same_domains = all(group.domain(other.site) == group.domain(room.site) for group in need.domain_groups)
        if not same_domains or other.copies(need) < len(pods):
            return False
        if other.daemons != room.daemons and not board.tally.same_neighbours(need, room, other):
            return False
        other.add(need, pods)
    return True
