"""Finds pods that must share a node with running pods, where that node has no room for them.

No new node can help such a pod, as kube-scheduler keeps it with the others. So the full node counts as drifted, and
its replacements are sized for its pods together with those that wait.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from domain.apis.decision import is_candidate
from domain.apis.pod import Pod
from domain.pods.affinity import must_share_a_node
from domain.pods.protection import Protections
from domain.scheduling.nodes.existing import ExistingNode
from domain.scheduling.placement.inputs import SchedulingInputs
from domain.scheduling.pods.requirements import PodSize
from domain.scheduling.topology.terms import TopologyGroup
from domain.state.cluster import Cluster
from domain.state.options import SchedulingOptions

NO_ROOM_FOR_GROUP = "NoRoomForPodAffinity"


def with_stuck_pods(cluster: Cluster) -> Cluster:
    if not cluster.node_claims or not any(must_share_a_node(pod) and pod.unschedulable for pod in cluster.pods):
        return cluster
    finder, found = _StuckPods(cluster), defaultdict(list)
    for pod in filter(must_share_a_node, finder.inputs.pending):
        if node := finder.node_to_replace(pod):
            found[node.claim_name].append(pod)
    return replace(cluster, stuck_pods=dict(found))


class _StuckPods:
    def __init__(self, cluster: Cluster) -> None:
        # Only required rules count here, so the settings make no difference.
        self.inputs = SchedulingInputs(cluster, SchedulingOptions())
        self._protections = Protections(cluster)
        self._hosts: dict[TopologyGroup, dict[ExistingNode, list[Pod]]] = {}

    def node_to_replace(self, pod: Pod) -> ExistingNode | None:
        """Returns the one node whose replacement could give the pod a place, or None if it is not stuck for room."""
        inputs = self.inputs
        rules, size = inputs.reader.relaxations(pod).steps[-1], inputs.reader.size(pod)
        group = next(rule.group for rule in rules.rules if rule.kind == "affinity" and rule.group.per_node)
        hosts = self._hosts_of(group)
        has_room = any(self._will_hold(node, size) and rules.nodes.admits(node.traits) for node in hosts)
        if has_room or inputs.refusal(pod) or any(node.leaving for node in hosts):
            return None
        full = (node for node in hosts if not node.space.copies(size) and self._could_grow(node, hosts[node], pod))
        return min(full, key=self._order, default=None)

    def _will_hold(self, node: ExistingNode, size: PodSize) -> bool:
        """Whether the node has room for the pod once its terminating pods have gone."""
        space = node.space
        for pod in node.pods:
            if pod.deleting:
                space = space.after(self.inputs.reader.size(pod)._replace(ports=()), -1)
        return bool(space.copies(size))

    def _hosts_of(self, group: TopologyGroup) -> dict[ExistingNode, list[Pod]]:
        """Returns the group's pods by node, or nothing if a new node would run one of them anyway."""
        if group not in self._hosts:
            hosts = defaultdict(list)
            for member, node in self.inputs.topology_counts.members(group):
                hosts[node].append(member)
            coming = (each for each in self.inputs.pending if not must_share_a_node(each))
            on_new_nodes = any(group.selects(each.namespace, each.labels) for each in coming) or any(
                not member.reschedulable for members in hosts.values() for member in members
            )
            self._hosts[group] = {} if on_new_nodes else hosts
        return self._hosts[group]

    def _could_grow(self, node: ExistingNode, members: Sequence[Pod], pod: Pod) -> bool:
        """Whether the node is Tenon's to replace, and some instance type holds the pod beside those that it follows."""
        inputs, reader = self.inputs, self.inputs.reader
        pool = inputs.cluster.node_pool(node.claim.pool_name) if node.claim else None
        if pool is None or pool.static or node.starting:
            return False
        rules = reader.relaxations(pod).steps[-1].nodes
        for offering in (each for source in inputs.pools for each in source.offerings([rules])):
            space = offering.space
            for member in members:
                space = space.after(reader.size(member))
            if min(space.free.values()) >= 0 and space.copies(reader.size(pod)) and rules.admits(offering.traits):
                return True
        return False

    def _order(self, node: ExistingNode) -> tuple[bool, bool, int, str]:
        """A node that is being replaced stays the choice. Otherwise it is the one that is easiest to drain."""
        chosen = node.claim is not None and is_candidate(node.claim)
        return not chosen, any(map(self._protections.lasting_blocker, node.pods)), len(node.pods), node.name
