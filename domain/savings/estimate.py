"""Plans the pods of the fixed pools from no nodes, beside the nodes that must stay, and prices the outcome."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from domain.apis.pod import Pod
from domain.savings.blockers import Blocker, BlockerCause, find_blockers
from domain.savings.footprint import Footprint, footprint_in
from domain.savings.hosting import Host, Hosting, stays_when_preempted, with_node
from domain.savings.node_pool import AssumedPool, has_dedicated_cpus
from domain.savings.nodes import BilledNode, billed_nodes
from domain.scheduling.results import Results
from domain.scheduling.scheduler import plan_provisioning
from domain.state.cluster import Cluster
from domain.state.options import SchedulingOptions

# Returns the plan for a cluster once disruption has run its course, and by NodeClaim why it is removed.
Disrupt = Callable[[Cluster], tuple[Results, Mapping[str, str]]]

MIGRATED = "Migrated"


class NoHostError(ValueError):
    """No node of the cluster and no instance type has room for Tenon's own pods."""


class KeepCause(StrEnum):
    TENON = "RunsTenon"
    BLOCKED = "Blocked"
    UNKNOWN_PRICE = "UnknownPrice"
    MANAGED = "InNodePool"


@dataclass(frozen=True)
class Outcome:
    host: Host
    blockers: Sequence[Blocker]
    # By node.
    kept: Mapping[str, KeepCause]
    removed: Mapping[str, str]
    results: Results
    # With Tenon's volume.
    monthly_price: float


@dataclass(frozen=True)
class Estimate:
    cluster: Cluster
    nodes: Mapping[str, BilledNode]
    footprint: Footprint
    outcome: Outcome
    assumed: AssumedPool | None
    # The monthly price if the assumed NodePool allowed shared CPUs. None unless it rules them out.
    with_shared_cpus: float | None

    @property
    def before(self) -> float:
        volume = self.footprint.volume_monthly_price if self.footprint.installed else 0
        return round(volume + sum(node.monthly_price or 0 for node in self.nodes.values()), 2)

    @property
    def after(self) -> float:
        return self.outcome.monthly_price


def estimate_savings(
    cluster: Cluster, options: SchedulingOptions, assumed: AssumedPool | None = None, disrupt: Disrupt | None = None
) -> Estimate:
    """Estimates the bill after every fixed pool has been migrated. `assumed` describes the assumed NodePool."""
    nodes, footprint = billed_nodes(cluster), footprint_in(cluster)
    fixed = [node for node in cluster.nodes if nodes[node.name].fixed]
    own = {pod.key for pod in footprint.pods}
    blockers = find_blockers(cluster, fixed, options, ignoring=own)
    hosts = Hosting(cluster, footprint, blockers, options).candidates(nodes)
    if not hosts:
        raise NoHostError("no instance type has room for Tenon's own pods beside the DaemonSets")

    def cheapest(with_pools: Cluster) -> Outcome:
        migration = _Migration(with_pools, nodes, footprint, options, disrupt)
        return min((migration.outcome(host, blockers) for host in hosts), key=lambda each: each.monthly_price)

    staying = {each.node for each in blockers}
    staying |= {node.name for node in hosts[0].nodes if len(hosts) == 1 and not hosts[0].preempts}
    leaves_dedicated_cpus = any(
        pod.reschedulable and pod.key not in own
        for node in fixed
        if has_dedicated_cpus(nodes[node.name]) and node.name not in staying
        for pod in cluster.pods_on(node.name)
    )
    outcome = cheapest(cluster)
    if assumed is None or not leaves_dedicated_cpus:
        return Estimate(cluster, nodes, footprint, outcome, assumed, None)
    # A pod that selects nothing may land on any node, so only a NodePool without shared CPUs keeps it off them.
    dedicated = replace(assumed, shared_cpus=False)
    cluster = replace(cluster, node_pools=[dedicated.node_pool])
    return Estimate(cluster, nodes, footprint, cheapest(cluster), dedicated, outcome.monthly_price)


@dataclass(frozen=True)
class _Migration:
    cluster: Cluster
    nodes: Mapping[str, BilledNode]
    footprint: Footprint
    options: SchedulingOptions
    disrupt: Disrupt | None

    def outcome(self, host: Host, blockers: Sequence[Blocker]) -> Outcome:
        # It ends, since each round that leaves a pod without a place keeps at least one more node.
        while True:
            kept = self._kept(host, blockers)
            future, moving = self._emptied(host, kept, blockers)
            results = plan_provisioning(future, self.options)
            stranded = _stranded([pod for pod in moving if pod.spec.node_name not in kept], results)
            if not stranded:
                break
            blockers = [*blockers, *stranded]
        leaving = {claim.name: claim.retiring or "Deleted" for claim in future.node_claims if claim.leaving}
        results, reasons = self.disrupt(future) if self.disrupt else (results, leaving)
        removed = {name: MIGRATED for name in self.nodes if name not in kept}
        for claim in future.node_claims:
            if claim.name in reasons:
                removed[(future.node_of(claim) or claim).name] = reasons[claim.name]
        kept = {name: cause for name, cause in kept.items() if name not in removed}
        price = (
            sum(self.nodes[name].monthly_price or 0 for name in kept)
            + sum(launch.instance_type.monthly_price for launch in results.launches)
            + (host.added.monthly_price if host.added else 0)
            + self.footprint.volume_monthly_price
        )
        return Outcome(host, blockers, kept, removed, results, round(price, 2))

    def _kept(self, host: Host, blockers: Sequence[Blocker]) -> dict[str, KeepCause]:
        causes = {name: KeepCause.UNKNOWN_PRICE for name, node in self.nodes.items() if node.monthly_price is None}
        causes |= {name: KeepCause.MANAGED for name, node in self.nodes.items() if not node.fixed}
        causes |= {each.node: KeepCause.BLOCKED for each in blockers}
        causes |= {node.name: KeepCause.TENON for node in host.nodes}
        return {name: causes[name] for name in self.nodes if name in causes}

    def _emptied(
        self, host: Host, kept: Mapping[str, KeepCause], blockers: Sequence[Blocker]
    ) -> tuple[Cluster, list[Pod]]:
        """Returns the cluster without the nodes that go and with their pods pending, and those pods as they were."""
        cluster, own = self.cluster, {pod.key for pod in self.footprint.pods}
        blocked = {each.pod.key for each in blockers}
        preempted = {node.name for node in host.nodes} if host.preempts else set()
        staying, moving = list(host.pods), []
        for pod in cluster.pods:
            node = pod.spec.node_name
            goes = node in self.nodes and node not in kept
            if pod.key in own or (goes and not pod.reschedulable):
                continue
            if goes or (node in preempted and not stays_when_preempted(pod, blocked)):
                moving.append(pod)
            else:
                staying.append(pod)
        pending = [with_node(cluster.predictions.recreated(pod), "") for pod in moving]
        nodes = [*(node for node in cluster.nodes if node.name in kept), *(host.nodes if host.added else ())]
        return replace(cluster, nodes=nodes, pods=[*staying, *pending]), moving


def _stranded(moving: Sequence[Pod], results: Results) -> list[Blocker]:
    placed = {pod.key for launch in results.launches for pod in launch.pods}
    placed |= {pod.key for placement in results.existing for pod in placement.pods}
    reasons = {each.pod.key: f": {each.reason}" for each in results.unschedulable}
    return [
        Blocker(pod, BlockerCause.NO_PLACE, f"pod {pod.key} would have nowhere to go{reasons.get(pod.key, '')}")
        for pod in moving
        if pod.key not in placed
    ]
