"""Counts the dollars that Linode bills, and those that namespaces and idle room use up, while this replica leads."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from activities.clients.telemetry.instruments import BILLED_DOLLARS, counter
from domain.apis.nodeclaim import NodeClaim
from domain.cloudprovider.instance_types import Catalog
from domain.cost.billing import bill_of, billed_between
from domain.cost.namespaces import Shares

# Not `namespace`, which Prometheus would overwrite with the worker's own.
_NAMESPACE_DOLLARS = counter(
    "tenon_namespace_dollars_total", "The nodes' price over time, split by pods' requests.", "workload_namespace"
)
_IDLE_DOLLARS = counter("tenon_idle_dollars_total", "The part of that price that no pod requests.", "nodepool")
# Several times the nodes that a cluster can have.
_MOST_REMEMBERED = 5000


class CostCounters:
    def __init__(self, catalog: Callable[[], Catalog]) -> None:
        self._catalog = catalog
        # By Linode: when it began, and up to when its hours are counted. It outlasts a claim, which may be restored.
        self._counted: dict[int | None, tuple[datetime, datetime]] = {}
        self._leading_since: datetime | None = None
        self._shared_until: datetime | None = None

    def lead(self, leading: bool) -> None:
        """Starts or stops counting. What was billed before this replica led is the last leader's to count."""
        if not leading:
            self._counted, self._leading_since, self._shared_until = {}, None, None
        elif self._leading_since is None:
            self._leading_since = self._shared_until = datetime.now(UTC)

    def count(self, claim: NodeClaim) -> None:
        """Counts the hours that the claim's Linode has begun since it was last counted."""
        if self._leading_since and (bill := bill_of(claim, self._catalog())):
            start, since = self._counted.pop(bill.instance, (bill.start, self._leading_since))
            bill, now = bill.model_copy(update={"start": start}), datetime.now(UTC)
            BILLED_DOLLARS.labels(bill.node_pool, bill.instance_type).inc(max(0, billed_between(bill, since, now)))
            self._counted[bill.instance] = start, now
            if len(self._counted) > _MOST_REMEMBERED:
                del self._counted[next(iter(self._counted))]

    def share(self, shares: Shares, now: datetime) -> None:
        """Counts the time since the last scrape at the present shares."""
        if self._shared_until:
            hours, self._shared_until = max(0, (now - self._shared_until) / timedelta(hours=1)), now
            for namespace, rate in shares.by_namespace.items():
                _NAMESPACE_DOLLARS.labels(namespace).inc(rate * hours)
            for pool_name, rate in shares.idle_by_node_pool.items():
                _IDLE_DOLLARS.labels(pool_name).inc(rate * hours)
