"""The offers that a pod could go to, divided so that it makes no difference to any rule which of a lot it gets."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from domain.pods.requests import clash
from domain.scheduling.limits import node_share
from domain.scheduling.nodes.offerings import NewRoom, Offer
from domain.scheduling.nodes.simulated import UNLIMITED
from domain.scheduling.packing.problem import Bin, Item, Problem
from domain.scheduling.packing.solve import pack
from domain.scheduling.placement.state import SchedulingState
from domain.scheduling.pods.requirements import Need
from domain.scheduling.topology.counts import Tally
from domain.scheduling.topology.rules import Group
from domain.validation.node_pool import millionths


@dataclass(frozen=True, eq=False)
class Lot:
    """Offers of one pool weight, in one domain of every group that concerns the pod."""

    need: Need
    offers: tuple[Offer, ...]
    # An empty node of one of them.
    sample: NewRoom
    most_per_node: int
    # For pods that start a group which must share a node: how many are packed as one. Otherwise 0.
    together: int


def lots_for(need: Need, count: int, samples: Sequence[NewRoom], tally: Tally) -> list[Lot]:
    """The heaviest pools' lots first, and among those the cheapest."""
    divided: dict[object, list[tuple[NewRoom, int]]] = {}
    for sample in samples:
        if sample.copies(need) and (most := tally.copies_by_scope(need, sample, per_node=True)):
            domains = tuple(group.domain(sample.site) for group in need.domain_groups)
            divided.setdefault((sample.offer.pool.spec.weight, domains), []).append((sample, most))
    lots = []
    for members in divided.values():
        together = 0
        if tally.starts_group(need, members[0][0]):
            together = max(min(count, most, sample.copies(need)) for sample, most in members)
            members = [(sample, most) for sample, most in members if min(most, sample.copies(need)) >= together]
        cheapest = min((sample for sample, _ in members), key=lambda sample: sample.offer.price)
        offers = tuple(sample.offer for sample, _ in members)
        lots.append(Lot(need, offers, cheapest, min(most for _, most in members), together))
    return sorted(lots, key=lambda lot: (-lot.sample.offer.pool.spec.weight, lot.sample.offer.price))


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
