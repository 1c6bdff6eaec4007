"""The state of one round: the pods in interchangeable groups, the nodes so far, and what may still be bought."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from domain.apis.pod import Pod
from domain.apis.quantity import CPU, MEMORY
from domain.scheduling.limits import exceeded_limit, node_count, node_share
from domain.scheduling.nodes.offerings import NewNode, Offering
from domain.scheduling.nodes.simulated import MinValues, SimulatedNode
from domain.scheduling.placement.inputs import SchedulingInputs
from domain.scheduling.pods.requirements import PodRequirements, PodSize, Relaxations
from domain.scheduling.topology.skew_and_affinity import GroupIndex, Topology
from domain.scheduling.topology.terms import TopologyGroup

# One node in this many under MAX_NODES is kept for replacements, and for pods that would otherwise stay pending.
_RESERVED_SHARE = 10


class Origin(Enum):
    # Pending, or on a node that is leaving.
    WAITING = auto()
    # On a node that a simulation takes away.
    DISPLACED = auto()
    # On a tainted candidate for disruption. It keeps its room elsewhere, and nothing is bought for it.
    CANDIDATE = auto()
    # A buffer pod, which gets what the real pods leave.
    BUFFER = auto()


@dataclass(eq=False)
class PodGroup:
    # From the most demanding to what kube-scheduler insists on.
    relaxations: tuple[PodRequirements, ...]
    origin: Origin
    # Those without a place so far, oldest first.
    pods: list[Pod]
    # The pods' own under a spending cap, and otherwise 0.
    priority: int = 0
    # Why the breaker lets no node be bought for them. They may still use the room that there is.
    stopped: str = ""
    # The sleeping or waking NodePool that alone may buy nodes for them.
    sleeps_with: str = ""
    step: int = 0

    @property
    def reqs(self) -> PodRequirements:
        return self.relaxations[self.step]

    @property
    def can_relax(self) -> bool:
        return self.step + 1 < len(self.relaxations)

    def may_buy(self, offering: Offering) -> bool:
        return not self.stopped and self.sleeps_with in ("", offering.pool.name)

    def take(self, count: int) -> list[Pod]:
        taken = self.pods[:count]
        del self.pods[:count]
        return taken


def group_pods(pods: Iterable[tuple[Pod, Origin]], inputs: SchedulingInputs) -> list[PodGroup]:
    """Gathers interchangeable pods into groups, largest pods first, so that all later work is on counts."""
    reader, now = inputs.reader, inputs.cluster.now
    ordered = sorted(pods, key=lambda each: (each[0].metadata.creation_timestamp or now, each[0].key))
    representatives: dict[object, Pod] = {}
    models = [representatives.setdefault(_sameness(pod), pod) for pod, _ in ordered]
    all_relaxations = [reader.relaxations(pod) for pod in representatives.values()]
    index = GroupIndex(group for relaxations in dict.fromkeys(all_relaxations) for group in relaxations.groups)
    shapes = {}
    for pod, relaxations in zip(representatives.values(), all_relaxations, strict=True):
        groups = tuple(dict.fromkeys(index.groups_of(pod) + inputs.topology_counts.repelled.groups_of(pod)))
        shapes[id(pod)] = reader.size(pod), relaxations, groups
    sets: dict[tuple[tuple[PodSize, Relaxations, tuple[TopologyGroup, ...]], Origin, int, str, str], list[Pod]] = {}
    capped = bool(inputs.spending.caps)
    for (pod, origin), model in zip(ordered, models, strict=True):
        priority, stopped = (
            pod.spec.priority if capped else 0,
            inputs.stopped.get(pod.key, "") if inputs.stopped else "",
        )
        sleeps_with = inputs.sleeps_with.get(pod.key, "") if inputs.sleeps_with else ""
        sets.setdefault((shapes[id(model)], origin, priority, stopped, sleeps_with), []).append(pod)
    pod_groups = []
    for ((size, relaxations, groups), origin, priority, stopped, sleeps_with), members in sets.items():
        steps = tuple(PodRequirements(size, step.nodes, step.rules, groups) for step in relaxations.steps)
        pod_groups.append(PodGroup(steps, origin, members, priority, stopped, sleeps_with))
    return sorted(pod_groups, key=_order)


def _sameness(pod: Pod) -> object:
    """Returns a key that replicas of one template share, unless each has volumes or ResourceClaims of its own."""
    spec, meta = pod.spec, pod.metadata
    if spec.volumes or spec.resource_claims:
        return id(pod)
    return id(spec), id(pod.status), id(meta.labels), id(meta.owner_references), meta.namespace


def _order(pod_group: PodGroup) -> tuple[int, int]:
    requests = dict(pod_group.reqs.size.requests)
    return -requests.get(CPU, 0), -requests.get(MEMORY, 0)


class SchedulingState:
    def __init__(
        self,
        inputs: SchedulingInputs,
        pods: Sequence[tuple[Pod, Origin]],
        *,
        without: Collection[str] = (),
        closed: Collection[str] = (),
        static: Sequence[Offering] = (),
        thorough: bool = True,
        replacing: bool = False,
    ) -> None:
        """`without` names the claims to plan without, and `static` the nodes that static pools are buying."""
        self.inputs, self.thorough, self.replacing = inputs, thorough, replacing
        self._pods, self._closed = pods, frozenset(closed)
        self.refusals = [refusal for pod, _ in pods if (refusal := inputs.refusal(pod))]
        refused = {refusal.pod.key for refusal in self.refusals}
        pod_groups = self._pod_groups = group_pods((each for each in pods if each[0].key not in refused), inputs)
        self._serials = itertools.count()
        removed = {node.name for node in inputs.nodes if node.claim and node.claim.name in without}
        staying = [node for node in inputs.nodes if not node.leaving and node.name not in removed]
        # A node that is kept awake takes pending pods, but may go at any moment, so no disruption counts on it.
        usable = [node for node in staying if not node.tainted and not (replacing and inputs.is_asleep(node))]
        self.existing = {each: SimulatedNode(each.name, each.traits, each.space, each.daemons) for each in usable}
        self.static = [NewNode.of(offering, self._new_name()) for offering in static]
        self.bought: list[NewNode] = []

        groups = dict.fromkeys(group for pod_group in pod_groups for group in pod_group.relaxations[0].involved)
        pod_rules = {reqs.nodes for pod_group in pod_groups for reqs in pod_group.relaxations}
        keys = {group.key for group in groups}
        # Every offering, for explaining; and an empty node of each one that is not sold out, for trying pods on.
        self.all_offerings = {source: source.offerings(pod_rules, keys) for source in inputs.pools}
        self.samples = self._samples()
        self._sleeping = {name: source.offerings(pod_rules, keys) for name, source in inputs.sleeping_pools.items()}
        for each in pod_groups:
            # A workload that has been edited to run elsewhere is no longer the sleeping pool's.
            if each.sleeps_with in self._sleeping and each.sleeps_with not in self.sleeping_pools_for(each):
                each.sleeps_with = ""
        all_traits = [node.traits for node in staying]
        all_traits += [node.traits for node in (*self.static, *self.samples.values())]
        moving = {pod.key for pod_group in pod_groups for pod in pod_group.pods if pod.spec.node_name}
        self.topology = Topology(groups, inputs.topology_counts, all_traits, moving=moving, removed=removed)

        pools = [source.pool for source in inputs.pools]
        self.remaining_limits = {pool.name: inputs.usage.remaining_limits(pool, without) for pool in pools}
        self.funds = inputs.spending.funds(replacing=without if replacing else ())
        for offering in static:
            self.funds.charge(offering.pool.name, offering.instance_type.billed_price)
        self._nodes_left = inputs.options.max_nodes - node_count(inputs.cluster) - len(static)
        self._reserved = max(0, inputs.options.max_nodes // _RESERVED_SHARE - len(removed))

    @property
    def nodes_left(self) -> int:
        return max(0, self._nodes_left - len(self.bought))

    @property
    def unreserved_nodes_left(self) -> int:
        return max(0, self.nodes_left - self._reserved)

    def sleeping_pools_for(self, pod_group: PodGroup) -> list[str]:
        """Returns the sleeping or waking pools whose nodes could run such a pod, the heaviest first."""
        reqs = pod_group.relaxations[-1]
        return [
            name
            for name, offerings in self._sleeping.items()
            if any(reqs.nodes.admits(each.traits) and each.space.copies(reqs.size) for each in offerings)
        ]

    def groups_from(self, *origins: Origin) -> list[PodGroup]:
        return [each for each in self._pod_groups if each.origin in origins]

    def keys_from(self, *origins: Origin) -> set[str]:
        return {pod.key for pod, origin in self._pods if origin in origins}

    def nodes_for(self, pod_group: PodGroup) -> list[SimulatedNode]:
        closed = self._closed if pod_group.origin is Origin.DISPLACED else ()
        return [*(node for node in self.existing.values() if node.name not in closed), *self.static, *self.bought]

    def is_closed(self, node: SimulatedNode, pod_group: PodGroup) -> bool:
        return pod_group.origin is Origin.DISPLACED and node.name in self._closed

    def affordable(self) -> list[NewNode]:
        """Returns an empty node of each offering that the limits leave room for."""
        if not self.nodes_left:
            return []
        return [
            sample
            for offering, sample in self.samples.items()
            if exceeded_limit(offering.instance_type.capacity, self.remaining_limits[offering.pool.name]) is None
            and self.funds.exceeded(offering.pool.name, offering.instance_type.billed_price) is None
        ]

    def copies(self, reqs: PodRequirements, node: SimulatedNode) -> int:
        most = node.copies(reqs)
        return most and min(most, self.topology.copies(reqs, node))

    def place(self, reqs: PodRequirements, pods: Sequence[Pod], node: SimulatedNode) -> None:
        node.add(reqs, pods)
        self.topology.add(reqs, node, len(pods))

    def empty_node(self, offering: Offering, name: str = "") -> NewNode:
        return NewNode.of(offering, name or self._new_name(), self.samples[offering].min_values)

    def buy(self, node: NewNode) -> None:
        self.bought.append(node)
        self._charge(node.offering, 1)

    def give_back(self, nodes: Collection[NewNode]) -> None:
        """Undoes the purchase of these nodes. Their pods still count in the topology."""
        self.bought = [each for each in self.bought if each not in nodes]
        for node in nodes:
            self._charge(node.offering, -1)

    def exchange(self, node: NewNode, other: NewNode) -> None:
        """Turns a bought node into another that holds the same pods."""
        self._charge(node.offering, -1)
        self._charge(other.offering, 1)
        node.offering, node.traits, node.space, node.daemons = other.offering, other.traits, other.space, other.daemons
        node.min_values = other.min_values

    def _charge(self, offering: Offering, nodes: int) -> None:
        self.funds.charge(offering.pool.name, nodes * offering.instance_type.billed_price)
        remaining = self.remaining_limits[offering.pool.name]
        for limit in remaining:
            remaining[limit] -= nodes * node_share(offering.instance_type.capacity, limit)

    def _new_name(self) -> str:
        return f"(new node {next(self._serials)})"

    def _samples(self) -> dict[Offering, NewNode]:
        may_lower = self.inputs.options.min_values_policy == "BestEffort"
        samples = {}
        for source, offerings in self.all_offerings.items():
            available = [offering for offering in offerings if offering.instance_type.available]
            for offering in available:
                alike = ((o.traits, o.space) for o in available if o.custom_labels == offering.custom_labels)
                min_values = MinValues(source.min_values, tuple(alike), may_lower) if source.min_values else None
                samples[offering] = NewNode.of(offering, "(sample)", min_values)
        return samples
