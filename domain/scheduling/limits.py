"""NodePool limits, MAX_NODES and spending caps. Each counts a claim from its creation until it has gone."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from domain.apis import names
from domain.apis.decision import decision_of
from domain.apis.formatting import dollars_per_hour
from domain.apis.names import MAX_HOURLY_PRICE
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodepool import NODES, NodePool
from domain.apis.quantity import CPU, MEMORY, PODS, STORAGE, Resources, format_amount, total
from domain.cloudprovider.capacity import GPU
from domain.scheduling.nodes.existing import ClaimInstanceTypes, instance_type_for, is_tainted_candidate
from domain.state.cluster import Cluster
from domain.state.options import SchedulingOptions
from domain.validation.node_pool import MILLIONTHS, cap_fault, millionths, parse_cap

_NOTHING = dict.fromkeys((CPU, MEMORY, PODS, STORAGE, NODES), 0)
_NO_SETTINGS = SchedulingOptions()


@dataclass(frozen=True)
class Cap:
    # Empty for the cluster's.
    pool_name: str
    dollars: float

    def covers(self, pool_name: str) -> bool:
        return self.pool_name in ("", pool_name)

    @property
    def reached(self) -> str:
        return f"another node would exceed {self}"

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


class Usage:
    """The capacity of a cluster's claims, launched or not."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._instance_types = ClaimInstanceTypes(cluster)
        self._capacities: dict[str, Resources] = {}

    def of_claim(self, claim: NodeClaim) -> Resources:
        if claim.name not in self._capacities:
            node, instance_type = self._cluster.node_of(claim), self._instance_types.of(claim)
            reported = node.status.capacity if node else {}
            expected: tuple[Resources, ...] = instance_type.capacity if instance_type else {}, claim.status.capacity
            if claim.initialized and reported:
                # A GPU is billed whether or not anything advertises it.
                expected = ({GPU: claim.status.capacity.get(GPU, 0)},)
            known = {name: amount for source in (*expected, reported) for name, amount in source.items() if amount}
            self._capacities[claim.name] = {**known, NODES: 1}
        return self._capacities[claim.name]

    def of_pool(self, pool_name: str, without: Collection[str] = (), *, with_leaving: bool = False) -> Resources:
        counted = (
            claim
            for claim in self._cluster.node_claims
            # Not by its Node's deletion: if LKE has recycled the machine, the claim stays.
            if claim.pool_name == pool_name and claim.name not in without and (with_leaving or not claim.leaving)
        )
        return total([_NOTHING, *map(self.of_claim, counted)])

    def remaining_limits(self, pool: NodePool, without: Collection[str] = ()) -> dict[str, int]:
        """Returns what is left of each of the pool's limits. A static pool's also count the nodes that are leaving."""
        used = self.of_pool(pool.name, without, with_leaving=pool.static) if pool.spec.limits else {}
        return {name: limit - used.get(name, 0) for name, limit in sorted(pool.spec.limits.items())}


def pool_usage(pool_name: str, cluster: Cluster) -> Resources:
    """The summed capacity of the pool's nodes that are not leaving, with their count as `nodes`."""
    return Usage(cluster).of_pool(pool_name)


def node_count(cluster: Cluster) -> int:
    """Returns what counts towards MAX_NODES: every Node, managed or not, and every claim that has none yet."""
    return len(cluster.nodes) + sum(cluster.node_of(claim) is None for claim in cluster.node_claims)


def over_limit(claim: NodeClaim, cluster: Cluster, options: SchedulingOptions) -> str | None:
    """Returns a message on the limit that this claim would pass, or None if it passes none or exists already.

    A replacement, which names its decision in `tenon/decision`, may use the share of its pool's limits that the
    tainted candidates are about to give up. A static pool's limit and MAX_NODES hold at every moment.
    """
    if cluster.node_claim(claim.name) is not None:
        return None
    if node_count(cluster) >= options.max_nodes:
        return max_nodes_reached(options)
    if refusal := over_cap(claim, cluster, options):
        return refusal
    pool = cluster.node_pool(claim.pool_name)
    if pool is None:
        return None
    replacing = names.DECISION in claim.annotations and not pool.static
    usage = Usage(cluster)
    going = {each.name for each in cluster.node_claims if replacing and is_tainted_candidate(each)}
    exceeded = exceeded_limit(usage.of_claim(claim), usage.remaining_limits(pool, going))
    return limit_reached(pool, exceeded) if exceeded else None


def overdrawn(
    replacement: NodeClaim, cluster: Cluster, options: SchedulingOptions = _NO_SETTINGS, *, going: Collection[str] = ()
) -> bool:
    """Whether the replacement's pool would be past a limit or cap if only the candidates in `going` are removed."""
    pool, own = cluster.node_pool(replacement.pool_name), decision_of(replacement)
    if pool is None:
        return False
    replaced = {each.claim for each in own.candidates} if own else set()
    soon_gone = ({each.name for each in cluster.node_claims if is_tainted_candidate(each)} - replaced).union(going)
    leaving = {each.name for each in cluster.node_claims if each.leaving}
    if Spending(cluster, options).is_overspent(pool.name, without=soon_gone | leaving):
        return True
    return not pool.static and any(left < 0 for left in Usage(cluster).remaining_limits(pool, soon_gone).values())


def exceeded_limit(capacity: Resources, remaining: Resources) -> str | None:
    """The first limit that one more node of this capacity would pass."""
    return next((name for name, left in remaining.items() if node_share(capacity, name) > left), None)


def node_share(capacity: Resources, limit: str) -> int:
    return 1 if limit == NODES else capacity.get(limit, 0)


def limit_reached(pool: NodePool, name: str) -> str:
    return (
        f"another node would exceed NodePool {pool.name}'s limit on {name}, "
        f"{format_amount(name, pool.spec.limits[name])}"
    )


def max_nodes_reached(options: SchedulingOptions) -> str:
    return f"another node would exceed the cluster's limit of {options.max_nodes} nodes (MAX_NODES)"
