"""The result of `tenon savings`, which the table and the JSON both show."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from domain.apis.meta import Json
from domain.apis.pod import Pod
from domain.cloudprovider.instance_types import InstanceType
from domain.savings.estimate import Estimate
from domain.savings.nodes import BilledNode
from domain.savings.notes import keep_reasons


@dataclass(frozen=True)
class Report:
    estimate: Estimate
    warnings: Sequence[str]
    notes: Sequence[str]

    @property
    def pools(self) -> list[list[BilledNode]]:
        """Today's nodes, by pool and instance type."""
        pools = defaultdict(list)
        for node in self.estimate.nodes.values():
            pools[node.pool].append(node)
        return [pools[key] for key in sorted(pools)]

    def to_json(self) -> Json:
        estimate, outcome = self.estimate, self.estimate.outcome
        nodes, host, reasons = estimate.nodes, outcome.host, keep_reasons(estimate)
        launches = [_launch(each.pool.name, each.instance_type, each.pods) for each in outcome.results.launches]
        if host.added:
            guests = [pod for each in outcome.results.existing if each.node == host.nodes[0].name for pod in each.pods]
            launches.append(_launch(None, host.added, [*host.pods, *guests]))
        return {
            "totalMonthlyPrice": {"before": estimate.before, "after": estimate.after},
            "monthlySavings": round(estimate.before - estimate.after, 2),
            "monthlyPriceWithSharedCpus": estimate.with_shared_cpus,
            "pools": [{**_described(pool), "nodes": len(pool)} for pool in self.pools],
            "launch": launches,
            "remove": [
                {"node": name, **_described([nodes[name]]), "reason": reason}
                for name, reason in outcome.removed.items()
            ],
            "keep": [
                {"node": name, **_described([nodes[name]]), "cause": cause, "reason": reasons[name]}
                for name, cause in outcome.kept.items()
            ],
            "blockers": [
                {"pod": each.pod.key, "node": each.node, "cause": each.cause, "reason": each.reason}
                for each in outcome.blockers
            ],
            "unschedulable": [{"pod": each.pod.key, "reason": each.reason} for each in outcome.results.unschedulable],
            "tenon": {
                "installed": estimate.footprint.installed,
                "nodes": [] if host.added else sorted(node.name for node in host.nodes),
                "addInstanceType": host.added.name if host.added else None,
                "volumeMonthlyPrice": estimate.footprint.volume_monthly_price,
            },
            "region": estimate.cluster.catalog.region,
            "notes": [*self.warnings, *self.notes],
        }


def monthly_price_of(alike: Sequence[BilledNode]) -> float | None:
    """Returns the price of nodes that have one instance type, or None if it is not known."""
    each = alike[0].monthly_price
    return None if each is None else round(each * len(alike), 2)


def _described(alike: Sequence[BilledNode]) -> Json:
    return {
        "lkePool": alike[0].lke_pool or None,
        "nodePool": alike[0].node_pool or None,
        "instanceType": alike[0].instance_type,
        "monthlyPrice": monthly_price_of(alike),
    }


def _launch(node_pool: str | None, instance_type: InstanceType, pods: Sequence[Pod]) -> Json:
    return {
        "nodePool": node_pool,
        "instanceType": instance_type.name,
        "hourlyPrice": instance_type.billed_price,
        "monthlyPrice": instance_type.monthly_price,
        "pods": [pod.key for pod in pods],
    }
