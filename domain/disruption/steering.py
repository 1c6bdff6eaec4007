"""Getting evicted pods to the nodes that were planned for them.

kube-scheduler sends a pod to the emptiest node, which leaves every node of a tight plan with a gap too small for the
last pods. So nodes are filled one at a time: the others that are owed pods carry a PreferNoSchedule taint, which
outweighs that score and keeps no pod from running, and only the pods planned for the open node are evicted. A pod
that lands on a node which is owed nothing does no harm, unless others must join it there or an upgrade will
move it again. Each step is worked out afresh from the cluster.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta

from domain.apis.decision import decision_of, is_candidate
from domain.apis.pod import Pod
from domain.disruption.drift import is_only_outdated, nodes_to_be_upgraded
from domain.nodeclaim.drain import next_batch
from domain.pods.protection import Protections, is_drained
from domain.pods.surge import Wait, next_steps
from domain.scheduling.placement.inputs import SchedulingInputs
from domain.scheduling.results import Placement
from domain.scheduling.scheduler import place_without_buying
from domain.scheduling.topology.skew_and_affinity import GroupIndex
from domain.state.cluster import Cluster
from domain.state.options import SchedulingOptions


@dataclass(frozen=True)
class Move:
    # The pods still to be steered, these included. With none, the nodes' own drains do the rest.
    remaining: int = 0
    # To be evicted now. They all belong on one node.
    pods: tuple[Pod, ...] = ()
    # The nodes to steer them away from.
    reserved: frozenset[str] = frozenset()


def next_move(
    sources: Collection[str], cluster: Cluster, options: SchedulingOptions, *, stuck_after: timedelta
) -> Move:
    """Returns the next pods to evict from the nodes named in `sources`, which are leaving."""
    inputs = SchedulingInputs(cluster, options)
    placements = [each for each in place_without_buying(inputs) if _is_open(each, cluster)]
    # Nodes that Tenon does not manage are never tainted.
    owed = {each.node for each in placements if each.claim} | _unfilled_replacements(cluster)
    ours = {
        each.node: [pod for pod in each.pods if pod.spec.node_name in sources and pod.active and is_drained(pod)]
        for each in placements
    }
    ours = {node: pods for node, pods in ours.items() if pods}
    owed |= _gaps_for_tied_pods([pod for each in placements for pod in each.pods], inputs)
    owed |= _gaps_on_outdated_nodes([pod for pods in ours.values() for pod in pods], inputs)
    if not ours or len(owed | ours.keys()) < 2:
        return Move()
    due = {
        pod.key
        for node in sources
        for pod in next_batch(cluster.pods_on(node), now=cluster.now, deadline=None, stuck_after=stuck_after).evict
    }
    protections = Protections(cluster)
    steps = next_steps((pod for node in sources for pod in cluster.pods_on(node) if pod.key in due), cluster)
    due -= {key for key, step in steps.items() if isinstance(step, Wait)}
    ready = {
        node: [pod for pod in pods if pod.key in due and not protections.blocker(pod)] for node, pods in ours.items()
    }
    # Nodes that cannot be reserved go first, before pods that belong elsewhere take their room.
    target = max(ready, key=lambda node: (bool(ready[node]), node not in owed, len(ready[node])))
    # Ordinary DaemonSet pods need no node, but must go before the critical pods that do.
    daemons = (pod for node in sources for pod in cluster.pods_on(node) if pod.key in due and pod.belongs_to_node)
    reserved = frozenset(owed - {target} if ready[target] else owed)
    return Move(sum(map(len, ours.values())), tuple(ready[target] or daemons), reserved)


def _gaps_for_tied_pods(pods: Sequence[Pod], inputs: SchedulingInputs) -> set[str]:
    """Returns Tenon's nodes that could take a pod which others must join, and would perhaps not take those."""
    reader = inputs.reader
    rules = (rule for pod in pods for rule in reader.relaxations(pod).steps[-1].rules)
    followed = GroupIndex(rule.group for rule in rules if rule.kind == "affinity" and rule.group.per_node)
    return _nodes_with_room([pod for pod in pods if followed.groups_of(pod)], inputs)


def _gaps_on_outdated_nodes(pods: Sequence[Pod], inputs: SchedulingInputs) -> set[str]:
    """Returns the nodes that could take a pod which an upgrade moves, and that will be replaced in their turn."""
    cluster = inputs.cluster
    sources = (cluster.claim_of(name) for name in {pod.spec.node_name for pod in pods})
    if not any(claim and is_only_outdated(claim, cluster) for claim in sources):
        return set()
    return _nodes_with_room(pods, inputs) & nodes_to_be_upgraded(cluster)


def _nodes_with_room(pods: Sequence[Pod], inputs: SchedulingInputs) -> set[str]:
    sizes = {inputs.reader.size(pod) for pod in pods}
    usable = (node for node in inputs.nodes if node.claim and not (node.starting or node.leaving or node.tainted))
    return {node.name for node in usable if any(map(node.space.copies, sizes))}


def _is_open(placement: Placement, cluster: Cluster) -> bool:
    claim = cluster.node_claim(placement.claim)
    return claim is None or claim.initialized


def _unfilled_replacements(cluster: Cluster) -> set[str]:
    """The ready replacements of decisions that have not begun to move pods. They are the emptiest nodes of all."""
    undrained = {
        decision.id
        for claim in cluster.node_claims
        if not claim.leaving and is_candidate(claim) and (decision := decision_of(claim))
    }
    return {
        claim.status.node_name
        for claim in cluster.node_claims
        if claim.initialized
        and (decision := decision_of(claim))
        and decision.id in undrained
        and not is_candidate(claim)
    }
