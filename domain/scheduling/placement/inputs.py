"""Reads a cluster once into the forms that the scheduler needs. Simulations share it and change nothing in it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from domain.apis import names
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.planned_pods import planned_pods
from domain.apis.pod import Pod
from domain.pods.protection import Protections
from domain.scheduling.capacity_buffers import sized_buffers
from domain.scheduling.limits import Spending, Usage
from domain.scheduling.nodes.daemons import read_daemons
from domain.scheduling.nodes.existing import ExistingNode, read_existing
from domain.scheduling.nodes.offerings import PoolOfferings
from domain.scheduling.pods import waiting
from domain.scheduling.pods.requirements import PodReader
from domain.scheduling.pods.volumes import Volumes
from domain.scheduling.results import Refusal, RefusalCause
from domain.scheduling.sleeping_pods import sleeping_pods
from domain.scheduling.topology.skew_and_affinity import TopologyCounts
from domain.scheduling.topology.terms import RuleReader
from domain.state.cluster import Cluster
from domain.state.gates import DRA
from domain.state.options import SchedulingOptions
from domain.state.sleep import sleeps
from domain.validation.node_pool import pool_problem


@dataclass(frozen=True)
class Nomination:
    """The pods that earlier rounds planned for a node."""

    node: ExistingNode
    planned: Counter[str]
    # Made for pods that a disruption decision is about to move.
    for_candidates: bool

    @cached_property
    def owners(self) -> set[str]:
        return {key.rpartition("/")[0] for key in self.planned}

    @cached_property
    def counts(self) -> Counter[str]:
        """The planned pods that have not arrived yet. This is costly, since every pod on the node is hashed."""
        return self.planned - waiting.count_by_key(self.node.pods)


def read_nominations(nodes: Sequence[ExistingNode], cluster: Cluster) -> list[Nomination]:
    """Returns the nominations that fresh claims have recorded, those for the pods of candidates first."""
    by_name = {node.claim_name or node.name: node for node in nodes}
    totals: dict[ExistingNode, Counter[str]] = {}
    for_candidates = set()
    for node in nodes:
        # A migration's pods arrive one node at a time, long after their claims are initialized.
        if node.claim is None or node.leaving or not (cluster.migrating or waiting.is_fresh(node.claim, cluster.now)):
            continue
        planned = planned_pods(node.claim)
        for name, counts in {**planned.elsewhere, node.claim.name: planned.pods}.items():
            if target := by_name.get(name):
                totals[target] = totals.get(target, Counter()) | counts
                if names.DECISION in node.claim.annotations:
                    for_candidates.add(target)
    nominations = [Nomination(node, totals[node], node in for_candidates) for node in nodes if node in totals]
    return sorted(nominations, key=lambda nomination: (not nomination.for_candidates, not nomination.node.starting))


class SchedulingInputs:
    def __init__(self, cluster: Cluster, options: SchedulingOptions) -> None:
        self.cluster = cluster
        self.options = options
        self.usage = Usage(cluster)
        self.spending = Spending(cluster, options)
        self._volumes = Volumes(cluster)
        self._protections = Protections(cluster)
        self._movable: dict[str, list[Pod]] = {}
        rules = RuleReader(cluster, options.default_spread)
        self.reader = PodReader(self._volumes, rules, options, soft_taints=_has_soft_taints(cluster))
        self._daemons = read_daemons(cluster)
        self.nodes = read_existing(cluster, self._daemons, self.reader)
        self.topology_counts = TopologyCounts(self.nodes, self._daemons, rules)
        # Heaviest first, and the later name first among equals, as in Karpenter.
        self.pools: list[PoolOfferings] = []
        self.static_pools: list[PoolOfferings] = []
        self.pools_without_instance_types: list[str] = []
        # By name, why each of the other pools buys nothing for pods.
        self.idle_pools: dict[str, str] = {}
        self.sleeps = sleeps(cluster)
        # By name, what each pool that sleeps or wakes offers when it is awake.
        self.sleeping_pools: dict[str, PoolOfferings] = {}
        self._read_pools()

    @cached_property
    def pending(self) -> list[Pod]:
        return waiting.pending_pods(self.cluster)

    @cached_property
    def stopped(self) -> dict[str, str]:
        """By pending or migrating pod, why the breaker lets no node be bought for it."""
        stops = self.cluster.stopped_workloads
        owners = {key.rpartition("/")[0] for key in stops}
        wanting = (*self.pending, *self.cluster.pods_to_migrate) if stops else ()
        pods = (pod for pod in wanting if waiting.planned_pod_owner(pod) in owners)
        return {pod.key: why for pod in pods if (why := stops.get(waiting.planned_pod_key(pod)))}

    @cached_property
    def sleeps_with(self) -> dict[str, str]:
        """By pod, the sleeping or waking pool that alone may buy a node for it."""
        return sleeping_pods(self.cluster, self.pending, self.buffer_pods) if self.sleeps else {}

    def is_asleep(self, node: ExistingNode) -> bool:
        sleep = self.sleeps.get(node.claim.pool_name) if node.claim else None
        return sleep is not None and not sleep.waking

    @cached_property
    def buffer_pods(self) -> list[Pod]:
        return [pod for each in sized_buffers(self.cluster) for pod in each.pods]

    @cached_property
    def nominations(self) -> list[Nomination]:
        return read_nominations(self.nodes, self.cluster)

    def movable(self, node: ExistingNode) -> list[Pod]:
        """Returns the node's pods that would need another node, with the requests they will have once recreated."""
        if node.name not in self._movable:
            pods = waiting.movable_pods(node.name, self.cluster, self._protections, leaving=node.leaving)
            self._movable[node.name] = [self.cluster.predictions.recreated(pod) for pod in pods]
        return self._movable[node.name]

    def refusal(self, pod: Pod) -> Refusal | None:
        """Returns a refusal if the pod can get no place, whatever nodes there are."""
        if DRA not in self.cluster.gates and waiting.uses_dra(pod.spec):
            message = "it has ResourceClaims, for which no node is bought while IGNORE_DRA_REQUESTS is true"
            return Refusal(pod, RefusalCause.RESOURCE_CLAIM, message)
        if pod.spec.resource_claims and (problem := self.cluster.device_problems.get(pod.key)):
            return Refusal(pod, RefusalCause.RESOURCE_CLAIM, problem)
        if pod.spec.node_name:
            return None
        if problem := waiting.selector_problem(pod.spec):
            return Refusal(pod, RefusalCause.INVALID_SELECTOR, problem)
        problem = self._volumes.problem(pod) if pod.spec.volumes else None
        return Refusal(pod, RefusalCause.VOLUME, problem) if problem else None

    def _read_pools(self) -> None:
        for pool in sorted(self.cluster.node_pools, key=lambda each: (each.spec.weight, each.name), reverse=True):
            if pool.deleting:
                self.idle_pools[pool.name] = f"NodePool {pool.name} is being deleted"
            elif problem := pool_problem(pool, self.cluster):
                self.idle_pools[pool.name] = f"NodePool {pool.name} is not ready: {problem.message}"
            elif pool.static and not self.options.static_capacity:
                self.idle_pools[pool.name] = f"NodePool {pool.name} has replicas, and the gate StaticCapacity is off"
            else:
                self._add_pool(PoolOfferings(pool, self.cluster, self._daemons))

    def _add_pool(self, source: PoolOfferings) -> None:
        name, offerings = source.pool.name, source.offerings()
        if sleep := self.sleeps.get(name):
            self.sleeping_pools[name] = source
            if not sleep.waking:
                self.idle_pools[name] = str(sleep)
                return
        available = [offering for offering in offerings if offering.instance_type.available]
        strict = self.options.min_values_policy == "Strict"
        short = source.short_of_values(available) if strict else None
        if not available or short:
            self.pools_without_instance_types.append(name)
        if not offerings:
            self.idle_pools[name] = f"no instance type meets the requirements of NodePool {name}{self._disks(source)}"
        elif available and short:
            self.idle_pools[name] = f"the instance types of NodePool {name} are too few for its minValues on {short}"
        elif source.pool.static:
            self.idle_pools[name] = f"NodePool {name} has a fixed number of replicas"
        else:
            self.pools.append(source)
        if source.pool.static:
            self.static_pools.append(source)

    def _disks(self, source: PoolOfferings) -> str:
        """Returns a clause that names the class's disks, if they rule out any instance type."""
        catalog, node_class = self.cluster.catalog, self.cluster.node_class(source.pool.class_name)
        if node_class and len(catalog.instance_types(node_class)) < len(catalog.instance_types(LinodeNodeClass())):
            return f" and fits the disks of LinodeNodeClass {node_class.name}"
        return ""


def _has_soft_taints(cluster: Cluster) -> bool:
    taints = [pool.spec.template.spec.taints for pool in cluster.node_pools]
    taints += [node.spec.taints for node in cluster.nodes]
    return any(taint.effect == "PreferNoSchedule" for each in taints for taint in each)
