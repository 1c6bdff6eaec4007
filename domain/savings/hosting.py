"""Chooses the fixed pool that Tenon's own pods run on.

`tenon migrate` empties a pool as a whole, so the choice is between a whole pool of today's and a new pool of one node.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from domain.apis import names
from domain.apis.core import Node, NodeSpec, NodeStatus
from domain.apis.meta import Condition, ObjectMeta, Taint
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.pod import Affinity, Pod, PodStatus
from domain.cloudprovider.instance_types import InstanceType
from domain.savings.blockers import Blocker
from domain.savings.footprint import PENDING, TOLERATION, Footprint
from domain.savings.nodes import BilledNode
from domain.scheduling.placement.inputs import SchedulingInputs
from domain.scheduling.scheduler import place_without_buying
from domain.state.cluster import Cluster
from domain.state.options import SchedulingOptions

SYSTEM_TAINT = Taint(key=TOLERATION.key, value="true", effect="NoSchedule")
# No real name has a space.
ADDED_NODE = "new fixed node"

_READY = (Condition(type="Ready", status="True"),)
# The install guide recommends one or two nodes, so a pool of that size with Tenon on it was chosen for Tenon.
_MOST_CHOSEN_NODES = 2
# Keeping a larger pool is seldom the cheaper way, and finding that out would take a second plan.
_MOST_COMPARED_NODES = 3


@dataclass(frozen=True)
class Host:
    nodes: Sequence[Node]
    # Tenon's pods, bound to those nodes.
    pods: Sequence[Pod]
    # Whether they fit only if the other pods there make way, as the chart's priority class would have them do.
    preempts: bool = False
    # Of the node, if the user must add it.
    added: InstanceType | None = None


def _is_system_node(node: Node) -> bool:
    return node.has_taint(SYSTEM_TAINT.key)


def with_node(pod: Pod, node_name: str) -> Pod:
    """Returns the pod as it runs on the node, or as it waits for one if the name is empty."""
    status = PodStatus(phase="Running", conditions=_READY) if node_name else PENDING
    metadata = pod.metadata.model_copy(update={"deletion_timestamp": None}) if pod.deleting else pod.metadata
    spec = pod.spec.model_copy(update={"node_name": node_name})
    return pod.model_copy(update={"metadata": metadata, "spec": spec, "status": status})


class Hosting:
    def __init__(
        self, cluster: Cluster, footprint: Footprint, blockers: Sequence[Blocker], options: SchedulingOptions
    ) -> None:
        self._cluster, self._footprint, self._options = cluster, footprint, options
        self._blocked_pods = {each.pod.key for each in blockers}
        self._blocked_nodes = {each.node for each in blockers}
        self._own = {pod.key for pod in footprint.pods}

    def candidates(self, billed: Mapping[str, BilledNode]) -> list[Host]:
        """Returns the hosts that are worth comparing, an existing pool first. It is empty if no node could be one."""
        pools: defaultdict[object, list[Node]] = defaultdict(list)
        for node in self._cluster.nodes:
            if billed[node.name].fixed:
                pools[billed[node.name].pool].append(node)

        def extra_price(nodes: Sequence[Node]) -> float:
            return sum(billed[node.name].monthly_price or 0 for node in self._unblocked(nodes))

        by_price = sorted(pools.values(), key=lambda nodes: (extra_price(nodes), min(node.name for node in nodes)))
        system = [nodes for nodes in by_price if all(map(_is_system_node, nodes))]
        in_use = [
            nodes
            for nodes in by_price
            if self._runs_on(nodes) and (len(nodes) <= _MOST_CHOSEN_NODES or nodes in system)
        ]
        if chosen := self._first_that_fits([*in_use, *system]):
            return [chosen]
        small = [nodes for nodes in by_price if len(self._unblocked(nodes)) <= _MOST_COMPARED_NODES]
        existing, new = self._first_that_fits(small), self._on_a_new_node()
        if existing and new and new.added and extra_price(existing.nodes) <= new.added.monthly_price:
            return [existing]
        return [host for host in (existing, new) if host]

    def _unblocked(self, nodes: Sequence[Node]) -> list[Node]:
        return [node for node in nodes if node.name not in self._blocked_nodes]

    def _runs_on(self, nodes: Sequence[Node]) -> bool:
        return {pod.spec.node_name for pod in self._footprint.pods} <= {node.name for node in nodes}

    def _first_that_fits(self, pools: Sequence[Sequence[Node]]) -> Host | None:
        for nodes in pools:
            if self._runs_on(nodes):
                return Host(nodes, self._footprint.pods)
            there = [pod for node in nodes for pod in self._cluster.pods_on(node.name) if pod.key not in self._own]
            if pods := self._placed(nodes, there):
                return Host(nodes, pods)
            if pods := self._placed(nodes, [pod for pod in there if stays_when_preempted(pod, self._blocked_pods)]):
                return Host(nodes, pods, preempts=True)
        return None

    def _on_a_new_node(self) -> Host | None:
        for each in self._cluster.catalog.instance_types(LinodeNodeClass()):
            # With less than the install guide's two vCPUs, Temporal and the workers would share one.
            if not each.available or int(each.labels[names.INSTANCE_CPU]) < 2:
                continue
            room = {"capacity": each.capacity, "allocatable": each.allocatable}
            node = Node(
                metadata=ObjectMeta(name=ADDED_NODE, labels=each.labels),
                spec=NodeSpec(taints=(SYSTEM_TAINT,)),
                status=NodeStatus(conditions=_READY).model_copy(update=room),
            )
            if pods := self._placed([node], ()):
                return Host([node], pods, added=each)
        return None

    def _placed(self, nodes: Sequence[Node], beside: Sequence[Pod]) -> list[Pod]:
        """Returns Tenon's pods bound to the nodes, or nothing unless all of them fit."""
        # Where an installed release may run is a matter of its values, which its owner can change.
        anywhere = {"affinity": Affinity(), "node_selector": {}, "volumes": (), "topology_spread_constraints": ()}
        waiting = [
            with_node(pod.model_copy(update={"spec": pod.spec.model_copy(update=anywhere)}), "")
            for pod in self._footprint.pods
        ]
        trial = replace(self._cluster, nodes=nodes, node_claims=(), node_pools=(), pods=[*beside, *waiting])
        placements = place_without_buying(SchedulingInputs(trial, self._options))
        placed = [with_node(pod, each.node) for each in placements for pod in each.pods]
        return placed if len(placed) == len(waiting) else []


def stays_when_preempted(pod: Pod, blocked: Collection[str]) -> bool:
    return not pod.reschedulable or pod.key in blocked
