"""Spending caps. They count what Linode bills for every claim, from its creation until it has gone."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from domain.apis.decision import decision_of
from domain.apis.formatting import dollars_per_hour
from domain.apis.names import MAX_HOURLY_PRICE
from domain.apis.nodeclaim import NodeClaim
from domain.scheduling.nodes.existing import instance_type_for
from domain.state.cluster import Cluster
from domain.state.options import SchedulingOptions
from domain.validation.node_pool import MILLIONTHS, cap_fault, millionths, parse_cap


@dataclass(frozen=True)
class Cap:
    # Empty for the cluster's.
    pool_name: str
    dollars: float

    def covers(self, pool_name: str) -> bool:
        return self.pool_name in ("", pool_name)

    @property
    def reached(self) -> str:
        return f"another node would pass {self}"

    def __str__(self) -> str:
        owner = f"NodePool {self.pool_name}" if self.pool_name else "the cluster"
        source = MAX_HOURLY_PRICE if self.pool_name else "MAX_HOURLY_PRICE"
        return f"{owner}'s spending cap of {dollars_per_hour(self.dollars)} ({source})"


class Spending:
    """A cluster's caps, and what counts against them."""

    def __init__(self, cluster: Cluster, options: SchedulingOptions) -> None:
        self.caps = list(_caps(cluster, options))
        self._bills = {each.name: (each.pool_name, _billed(each, cluster)) for each in cluster.node_claims if self.caps}

    def dollars_spent(self, cap: Cap) -> float:
        return self._billed_under(cap, self._bills) / MILLIONTHS

    def is_overspent(self, pool_name: str, without: Collection[str]) -> bool:
        staying = self._bills.keys() - set(without)
        return any(
            cap.covers(pool_name) and self._billed_under(cap, staying) > millionths(cap.dollars) for cap in self.caps
        )

    def funds(self, replacing: Collection[str] = ()) -> "Funds":
        """Returns what new nodes may cost: they must fit under each cap, or cost less than the claims they replace."""
        return Funds(
            {
                cap: max(
                    0,
                    millionths(cap.dollars) - self._billed_under(cap, self._bills),
                    self._billed_under(cap, replacing) - 1,
                )
                for cap in self.caps
            }
        )

    def _billed_under(self, cap: Cap, claims: Iterable[str]) -> int:
        bills = (self._bills[name] for name in claims if name in self._bills)
        return sum(amount for pool_name, amount in bills if cap.covers(pool_name))


@dataclass
class Funds:
    """What may still be spent under each cap."""

    left: dict[Cap, int]

    def exceeded(self, pool_name: str, dollars: float) -> Cap | None:
        """The first cap that this much more would pass."""
        covering = (cap for cap in self.left if cap.covers(pool_name))
        return next((cap for cap in covering if millionths(dollars) > self.left[cap]), None)

    def charge(self, pool_name: str, dollars: float) -> None:
        for cap in self.left:
            if cap.covers(pool_name):
                self.left[cap] -= millionths(dollars)


def over_cap(claim: NodeClaim, cluster: Cluster, options: SchedulingOptions) -> str | None:
    """Returns a message on the cap that forbids a new claim. A replacement is judged with the rest of its decision."""
    pool = cluster.node_pool(claim.pool_name)
    if pool and (fault := cap_fault(pool)):
        return fault
    spending, decision = Spending(cluster, options), decision_of(claim)
    beside = spending.funds()
    for cap in spending.caps:
        if not cap.covers(claim.pool_name) or _billed(claim, cluster) <= beside.left[cap]:
            continue
        if decision is None:
            return cap.reached
        bought = sum(millionths(each.hourly_price) for each in decision.replacements if cap.covers(each.node_pool))
        going = filter(None, (cluster.node_claim(each.claim) for each in decision.candidates))
        if bought >= sum(_billed(each, cluster) for each in going if cap.covers(each.pool_name)):
            return cap.reached
    return None


def cap_notes(cluster: Cluster, options: SchedulingOptions) -> Iterator[str]:
    spending = Spending(cluster, options)
    for cap in spending.caps:
        yield f"{dollars_per_hour(spending.dollars_spent(cap))} is being spent of {cap}."


def _caps(cluster: Cluster, options: SchedulingOptions) -> Iterator[Cap]:
    # The cluster's comes first, to be the one named: raising a pool's would not help.
    if options.max_hourly_price is not None:
        yield Cap("", options.max_hourly_price)
    # A pool whose cap cannot be read fails validation, and so launches nothing.
    for pool in sorted(cluster.node_pools, key=lambda each: each.name):
        if (dollars := parse_cap(pool.annotations.get(MAX_HOURLY_PRICE, ""))) is not None:
            yield Cap(pool.name, dollars)


def _billed(claim: NodeClaim, cluster: Cluster) -> int:
    if claim.instance_type:
        return millionths(cluster.catalog.hourly_price(claim.instance_type) or 0)
    instance_type = instance_type_for(claim, cluster)
    return millionths(instance_type.billed_price) if instance_type else 0
