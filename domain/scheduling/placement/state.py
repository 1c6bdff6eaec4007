"""Pods in sets that are interchangeable, so that all later work is on counts."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from domain.apis.pod import Pod
from domain.apis.quantity import CPU, MEMORY
from domain.scheduling.limits import exceeded_limit, node_count, node_share
from domain.scheduling.nodes.offerings import NewRoom, Offer
from domain.scheduling.nodes.simulated import Flexibility, Room
from domain.scheduling.placement.inputs import SchedulingInputs
from domain.scheduling.pods.requirements import Ladder, Need, Size
from domain.scheduling.topology.counts import GroupIndex, Tally
from domain.scheduling.topology.rules import Group

# One node in this many under MAX_NODES is kept for replacements, and for pods that would otherwise stay pending.
_RESERVED_SHARE = 10


class Origin(Enum):
    # Pending, or on a node that is leaving.
    WAITING = auto()
    # On a node that a simulation takes away.
    DISPLACED = auto()
    # On a node that a disruption decision holds. It keeps its room elsewhere, and nothing is bought for it.
    HELD = auto()
    # A CapacityBuffer's stand-in, which gets what the real pods leave.
    HEADROOM = auto()


@dataclass(eq=False)
class Demand:
    # From the most demanding to what kube-scheduler insists on.
    needs: tuple[Need, ...]
    origin: Origin
    # Those without a place so far, oldest first.
    pods: list[Pod]
    # The pods' own under a spending cap, and otherwise 0.
    priority: int = 0
    step: int = 0

    @property
    def need(self) -> Need:
        return self.needs[self.step]

    @property
    def can_relax(self) -> bool:
        return self.step + 1 < len(self.needs)

    def take(self, count: int) -> list[Pod]:
        taken = self.pods[:count]
        del self.pods[:count]
        return taken


def group_demands(pods: Iterable[tuple[Pod, Origin]], survey: SchedulingInputs) -> list[Demand]:
    """The pods' demands, largest first."""
    reader, now = survey.reader, survey.cluster.now
    ordered = sorted(pods, key=lambda each: (each[0].metadata.creation_timestamp or now, each[0].key))
    twins: dict[object, Pod] = {}
    models = [twins.setdefault(_sameness(pod), pod) for pod, _ in ordered]
    ladders = [reader.ladder(pod) for pod in twins.values()]
    index = GroupIndex(group for ladder in dict.fromkeys(ladders) for group in ladder.groups)
    traits = {}
    for pod, ladder in zip(twins.values(), ladders, strict=True):
        groups = tuple(dict.fromkeys(index.groups_of(pod) + survey.census.repelled.groups_of(pod)))
        traits[id(pod)] = reader.size(pod), ladder, groups
    sets: dict[tuple[tuple[Size, Ladder, tuple[Group, ...]], Origin, int], list[Pod]] = {}
    capped = bool(survey.spending.caps)
    for (pod, origin), model in zip(ordered, models, strict=True):
        sets.setdefault((traits[id(model)], origin, pod.spec.priority if capped else 0), []).append(pod)
    demands = [
        Demand(tuple(Need(size, step.nodes, step.rules, groups) for step in ladder.steps), origin, members, priority)
        for ((size, ladder, groups), origin, priority), members in sets.items()
    ]
    return sorted(demands, key=_order)


def _sameness(pod: Pod) -> object:
    """Equal for replicas made from one template, which share these objects, unless each has claims of its own."""
    spec, meta = pod.spec, pod.metadata
    if spec.volumes or spec.resource_claims:
        return id(pod)
    return id(spec), id(pod.status), id(meta.labels), id(meta.owner_references), meta.namespace


def _order(demand: Demand) -> tuple[int, int]:
    requests = dict(demand.need.size.requests)
    return -requests.get(CPU, 0), -requests.get(MEMORY, 0)


class SchedulingState:
    def __init__(
        self,
        survey: SchedulingInputs,
        demands: Sequence[Demand],
        *,
        without: Collection[str] = (),
        closed: Collection[str] = (),
        static: Sequence[Offer] = (),
        thorough: bool = True,
        replacing: bool = False,
    ) -> None:
        """`without` names the claims to plan without, and `static` the nodes that static pools are buying."""
        self.survey = survey
        self.thorough = thorough
        self._closed = closed
        self._serials = itertools.count()
        removed = {node.name for node in survey.nodes if node.claim and node.claim.name in without}
        staying = [node for node in survey.nodes if not node.leaving and node.name not in removed]
        self.existing = {
            node: Room(node.name, node.site, node.space, node.daemons) for node in staying if not node.held
        }
        self.static = [NewRoom.of(offer, self._new_name()) for offer in static]
        self.bought: list[NewRoom] = []

        groups = dict.fromkeys(group for demand in demands for group in demand.needs[0].involved)
        wishes, keys = {need.nodes for demand in demands for need in demand.needs}, {group.key for group in groups}
        # Every offer, for explaining; and an empty node of each one that is not sold out, for trying pods on.
        self.all_offers = {source: source.offers(wishes, keys) for source in survey.pools}
        self.samples = self._samples()
        sites = [node.site for node in staying] + [room.site for room in (*self.static, *self.samples.values())]
        moving = {pod.key for demand in demands for pod in demand.pods if pod.spec.node_name}
        self.tally = Tally(groups, survey.census, sites, moving=moving, removed=removed)

        self.headroom = {source.pool.name: survey.usage.headroom(source.pool, without) for source in survey.pools}
        self.funds = survey.spending.funds(replacing=without if replacing else ())
        for offer in static:
            self.funds.charge(offer.pool.name, offer.instance_type.billed_price)
        self._nodes_left = survey.options.max_nodes - node_count(survey.cluster) - len(static)
        self._reserved = max(0, survey.options.max_nodes // _RESERVED_SHARE - len(removed))

    @property
    def nodes_left(self) -> int:
        return max(0, self._nodes_left - len(self.bought))

    @property
    def unreserved_nodes_left(self) -> int:
        return max(0, self.nodes_left - self._reserved)

    def rooms_for(self, demand: Demand) -> list[Room]:
        closed = self._closed if demand.origin is Origin.DISPLACED else ()
        return [*(room for room in self.existing.values() if room.name not in closed), *self.static, *self.bought]

    def is_closed(self, room: Room, demand: Demand) -> bool:
        return demand.origin is Origin.DISPLACED and room.name in self._closed

    def affordable(self) -> list[NewRoom]:
        """The samples of the offers that the limits leave room for."""
        if not self.nodes_left:
            return []
        return [
            sample
            for offer, sample in self.samples.items()
            if exceeded_limit(offer.instance_type.capacity, self.headroom[offer.pool.name]) is None
            and self.funds.exceeded(offer.pool.name, offer.instance_type.billed_price) is None
        ]

    def copies(self, need: Need, room: Room) -> int:
        most = room.copies(need)
        return most and min(most, self.tally.copies(need, room))

    def place(self, need: Need, pods: Sequence[Pod], room: Room) -> None:
        room.add(need, pods)
        self.tally.add(need, room, len(pods))

    def empty_room(self, offer: Offer, name: str = "") -> NewRoom:
        return NewRoom.of(offer, name or self._new_name(), self.samples[offer].flexibility)

    def buy(self, room: NewRoom) -> None:
        self.bought.append(room)
        self._charge(room.offer, 1)

    def exchange(self, room: NewRoom, other: NewRoom) -> None:
        """Turns a bought node into another that holds the same pods."""
        self._charge(room.offer, -1)
        self._charge(other.offer, 1)
        room.offer, room.site, room.space, room.daemons = other.offer, other.site, other.space, other.daemons
        room.flexibility = other.flexibility

    def _charge(self, offer: Offer, nodes: int) -> None:
        self.funds.charge(offer.pool.name, nodes * offer.instance_type.billed_price)
        headroom = self.headroom[offer.pool.name]
        for limit in headroom:
            headroom[limit] -= nodes * node_share(offer.instance_type.capacity, limit)

    def _new_name(self) -> str:
        return f"(new node {next(self._serials)})"

    def _samples(self) -> dict[Offer, NewRoom]:
        may_lower = self.survey.options.min_values_policy == "BestEffort"
        samples = {}
        for source, offers in self.all_offers.items():
            available = [offer for offer in offers if offer.instance_type.available]
            for offer in available:
                alike = ((each.site, each.space) for each in available if each.custom_labels == offer.custom_labels)
                flexibility = Flexibility(source.min_values, tuple(alike), may_lower) if source.min_values else None
                samples[offer] = NewRoom.of(offer, "(sample)", flexibility)
        return samples
