"""Lets groups of pods that affinity ties together share nodes.

Each such group is first given a new node of its own. The packer then treats all the pods of one node as a single pod.
"""

from collections import deque
from collections.abc import Mapping, Sequence

from domain.apis.quantity import total
from domain.scheduling.nodes.offerings import NewNode
from domain.scheduling.nodes.simulated import UNLIMITED
from domain.scheduling.placement.passes import other_offerings, takes_pods_of
from domain.scheduling.placement.purchase import OfferingGroup, Slots, purchase
from domain.scheduling.placement.state import Origin, SchedulingState
from domain.scheduling.pods.node_rules import NodeRules
from domain.scheduling.pods.requirements import PodRequirements, PodSize
from domain.scheduling.pods.volumes import NO_ATTACHMENTS, Attachments


def merge_nodes(state: SchedulingState) -> None:
    """Replaces the round's nodes of tied pods with fewer or cheaper ones, if that costs no more."""
    old = {node: as_one for node in _complete_nodes(state) if (as_one := _as_one_pod(state, node))}
    if len(old) < 2:
        return
    state.give_back(old)
    new, slots = purchase(state, dict.fromkeys(old.values(), 1), for_preferences=False)
    moves = _moves(state, old, slots) if _price(new) <= _price(list(old)) else None
    for node, to in moves or ():
        state.topology.move_all(node, to)
    for node in new if moves else old:
        state.buy(node)


def _complete_nodes(state: SchedulingState) -> list[NewNode]:
    """Returns the nodes of tied pods that no unplaced pod has to join, and that so need no room to grow."""
    pod_groups = state.groups_from(*Origin)
    followed = {group for each in pod_groups for group in each.reqs.follows}
    awaited = {group for each in pod_groups if each.pods for group in each.reqs.follows}
    return [
        node
        for node in state.bought
        if any(reqs.follows or not followed.isdisjoint(reqs.groups) for reqs, _ in node.placed)
        and all(awaited.isdisjoint(reqs.groups) for reqs, _ in node.placed)
    ]


def _as_one_pod(state: SchedulingState, node: NewNode) -> OfferingGroup | None:
    offerings = tuple(each.offering for each in other_offerings(state, node))
    all_reqs = [reqs for reqs, _ in node.placed]
    # Affinity is met within the node, and wider domains stay the same.
    limits = {rule: None for reqs in all_reqs for rule in reqs.rules if rule.group.per_node and rule.kind != "affinity"}
    groups = {group: None for reqs in all_reqs for group in reqs.groups}
    most = 1 if any(rule.group in groups for rule in limits) else UNLIMITED
    reqs = PodRequirements(_total_size(node), NodeRules(), tuple(limits), tuple(groups))
    return OfferingGroup(reqs, offerings, node, most, together=0) if offerings else None


def _total_size(node: NewNode) -> PodSize:
    sizes = [reqs.size for reqs, pods in node.placed for _ in pods]
    private = total(dict(each.attachments.private) for each in sizes)
    shared = frozenset(volume for each in sizes for volume in each.attachments.shared)
    return PodSize(
        tuple(sorted(total(dict(each.requests) for each in sizes).items())),
        tuple(port for each in sizes for port in each.ports),
        Attachments(tuple(sorted(private.items())), shared) if private or shared else NO_ATTACHMENTS,
    )


def _moves(
    state: SchedulingState, old: Mapping[NewNode, OfferingGroup], slots: Mapping[OfferingGroup, deque[Slots]]
) -> list[tuple[NewNode, NewNode]] | None:
    """Puts each node's pods into their slot. Returns None if a check that the packer knows nothing of fails."""
    moves = []
    for node, as_one in old.items():
        queue = slots[as_one]
        if not queue or not takes_pods_of(state, queue[0].node, node):
            return None
        moves.append((node, queue[0].node))
        queue[0].count -= 1
        if not queue[0].count:
            queue.popleft()
    return moves


def _price(nodes: Sequence[NewNode]) -> float:
    return round(sum(each.offering.price for each in nodes), 9)
