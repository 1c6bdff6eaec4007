"""Chooses the new nodes for the pods that fit no existing one, by putting them to the packer."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from domain.pods.requests import clash
from domain.scheduling.limits import node_share
from domain.scheduling.nodes.offerings import NewNode, Offering
from domain.scheduling.nodes.simulated import UNLIMITED
from domain.scheduling.packing.problem import Bin, Item, Problem
from domain.scheduling.packing.solve import pack
from domain.scheduling.placement.state import SchedulingState
from domain.scheduling.pods.requirements import PodRequirements
from domain.scheduling.topology.skew_and_affinity import Topology
from domain.scheduling.topology.terms import TopologyGroup
from domain.validation.node_pool import millionths


@dataclass(frozen=True, eq=False)
class OfferingGroup:
    """Offerings that are alike to a pod: of one rank, and in one domain of each of its topology groups."""

    reqs: PodRequirements
    offerings: tuple[Offering, ...]
    # An empty node of one of them.
    sample: NewNode
    most_per_node: int
    # For pods that start a group which must share a node: how many are packed as one. Otherwise 0.
    together: int


def group_offerings(
    reqs: PodRequirements, count: int, samples: Sequence[NewNode], topology: Topology
) -> list[OfferingGroup]:
    """Returns the offerings that the pod could go to, in groups: the best rank first, then the cheapest."""
    divided: dict[object, list[tuple[NewNode, int]]] = {}
    for sample in samples:
        if sample.copies(reqs) and (most := topology.copies_by_scope(reqs, sample, per_node=True)):
            domains = tuple(group.domain(sample.traits) for group in reqs.domain_groups)
            divided.setdefault((sample.offering.rank, domains), []).append((sample, most))
    choices = []
    for members in divided.values():
        together = 0
        if topology.starts_group(reqs, members[0][0]):
            together = max(min(count, most, sample.copies(reqs)) for sample, most in members)
            members = [(sample, most) for sample, most in members if min(most, sample.copies(reqs)) >= together]
        cheapest = min((sample for sample, _ in members), key=lambda sample: sample.offering.price)
        offerings = tuple(sample.offering for sample, _ in members)
        choices.append(OfferingGroup(reqs, offerings, cheapest, min(most for _, most in members), together))
    return sorted(choices, key=lambda choice: (choice.sample.offering.rank, choice.sample.offering.price))


@dataclass
class Slots:
    node: NewNode
    count: int


def purchase(
    state: SchedulingState, wanted: Mapping[OfferingGroup, int], *, for_preferences: bool
) -> tuple[list[NewNode], dict[OfferingGroup, deque[Slots]]]:
    """Returns the cheapest nodes for so many pods of each offering group, and the slots on them for each."""
    if not wanted:
        return [], {}
    kinds = _kinds(list(wanted))
    used = {offering for choice in wanted for offering in choice.offerings}
    offerings = [offering for offering in state.samples if offering in used]
    # A preference is no reason to touch the reserved nodes.
    most_nodes = state.unreserved_nodes_left if for_preferences else state.nodes_left
    nodes: list[NewNode] = []
    queues: list[deque[Slots]] = [deque() for _ in kinds]
    for load in pack(_problem(state, offerings, kinds, wanted, most_nodes), thorough=state.thorough):
        nodes.append(state.empty_node(offerings[load.bin]))
        for kind, count in load.counts:
            queues[kind].append(Slots(nodes[-1], count * (kinds[kind][0].together or 1)))
    return nodes, {choice: queue for kind, queue in zip(kinds, queues, strict=True) for choice in kind}


def _kinds(choices: Sequence[OfferingGroup]) -> list[list[OfferingGroup]]:
    """Gathers the offering groups whose pods are the same to the packer."""
    limited = {group for choice in choices for group in _limits_per_node(choice.reqs)}
    kinds: dict[object, list[OfferingGroup]] = {}
    for choice in choices:
        reqs = choice.reqs
        involved = (_limits_per_node(reqs), tuple(group for group in reqs.groups if group in limited))
        # Slots for a group that must stay together are its own.
        own = choice if choice.together else None
        kinds.setdefault((reqs.size, choice.offerings, choice.most_per_node, own, involved), []).append(choice)
    return list(kinds.values())


def _limits_per_node(reqs: PodRequirements) -> tuple[TopologyGroup, ...]:
    return tuple(rule.group for rule in reqs.rules if rule.group.per_node and rule.kind != "affinity")


def _conflicts(all_reqs: Sequence[PodRequirements]) -> list[set[int]]:
    """Which kinds may not share a node. Two kinds that one spread counts are kept apart, though a few might fit."""
    members = defaultdict(list)
    for kind, reqs in enumerate(all_reqs):
        for group in reqs.groups:
            members[group].append(kind)
    with_ports = [kind for kind, reqs in enumerate(all_reqs) if reqs.size.ports]
    conflicts: list[set[int]] = [set() for _ in all_reqs]
    for kind, reqs in enumerate(all_reqs):
        others = [other for group in _limits_per_node(reqs) for other in members[group]]
        if reqs.size.ports:
            others += [other for other in with_ports if clash(reqs.size.ports, all_reqs[other].size.ports)]
        for other in others:
            if other != kind:
                conflicts[kind].add(other)
                conflicts[other].add(kind)
    return conflicts


def _problem(
    state: SchedulingState,
    offerings: Sequence[Offering],
    kinds: Sequence[list[OfferingGroup]],
    wanted: Mapping[OfferingGroup, int],
    most_nodes: int,
) -> Problem:
    all_reqs = [kind[0].reqs for kind in kinds]
    resources = sorted({name for reqs in all_reqs for name, _ in reqs.size.requests})
    attached = {
        driver for reqs in all_reqs for driver, _ in (*reqs.size.attachments.private, *reqs.size.attachments.shared)
    }
    drivers = sorted(attached & {driver for offering in offerings for driver in offering.space.slots})
    pools = dict.fromkeys(offering.pool.name for offering in offerings)
    limits = [(pool, limit) for pool in pools for limit in state.remaining_limits[pool]]
    positions = {offering: position for position, offering in enumerate(offerings)}

    def bin_of(offering: Offering) -> Bin:
        free = [offering.space.free.get(name, 0) for name in resources]
        free += [offering.space.slots.get(driver, UNLIMITED) for driver in drivers]
        capacity, own = offering.instance_type.capacity, offering.pool.name
        shares = [node_share(capacity, name) * (pool == own) for pool, name in limits]
        shares += [millionths(offering.instance_type.billed_price) * cap.covers(own) for cap in state.funds.left]
        return Bin(offering.price, tuple(free), tuple(shares))

    def item_of(kind: list[OfferingGroup], conflicts: set[int]) -> Item:
        size, unit = kind[0].reqs.size, kind[0].together or 1
        requests, private = dict(size.requests), dict(size.attachments.private)
        shared = Counter(driver for driver, _ in size.attachments.shared)
        amounts = (*(requests.get(name, 0) for name in resources), *(private.get(driver, 0) for driver in drivers))
        return Item(
            count=sum(-(-wanted[choice] // unit) for choice in kind),
            size=tuple(unit * amount for amount in amounts),
            setup=(*(0 for _ in resources), *(shared[driver] for driver in drivers)),
            most=1 if size.ports else kind[0].most_per_node // unit,
            bins=frozenset(positions[offering] for offering in kind[0].offerings),
            conflicts=frozenset(conflicts),
        )

    return Problem(
        bins=tuple(map(bin_of, offerings)),
        items=tuple(map(item_of, kinds, _conflicts(all_reqs))),
        limits=(*(state.remaining_limits[pool][limit] for pool, limit in limits), *state.funds.left.values()),
        most_bins=most_nodes,
        wanted_bins=state.unreserved_nodes_left,
    )
