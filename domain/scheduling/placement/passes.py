"""One pass over some pod groups: it fills the existing nodes, and buys the cheapest new ones for the rest.

Rules over domains wider than a node depend on the order of placing, which the packer knows nothing of. So a draft
first walks the pods in order and gives each a node or an OfferingGroup, which lies within one domain. The packer then
buys nodes for those, and the draft is replayed on the real state, with every pod going through the full check.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from domain.scheduling.limits import node_share
from domain.scheduling.nodes.offerings import NewNode, Offering
from domain.scheduling.nodes.simulated import SimulatedNode
from domain.scheduling.placement.purchase import OfferingGroup, Slots, group_offerings, purchase
from domain.scheduling.placement.state import PodGroup, SchedulingState


@dataclass(frozen=True)
class _Move:
    pod_group: PodGroup
    target: SimulatedNode | OfferingGroup
    count: int


def run_pass(
    state: SchedulingState, pod_groups: Sequence[PodGroup], *, buying: bool, followers: Sequence[PodGroup] = ()
) -> bool:
    """Places what it can, and returns whether that was anything. It leaves room for `followers` to join the pods."""
    pod_groups = [pod_group for pod_group in pod_groups if pod_group.pods]
    before = sum(len(pod_group.pods) for pod_group in pod_groups)
    draft = _Draft(state, state.affordable() if buying else [], followers)
    for pod_group in pod_groups:
        draft.add(pod_group)
    wanted = Counter[OfferingGroup]()
    for move in draft.moves:
        if isinstance(move.target, OfferingGroup):
            wanted[move.target] += move.count
    nodes, slots = purchase(state, wanted, for_preferences=any(each.reqs.has_preferences for each in pod_groups))
    for move in draft.moves:
        if isinstance(move.target, OfferingGroup):
            _fill_slots(state, move, slots[move.target])
        else:
            _fill(state, move.pod_group, move.target, move.count)
    _keep(state, nodes, complete=not any(each.count for queue in slots.values() for each in queue))
    return sum(len(pod_group.pods) for pod_group in pod_groups) < before


class _Draft:
    def __init__(self, state: SchedulingState, samples: Sequence[NewNode], followers: Sequence[PodGroup]) -> None:
        self.moves: list[_Move] = []
        self._state = state
        self._samples = samples
        self._followers = followers
        self._topology = state.topology.fork()
        self._copies: dict[SimulatedNode, SimulatedNode] = {}

    def add(self, pod_group: PodGroup) -> None:
        reqs, left = pod_group.reqs, len(pod_group.pods)
        nodes = self._state.nodes_for(pod_group)
        if any(each.pods for each in self._followers):
            # A new node of their own can still be enlarged for the followers.
            nodes = [node for node in nodes if not isinstance(node, NewNode) and self._holds_followers(pod_group, node)]
            self._samples = self._samples_for_followers(pod_group)
        samples = [each for each in self._samples if pod_group.may_buy(each.offering)]
        targets: list[OfferingGroup] | None = None
        if reqs.follows and samples:
            # A group starts where the most of it fits, since the rest can go nowhere else.
            targets = group_offerings(reqs, left, samples, self._topology)
            whole = targets[0].together if targets else 0
            nodes = [node for node in nodes if self._copies.get(node, node).copies(reqs) >= whole]
        while left:
            placed, nodes = self._fill_nodes(pod_group, nodes, left)
            left -= placed
            # A pod in one domain may have opened another to the next.
            if not left or (placed and reqs.domain_groups):
                continue
            targets = group_offerings(reqs, left, samples, self._topology) if targets is None else targets
            allowed = ((each, self._topology.copies_by_scope(reqs, each.sample, per_node=False)) for each in targets)
            target, count = next((each for each in allowed if each[1]), (None, 0))
            if target is None:
                return
            count = min(count, target.together or (1 if nodes and len(targets) > 1 else left))
            self._topology.add_to_domains(reqs, target.sample, count)
            self.moves.append(_Move(pod_group, target, count))
            left = 0 if target.together else left - count

    def _samples_for_followers(self, leader: PodGroup) -> Sequence[NewNode]:
        """Returns the new nodes that hold the followers too. Failing that, those that any of them could go to."""
        roomy = [each for each in self._samples if self._holds_followers(leader, each)]
        admitted = (each for each in self._samples if all(each.copies(one.reqs) for one in self._followers))
        return roomy or [each for each in admitted if each.copies(leader.reqs)] or self._samples

    def _holds_followers(self, leader: PodGroup, node: SimulatedNode) -> bool:
        """Whether the node has room for one of the pods together with its share of those that follow them."""
        if not node.copies(leader.reqs):
            return False
        trial = replace(node, placed=[])
        trial.add(leader.reqs, leader.pods[:1])
        for each in self._followers:
            share = each.pods[: -(-len(each.pods) // len(leader.pods))]
            if share and trial.copies(each.reqs) < len(share):
                return False
            trial.space = trial.space.after(each.reqs.size, len(share)) if share else trial.space
        return True

    def _fill_nodes(
        self, pod_group: PodGroup, nodes: list[SimulatedNode], left: int
    ) -> tuple[int, list[SimulatedNode]]:
        """Returns how many pods the nodes took, and the nodes that only a rule over a wider domain keeps from more."""
        reqs, placed, blocked = pod_group.reqs, 0, []
        for position, node in enumerate(nodes):
            draft = self._copies.get(node, node)
            fitting = draft.copies(reqs)
            if not fitting or not (fitting := min(fitting, self._topology.copies_by_scope(reqs, draft, per_node=True))):
                continue
            count = min(fitting, left - placed, self._topology.copies_by_scope(reqs, draft, per_node=False))
            if count:
                if draft is node:
                    draft = self._copies[node] = replace(node, placed=[])
                draft.add(reqs, pod_group.pods[:count])
                self._topology.add(reqs, draft, count)
                self.moves.append(_Move(pod_group, node, count))
                placed += count
            if count < fitting:
                blocked.append(node)
            if placed == left:
                return placed, blocked + nodes[position + 1 :]
        return placed, blocked


def _fill(state: SchedulingState, pod_group: PodGroup, node: SimulatedNode, most: int) -> int:
    count = min(most, state.copies(pod_group.reqs, node))
    if count:
        state.place(pod_group.reqs, pod_group.take(count), node)
    return count


def _fill_slots(state: SchedulingState, move: _Move, queue: deque[Slots]) -> None:
    left = move.count
    for slots in queue:
        if not left:
            break
        placed = _fill(state, move.pod_group, slots.node, min(left, slots.count))
        slots.count -= placed
        left -= placed
    while queue and not queue[0].count:
        queue.popleft()


def _keep(state: SchedulingState, nodes: Sequence[NewNode], *, complete: bool) -> None:
    used = [node for node in nodes if node.placed]
    for node in used:
        state.buy(node)
    for node in used:
        if not complete or node.offering.instance_type.overlaid.price is not None:
            shrink(state, node)


def shrink(state: SchedulingState, node: NewNode) -> None:
    """Gives the node the cheapest instance type that fits its pods."""
    cheaper = next(other_offerings(state, node), None)
    if cheaper is not None and _cost(cheaper.offering) < _cost(node.offering):
        state.exchange(node, cheaper)


def _cost(offering: Offering) -> tuple[float, float]:
    # The packer takes the roomiest instance type at one price, and a NodeOverlay can make that the dearest on the bill.
    return offering.price, offering.instance_type.billed_price


def grow(state: SchedulingState, pod_group: PodGroup) -> bool:
    """Enlarges nodes to take pods that can have no node of their own, and says whether any did."""
    reqs, grown = pod_group.reqs, False
    for node in state.bought:
        if not pod_group.pods:
            break
        if not pod_group.may_buy(node.offering) or not state.topology.copies(reqs, node):
            continue
        price, left = node.offering.price, len(pod_group.pods)
        counts = ((other, min(state.copies(reqs, other), left)) for other in other_offerings(state, node))
        if options := [(other, count) for other, count in counts if count]:
            other, count = min(options, key=lambda each: ((each[0].offering.price - price) / each[1], -each[1]))
            state.exchange(node, other)
            state.place(reqs, pod_group.take(count), node)
            grown = True
    return grown


def other_offerings(state: SchedulingState, node: NewNode) -> Iterator[NewNode]:
    """Yields the node as each offering of its pool that its pods and the pool's limits allow, cheapest first."""
    for offering in state.samples:
        as_good = offering.pool is node.offering.pool and offering.rank <= node.offering.rank
        if as_good and _within_limits(state, node.offering, offering):
            other = state.empty_node(offering, node.name)
            if takes_pods_of(state, other, node):
                yield other


def _within_limits(state: SchedulingState, old: Offering, new: Offering) -> bool:
    extra = new.instance_type.billed_price - old.instance_type.billed_price
    return state.funds.exceeded(old.pool.name, extra) is None and all(
        node_share(new.instance_type.capacity, limit) - node_share(old.instance_type.capacity, limit) <= left
        for limit, left in state.remaining_limits[old.pool.name].items()
    )


def takes_pods_of(state: SchedulingState, other: NewNode, node: NewNode) -> bool:
    """Adds the node's pods to the other, and returns whether they all fit there and stay in their domains."""
    for reqs, pods in node.placed:
        same_domains = all(group.domain(other.traits) == group.domain(node.traits) for group in reqs.domain_groups)
        if not same_domains or other.copies(reqs) < len(pods):
            return False
        if other.daemons != node.daemons and not state.topology.same_neighbours(reqs, node, other):
            return False
        other.add(reqs, pods)
    return True
