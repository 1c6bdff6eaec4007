"""A plan as plain values, which the table and the JSON both show."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from domain.apis import names
from domain.apis.meta import Json
from domain.apis.pod import Pod
from domain.explain.capacity_buffers import BufferReport, buffer_reports
from domain.explain.notes import feature_notes
from domain.scheduling.results import Results
from domain.state.cluster import Cluster
from domain.validation.node_pool import pool_problem


@dataclass(frozen=True)
class Cost:
    hourly: float = 0
    monthly: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(round(self.hourly + other.hourly, 6), round(self.monthly + other.monthly, 6))


@dataclass(frozen=True)
class NewNode:
    pool: str
    plan: str
    cost: Cost
    pods: Sequence[Pod]
    overlay_price: float | None


@dataclass(frozen=True)
class Removal:
    node: str
    reason: str


@dataclass(frozen=True)
class Report:
    region: str
    launches: Sequence[NewNode]
    # The pending or moved pods that fit on each node that is there already, or on its way.
    existing: Mapping[str, Sequence[Pod]]
    removals: Sequence[Removal]
    left_out: Sequence[tuple[Pod, str]]
    before: Cost
    after: Cost
    notes: Sequence[str]
    buffers: Sequence[BufferReport] = ()

    def to_json(self) -> Json:
        return {
            "launch": [
                {
                    "nodePool": node.pool,
                    "instanceType": node.plan,
                    "hourlyPrice": node.cost.hourly,
                    "monthlyPrice": node.cost.monthly,
                    **({} if node.overlay_price is None else {"overlayHourlyPrice": node.overlay_price}),
                    "pods": [pod.key for pod in node.pods],
                }
                for node in self.launches
            ],
            "existing": [{"node": node, "pods": [pod.key for pod in pods]} for node, pods in self.existing.items()],
            "remove": [{"node": removal.node, "reason": removal.reason} for removal in self.removals],
            "unschedulable": [{"pod": pod.key, "reason": reason} for pod, reason in self.left_out],
            "totalHourlyPrice": {"before": self.before.hourly, "after": self.after.hourly},
            "totalMonthlyPrice": {"before": self.before.monthly, "after": self.after.monthly},
            **({"capacityBuffers": [each.to_json() for each in self.buffers]} if self.buffers else {}),
            "region": self.region,
            "notes": list(self.notes),
        }


def report_of(cluster: Cluster, result: Results, reasons: Mapping[str, str], notes: Sequence[str]) -> Report:
    """`reasons` says why each claim that goes does so."""
    launches = [
        NewNode(
            pool=launch.pool.name,
            plan=launch.instance_type.name,
            cost=Cost(launch.instance_type.billed_price, launch.instance_type.monthly_price),
            pods=launch.pods,
            overlay_price=launch.instance_type.overlaid.price,
        )
        for launch in result.launches
    ]
    going = (claim for claim in cluster.node_claims if claim.name in reasons)
    removals = [Removal((cluster.node_of(claim) or claim).name, reasons[claim.name]) for claim in going]
    costs = _node_costs(cluster)
    removed = {removal.node for removal in removals}
    kept = [cost for name, cost in costs.items() if cost and name not in removed]
    buffers = buffer_reports(cluster, result) if cluster.buffers else []
    return Report(
        region=cluster.catalog.region,
        launches=launches,
        existing={placement.node: placement.pods for placement in result.existing},
        removals=removals,
        left_out=[*((refusal.pod, refusal.reason) for refusal in result.unschedulable), *_gated(cluster)],
        before=sum(filter(None, costs.values()), Cost()),
        after=sum([*kept, *(node.cost for node in launches)], Cost()),
        buffers=buffers,
        notes=[
            *map(str, buffers),
            *notes,
            *feature_notes(cluster),
            *_unusable_pools(cluster, result),
            *_unpriced(costs),
        ],
    )


def _node_costs(cluster: Cluster) -> dict[str, Cost | None]:
    """By node, or by claim until it has one. None where the catalogue has no price."""
    region = cluster.catalog.region
    prices = {
        plan.id: Cost(hourly, plan.monthly_price_in(region))
        for plan in cluster.catalog.linode_types
        if (hourly := plan.price_in(region).hourly) is not None
    }
    plans = {node.name: node.labels.get(names.INSTANCE_TYPE, "") for node in cluster.nodes}
    for claim in cluster.node_claims:
        name = (cluster.node_of(claim) or claim).name
        plans[name] = plans.get(name) or claim.instance_type
    return {name: prices.get(plan) for name, plan in plans.items()}


def _gated(cluster: Cluster) -> Iterator[tuple[Pod, str]]:
    for pod in cluster.pods:
        if pod.spec.scheduling_gates and pod.reschedulable:
            yield pod, f"waits for the scheduling gate {pod.spec.scheduling_gates[0].name}"


def _unusable_pools(cluster: Cluster, result: Results) -> Iterator[str]:
    for pool in cluster.node_pools:
        if problem := pool_problem(pool, cluster):
            yield f"NodePool {pool.name} cannot launch nodes: {problem.message}."
        elif pool.name in result.pools_without_instance_types:
            yield f"NodePool {pool.name} cannot launch nodes: no plan meets its requirements."


def _unpriced(costs: Mapping[str, Cost | None]) -> Iterator[str]:
    if unknown := [name for name, cost in costs.items() if cost is None]:
        yield f"The totals leave out nodes whose plan has no known price: {len(unknown):,}, such as {unknown[0]}."
