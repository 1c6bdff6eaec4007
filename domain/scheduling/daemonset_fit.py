"""Finds nodes that are too full for a DaemonSet's pod. They count as drifted, and are replaced by larger ones."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta

from domain.apis.conditions import Problem
from domain.apis.core import Node
from domain.apis.names import MAKE_ROOM
from domain.apis.nodeclaim import INITIALIZED, NodeClaim
from domain.apis.nodepool import NodePool
from domain.apis.pod import Pod
from domain.apis.quantity import fits, total
from domain.apis.workloads import DaemonSet
from domain.pods.requests import pod_requests
from domain.scheduling.nodes.daemons import Daemon, daemon_set_key, read_daemons
from domain.scheduling.nodes.offerings import PoolOfferings
from domain.scheduling.pods.node_rules import NODE_NAME, NodeTraits
from domain.state.cluster import Cluster
from domain.validation.node_pool import pool_problem

NO_ROOM = "NoRoomForDaemonSet"
_BEYOND_HELP = "DaemonSetBeyondHelp"
# A DaemonSet makes its pod for a node as that opens. One made later than this comes of an edit.
_OPENING = timedelta(minutes=2)


def with_daemon_shortfalls(cluster: Cluster) -> Cluster:
    pools = [pool for pool in cluster.node_pools if pool.annotations.get(MAKE_ROOM) == "true"]
    if not pools:
        return cluster
    stuck = _stuck_daemon_pods(cluster)
    if not stuck and all(each.metadata.uid for each in cluster.daemon_sets):
        return cluster
    daemons, found = read_daemons(cluster), {}
    for pool in (each for each in pools if not pool_problem(each, cluster)):
        judge = _DaemonSetFit(pool, cluster, daemons, stuck)
        for claim in (each for each in cluster.node_claims if each.pool_name == pool.name and each.initialized):
            if (node := cluster.node_of(claim)) and (shortfall := judge.shortfall(claim, node)):
                found[claim.name] = shortfall
    return replace(cluster, daemon_shortfalls=found)


def _stuck_daemon_pods(cluster: Cluster) -> Mapping[str, Mapping[str, Pod]]:
    """Returns, by node and DaemonSet, the pods that kube-scheduler has refused and is not preempting for."""
    stuck: dict[str, dict[str, Pod]] = defaultdict(dict)
    for pod in cluster.pods:
        if pod.spec.node_name or pod.status.nominated_node_name or not pod.active:
            continue
        scheduled, required = pod.status.condition("PodScheduled"), pod.spec.affinity.node_affinity.required
        if (key := daemon_set_key(pod)) and required and scheduled and scheduled.reason == "Unschedulable":
            for node_name in (v for term in required.node_selector_terms for f in term.match_fields for v in f.values):
                stuck[node_name][key] = pod
    return stuck


class _DaemonSetFit:
    def __init__(
        self, pool: NodePool, cluster: Cluster, daemons: Sequence[Daemon], stuck: Mapping[str, Mapping[str, Pod]]
    ) -> None:
        self._pool, self._cluster, self._daemons, self._stuck = pool, cluster, daemons, stuck
        self._sets = {each.key: each for each in cluster.daemon_sets}
        offerings = PoolOfferings(pool, cluster, daemons).offerings()
        roomy = [offering for offering in offerings if fits(offering.overhead, offering.instance_type.allocatable)]
        self._fit_some_type = {daemon.key for offering in roomy for daemon in offering.daemons}

    def shortfall(self, claim: NodeClaim, node: Node) -> Problem | None:
        stuck, allocatable = self._stuck.get(node.name, {}), node.status.allocatable
        # One that `tenon plan` was given has made no pods yet.
        awaited = [each for each in self._daemons if each.key in stuck or not self._sets[each.key].metadata.uid]
        if not awaited:
            return None
        traits = NodeTraits({**node.labels, NODE_NAME: node.name}, claim.spec.lasting_taints)
        pods = [pod for pod in self._cluster.pods_on(node.name) if pod.active]
        arrived, used = set(map(daemon_set_key, pods)), total(map(pod_requests, pods))
        awaited = [each for each in awaited if each.key not in arrived and each.runs_on(traits, allocatable)]
        free = {name: amount - used.get(name, 0) for name, amount in allocatable.items()}
        if not awaited or fits(total(each.requests for each in awaited), free):
            return None
        fits_alone = fits(total(d.requests for d in self._daemons if d.runs_on(traits, allocatable)), allocatable)
        for daemon in awaited:
            # A static pool's replacement is not sized for what it will run.
            if daemon.key not in self._fit_some_type or (self._pool.static and not fits_alone):
                why = f"a new node of NodePool {self._pool.name} would have no room for it either"
                return Problem(_BEYOND_HELP, f"it has no room for DaemonSet {daemon.key}, and {why}")
        for daemon in awaited:
            if _came_later(self._sets[daemon.key], stuck.get(daemon.key), claim):
                return Problem(NO_ROOM, f"it has no room for DaemonSet {daemon.key}")
        why = "is not replaced for that, as Tenon had already counted the DaemonSet when it bought the node"
        return Problem(_BEYOND_HELP, f"it has no room for DaemonSet {awaited[0].key}, and {why}")


def _came_later(daemon_set: DaemonSet, pod: Pod | None, claim: NodeClaim) -> bool:
    """Whether the DaemonSet was made or edited after the node. That is never true of a replacement, so none loops."""
    created, bought = daemon_set.metadata.creation_timestamp, claim.metadata.creation_timestamp
    if created is None or bought is None or created >= bought:
        return True
    made, opened = pod.metadata.creation_timestamp if pod else None, claim.status.true_since(INITIALIZED)
    return daemon_set.metadata.generation > 1 and made is not None and opened is not None and made > opened + _OPENING
