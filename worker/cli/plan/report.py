"""The result of `tenon plan`, which the table and the JSON both show."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from domain.apis import names
from domain.apis.meta import Json
from domain.apis.pod import Pod
from domain.disruption.budgets import allowance
from domain.explain.capacity_buffers import BufferReport, buffer_reports
from domain.explain.left_out import Skipped, refused_pods, skipped_daemon_sets, skipped_pods
from domain.explain.notes import feature_notes
from domain.explain.unpriced import unpriced_note
from domain.scheduling.results import Launch, Results
from domain.state.cluster import Cluster
from domain.validation.node_pool import pool_problem


@dataclass(frozen=True)
class Cost:
    hourly: float = 0
    monthly: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(round(self.hourly + other.hourly, 6), round(self.monthly + other.monthly, 6))

    def __sub__(self, other: "Cost") -> "Cost":
        return self + Cost(-other.hourly, -other.monthly)


def cost_of(launch: Launch) -> Cost:
    return Cost(launch.instance_type.billed_price, launch.instance_type.monthly_price)


@dataclass(frozen=True)
class Report:
    region: str
    launches: Sequence[Launch]
    # The pending or moved pods that fit on each node that is there already, or on its way.
    existing: Mapping[str, Sequence[Pod]]
    # Each node that would be removed, and why.
    removals: Sequence[tuple[str, str]]
    left_out: Sequence[tuple[Pod, str]]
    before: Cost
    after: Cost
    notes: Sequence[str]
    buffers: Sequence[BufferReport] = ()
    skipped: Sequence[Skipped] = ()
    # The running pods that would be evicted, or replaced by a rollout.
    moved: frozenset[str] = frozenset()
    # Each node that stays, and why. None unless disruption was previewed.
    kept: Mapping[str, str] | None = None

    def to_json(self) -> Json:
        return {
            "launch": [_launch_json(launch) for launch in self.launches],
            "existing": [{"node": node, "pods": [pod.key for pod in pods]} for node, pods in self.existing.items()],
            "remove": [{"node": node, "reason": reason} for node, reason in self.removals],
            **({} if self.kept is None else {"keep": [{"node": n, "reason": why} for n, why in self.kept.items()]}),
            "unschedulable": [{"pod": pod.key, "reason": reason} for pod, reason in self.left_out],
            "skipped": [{"kind": each.kind, "name": each.name, "reason": each.reason} for each in self.skipped],
            "movedPods": len(self.moved),
            "totalHourlyPrice": {"before": self.before.hourly, "after": self.after.hourly},
            "totalMonthlyPrice": {"before": self.before.monthly, "after": self.after.monthly},
            **({"capacityBuffers": [each.to_json() for each in self.buffers]} if self.buffers else {}),
            "region": self.region,
            "notes": list(self.notes),
        }


def _launch_json(launch: Launch) -> Json:
    cost, overlay_price = cost_of(launch), launch.instance_type.overlaid.price
    return {
        "nodePool": launch.pool.name,
        "instanceType": launch.instance_type.name,
        "hourlyPrice": cost.hourly,
        "monthlyPrice": cost.monthly,
        **({} if overlay_price is None else {"overlayHourlyPrice": overlay_price}),
        "pods": [pod.key for pod in launch.pods],
    }


def report_of(cluster: Cluster, result: Results, reasons: Mapping[str, str], notes: Sequence[str]) -> Report:
    """Builds the report. `reasons` has the name of each NodeClaim that would be removed, and why."""
    going = (node_claim for node_claim in cluster.node_claims if node_claim.name in reasons)
    removals = [((cluster.node_of(node_claim) or node_claim).name, reasons[node_claim.name]) for node_claim in going]
    costs = _node_costs(cluster)
    removed = {node for node, _ in removals}
    kept = [cost for name, cost in costs.items() if cost and name not in removed]
    buffers = buffer_reports(cluster, result) if cluster.buffers else []
    existing: dict[str, Sequence[Pod]] = {}
    for placement in result.existing:
        existing[placement.node] = (*existing.get(placement.node, ()), *placement.pods)
    left_out = list(refused_pods(cluster, result))
    planned = [pod for pods in (*existing.values(), *(each.pods for each in result.launches)) for pod in pods]
    reported = {pod.key for pod in planned} | {pod.key for pod, _ in left_out}
    evicted = [pod for node in removed for pod in cluster.pods_on(node) if pod.reschedulable]
    return Report(
        region=cluster.catalog.region,
        launches=result.launches,
        existing=existing,
        removals=removals,
        left_out=left_out,
        skipped=[*skipped_pods(cluster, reported, removed), *skipped_daemon_sets(cluster, result.launches)],
        moved=frozenset(pod.key for pod in (*planned, *evicted) if pod.spec.node_name),
        before=sum(filter(None, costs.values()), Cost()),
        after=sum([*kept, *map(cost_of, result.launches)], Cost()),
        buffers=buffers,
        notes=[
            *map(str, buffers),
            *notes,
            *feature_notes(cluster),
            *_unusable_node_pools(cluster, result),
            *filter(None, [unpriced_note(_instance_types(cluster), cluster.catalog)]),
        ],
    )


def _node_costs(cluster: Cluster) -> dict[str, Cost | None]:
    """Returns the cost of each node, and of each NodeClaim without one. It is None where no price is known."""
    region = cluster.catalog.region
    prices = {
        instance_type.id: Cost(hourly, instance_type.monthly_price_in(region))
        for instance_type in cluster.catalog.linode_types
        if (hourly := instance_type.price_in(region).hourly) is not None
    }
    return {name: prices.get(instance_type) for name, instance_type in _instance_types(cluster).items()}


def _instance_types(cluster: Cluster) -> dict[str, str]:
    instance_types = {node.name: node.labels.get(names.INSTANCE_TYPE, "") for node in cluster.nodes}
    for node_claim in cluster.node_claims:
        name = (cluster.node_of(node_claim) or node_claim).name
        instance_types[name] = instance_types.get(name) or node_claim.instance_type
    return instance_types


def _unusable_node_pools(cluster: Cluster, result: Results) -> Iterator[str]:
    for node_pool in cluster.node_pools:
        if problem := pool_problem(node_pool, cluster):
            yield f"NodePool {node_pool.name} cannot launch nodes: {problem.message}."
        elif node_pool.name in result.pools_without_instance_types:
            yield f"NodePool {node_pool.name} cannot launch nodes: no instance type meets its requirements."
        if unreadable := allowance(node_pool, cluster).problem:
            yield f"NodePool {node_pool.name} allows no disruption: {unreadable}."
