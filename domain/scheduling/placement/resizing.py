"""Changes the plan of a node that the round is about to buy, keeping its pods."""

from collections.abc import Iterator

from domain.scheduling.limits import node_share
from domain.scheduling.nodes.offerings import Offer
from domain.scheduling.nodes.simulated import NewRoom
from domain.scheduling.placement.pod_groups import Demand
from domain.scheduling.placement.state import SchedulingState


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
