"""The nodes that exist or are starting, and the room that is left on them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from domain.apis import names
from domain.apis.core import Node
from domain.apis.launch_check import is_launch_check
from domain.apis.meta import Taint
from domain.apis.nodeclaim import DISRUPTION_REASON, DRAINED, NodeClaim
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.pod import Pod
from domain.apis.quantity import Resources, fits, total
from domain.apis.requirements import Requirements, canonical_key
from domain.cloudprovider.instance_types import InstanceType
from domain.scheduling.nodes.daemons import Daemon, daemon_set_key
from domain.scheduling.nodes.offerings import OPEN_NODE_LABELS
from domain.scheduling.nodes.simulated import FreeSpace
from domain.scheduling.pods.node_rules import NODE_NAME, NodeTraits
from domain.scheduling.pods.requirements import PodReader
from domain.scheduling.pods.waiting import is_preempting
from domain.state.cluster import Cluster
from domain.state.upgrades import is_due_for_upgrade

CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")


@dataclass(frozen=True, eq=False)
class ExistingNode:
    # The claim's name while it has no Node.
    name: str
    claim: NodeClaim | None
    traits: NodeTraits
    space: FreeSpace
    # Those that are bound to it, and those for which kube-scheduler is preempting there.
    pods: Sequence[Pod]
    # The DaemonSets whose pods are still to come.
    daemons: tuple[Daemon, ...]
    starting: bool
    leaving: bool
    tainted: bool

    @property
    def claim_name(self) -> str:
        return self.claim.name if self.claim else ""


def is_leaving(claim: NodeClaim | None, node: Node | None) -> bool:
    return (claim is not None and claim.leaving) or (node is not None and node.deleting and not _lost(claim, node))


def _lost(claim: NodeClaim | None, node: Node) -> bool:
    """Whether a dead Node is being deleted. Its claim will either follow a recycled machine or leave."""
    return claim is not None and node.deleting and not node.ready


def is_tainted_candidate(claim: NodeClaim) -> bool:
    """Whether a disruption decision has tainted the node, and may still be undone."""
    return claim.status.is_true(DISRUPTION_REASON) and not claim.leaving


def is_reopening(claim: NodeClaim) -> bool:
    """Whether the node's drain has been called off, and its workflow has yet to open it to pods again."""
    return not claim.leaving and claim.status.condition(DRAINED) is not None


def instance_type_for(claim: NodeClaim, cluster: Cluster) -> InstanceType | None:
    """The cheapest available instance type that meets the claim's requirements and requests."""
    node_class = cluster.node_class(claim.spec.node_class_ref.name)
    requirements = Requirements.from_expressions(claim.spec.requirements)
    of_type = Requirements(tuple(entry for entry in requirements.entries if entry[0] in names.INSTANCE_TYPE_LABELS))
    for each in cluster.catalog.instance_types(node_class, claim.pool_name) if node_class else ():
        if each.available and of_type.matches(each.labels) and fits(claim.spec.resources.requests, each.allocatable):
            return each
    return None


class ClaimInstanceTypes:
    """Looks up the instance type that each claim has, or will get."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._types: dict[tuple[str, str], Mapping[str, InstanceType]] = {}

    def of(self, claim: NodeClaim) -> InstanceType | None:
        if not claim.instance_type:
            return instance_type_for(claim, self._cluster)
        source = (claim.spec.node_class_ref.name, claim.pool_name)
        if source not in self._types:
            node_class = self._cluster.node_class(source[0]) or LinodeNodeClass()
            try:
                types = self._cluster.catalog.instance_types(node_class, claim.pool_name)
            except ValueError:
                # The class was given kubelet settings that cannot be read. Its claims still count.
                types = self._cluster.catalog.instance_types(LinodeNodeClass(), claim.pool_name)
            self._types[source] = {each.name: each for each in types}
        return self._types[source].get(claim.instance_type)


def read_existing(cluster: Cluster, daemons: Sequence[Daemon], reader: PodReader) -> list[ExistingNode]:
    """Returns every node and claim: initialized ones first, by name, then starting ones, oldest first."""
    instance_types = ClaimInstanceTypes(cluster)
    preempting = defaultdict(list)
    for pod in cluster.pods:
        if pod.status.nominated_node_name and is_preempting(pod, cluster):
            preempting[pod.status.nominated_node_name].append(pod)
    slots = {
        csi.name: {each.name: each.allocatable.count for each in csi.spec.drivers if each.allocatable.count is not None}
        for csi in cluster.csi_nodes
    }

    def read(claim: NodeClaim | None, node: Node | None, name: str) -> ExistingNode:
        instance_type = instance_types.of(claim) if claim else None
        starting = claim is not None and not (claim.initialized and node and not _lost(claim, node))
        labels, taints, allocatable = (
            expected_node(claim, node, instance_type) if claim and starting else _reported(node or Node())
        )
        if claim and is_reopening(claim):
            taints = tuple(taint for taint in taints if taint.key != names.DISRUPTED_TAINT)
        traits = NodeTraits({names.HOSTNAME: name, **labels, NODE_NAME: name}, taints)
        pods = [*cluster.pods_on(name), *preempting[name]]
        attach_limits = instance_type.attach_limits if instance_type else {}
        space = FreeSpace(allocatable, (), {**attach_limits, **slots.get(name, {})})
        for size, count in Counter(map(reader.size, pods)).items():
            space = space.after(size, count)
        booted = traits.with_labels(instance_type.late_labels) if starting and instance_type else traits
        expected = [daemon for daemon in daemons if daemon.runs_on(booted, allocatable)]
        arrived = [(key, pod) for pod in pods if (key := daemon_set_key(pod))]
        awaited = tuple(daemon for daemon in expected if all(key != daemon.key for key, _ in arrived))
        staying = {daemon.key for daemon in expected if daemon.predicted and daemon not in awaited}
        used = total(dict(reader.size(pod).requests) for key, pod in arrived if key not in staying)
        wanted = total(daemon.requests for daemon in expected if daemon.key not in staying)
        reserved = {resource: max(0, amount - used.get(resource, 0)) for resource, amount in wanted.items()}
        space = space.less(reserved, tuple(port for daemon in awaited for port in daemon.ports))
        # The node of a launch check goes within minutes, so it is neither room for a pod nor a static pool's replica.
        checking = claim is not None and is_launch_check(claim)
        leaving = is_leaving(claim, node) or name in cluster.migrating or checking
        tainted = claim is not None and is_tainted_candidate(claim)
        return ExistingNode(name, claim, traits, space, pods, awaited, starting, leaving, tainted and not leaving)

    def order(node: ExistingNode) -> tuple[object, ...]:
        created = node.claim.metadata.creation_timestamp if node.claim and node.starting else None
        # Pods take the first node with room, and would soon have to leave one that is due for an upgrade.
        outdated = node.claim is not None and is_due_for_upgrade(node.claim, cluster)
        return node.starting, outdated, created or cluster.now, node.name

    found = [read(cluster.claim_of(node.name), node, node.name) for node in cluster.nodes]
    found += [read(claim, None, claim.name) for claim in cluster.node_claims if cluster.node_of(claim) is None]
    return sorted(found, key=order)


_Description = tuple[Mapping[str, str], tuple[Taint, ...], Resources]


def _reported(node: Node) -> _Description:
    labels = {canonical_key(key): value for key, value in node.labels.items()} | dict(node.labels)
    # Tenon's own hint to kube-scheduler is no reason to plan around a node.
    taints = tuple(taint for taint in node.spec.taints if taint.key != names.RESERVED_TAINT)
    return labels, taints + ((CORDON,) if node.spec.unschedulable else ()), node.status.allocatable


def expected_node(claim: NodeClaim, node: Node | None, instance_type: InstanceType | None) -> _Description:
    """Returns the labels, taints and allocatable resources that a starting node will have once it is initialized."""
    of_type, predicted = (instance_type.labels, instance_type.allocatable) if instance_type else ({}, {})
    labels = {**of_type, **(node.labels if node else {}), **claim.labels, **OPEN_NODE_LABELS}
    sources = predicted, claim.status.allocatable, node.status.allocatable if node else {}
    allocatable = {name: amount for source in sources for name, amount in source.items() if amount}
    return labels, claim.spec.lasting_taints, allocatable
