"""Puts the pods that need new nodes to the packer, and turns its answer into empty nodes with seats."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from domain.scheduling.limits import node_share
from domain.scheduling.nodes.offerings import Offer
from domain.scheduling.nodes.simulated import NewRoom
from domain.scheduling.nodes.space import UNLIMITED
from domain.scheduling.packing.problem import Bin, Item, Problem
from domain.scheduling.packing.solve import pack
from domain.scheduling.placement.offering_groups import Lot
from domain.scheduling.placement.state import SchedulingState
from domain.scheduling.pods.ports import clash
from domain.scheduling.pods.requirements import Need
from domain.scheduling.topology.rules import Group
from domain.validation.node_pool import millionths


@dataclass
class Seats:
    room: NewRoom
    count: int


def purchase(
    board: SchedulingState, wanted: Mapping[Lot, int], *, for_preferences: bool
) -> tuple[list[NewRoom], dict[Lot, deque[Seats]]]:
    """The cheapest nodes for so many pods of each lot, and where on them each lot's pods belong."""
    if not wanted:
        return [], {}
    kinds = _kinds(list(wanted))
    used = {offer for lot in wanted for offer in lot.offers}
    offers = [offer for offer in board.samples if offer in used]
    # A preference is no reason to touch the reserved nodes.
    most_nodes = board.unreserved_nodes_left if for_preferences else board.nodes_left
    rooms: list[NewRoom] = []
    queues: list[deque[Seats]] = [deque() for _ in kinds]
    for load in pack(_problem(board, offers, kinds, wanted, most_nodes), thorough=board.thorough):
        rooms.append(board.empty_room(offers[load.bin]))
        for kind, count in load.counts:
            queues[kind].append(Seats(rooms[-1], count * (kinds[kind][0].together or 1)))
    return rooms, {lot: queue for kind, queue in zip(kinds, queues, strict=True) for lot in kind}


def _kinds(lots: Sequence[Lot]) -> list[list[Lot]]:
    """Lots whose pods are the same to the packer."""
    limited = {group for lot in lots for group in _limits_per_node(lot.need)}
    kinds: dict[object, list[Lot]] = {}
    for lot in lots:
        need = lot.need
        involved = (_limits_per_node(need), tuple(group for group in need.groups if group in limited))
        # Seats for a group that must stay together are its own.
        own = lot if lot.together else None
        kinds.setdefault((need.size, lot.offers, lot.most_per_node, own, involved), []).append(lot)
    return list(kinds.values())


def _limits_per_node(need: Need) -> tuple[Group, ...]:
    return tuple(rule.group for rule in need.rules if rule.group.per_node and rule.kind != "affinity")


def _conflicts(needs: Sequence[Need]) -> list[set[int]]:
    """Which kinds may not share a node. Two kinds that one spread counts are kept apart, though a few might fit."""
    members = defaultdict(list)
    for kind, need in enumerate(needs):
        for group in need.groups:
            members[group].append(kind)
    with_ports = [kind for kind, need in enumerate(needs) if need.size.ports]
    conflicts: list[set[int]] = [set() for _ in needs]
    for kind, need in enumerate(needs):
        others = [other for group in _limits_per_node(need) for other in members[group]]
        if need.size.ports:
            others += [other for other in with_ports if clash(need.size.ports, needs[other].size.ports)]
        for other in others:
            if other != kind:
                conflicts[kind].add(other)
                conflicts[other].add(kind)
    return conflicts


def _problem(
    board: SchedulingState,
    offers: Sequence[Offer],
    kinds: Sequence[list[Lot]],
    wanted: Mapping[Lot, int],
    most_nodes: int,
) -> Problem:
    needs = [kind[0].need for kind in kinds]
    resources = sorted({name for need in needs for name, _ in need.size.requests})
    attached = {
        driver for need in needs for driver, _ in (*need.size.attachments.private, *need.size.attachments.shared)
    }
    drivers = sorted(attached & {driver for offer in offers for driver in offer.space.slots})
    pools = dict.fromkeys(offer.pool.name for offer in offers)
    limits = [(pool, limit) for pool in pools for limit in board.headroom[pool]]
    positions = {offer: position for position, offer in enumerate(offers)}

    def bin_of(offer: Offer) -> Bin:
        room = [offer.space.free.get(name, 0) for name in resources]
        room += [offer.space.slots.get(driver, UNLIMITED) for driver in drivers]
        capacity, own = offer.instance_type.capacity, offer.pool.name
        shares = [node_share(capacity, name) * (pool == own) for pool, name in limits]
        shares += [millionths(offer.instance_type.billed_price) * cap.covers(own) for cap in board.funds.left]
        return Bin(offer.price, tuple(room), tuple(shares))

    def item_of(kind: list[Lot], conflicts: set[int]) -> Item:
        size, unit = kind[0].need.size, kind[0].together or 1
        requests, private = dict(size.requests), dict(size.attachments.private)
        shared = Counter(driver for driver, _ in size.attachments.shared)
        amounts = (*(requests.get(name, 0) for name in resources), *(private.get(driver, 0) for driver in drivers))
        return Item(
            count=sum(-(-wanted[lot] // unit) for lot in kind),
            size=tuple(unit * amount for amount in amounts),
            setup=(*(0 for _ in resources), *(shared[driver] for driver in drivers)),
            most=1 if size.ports else kind[0].most_per_node // unit,
            bins=frozenset(positions[offer] for offer in kind[0].offers),
            conflicts=frozenset(conflicts),
        )

    return Problem(
        bins=tuple(map(bin_of, offers)),
        items=tuple(map(item_of, kinds, _conflicts(needs))),
        limits=(*(board.headroom[pool][limit] for pool, limit in limits), *board.funds.left.values()),
        most_bins=most_nodes,
        wanted_bins=board.unreserved_nodes_left,
    )
