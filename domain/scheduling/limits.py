"""How much more may be bought: each NodePool's limits, and the cluster's cap on nodes."""

from collections.abc import Collection

from domain.apis import names
from domain.apis.decision import decision_of
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodepool import NODES, NodePool
from domain.apis.quantity import CPU, MEMORY, PODS, STORAGE, Resources, format_amount, total
from domain.cloudprovider.capacity import GPU
from domain.scheduling.nodes.existing import ClaimInstanceTypes, is_tainted_candidate
from domain.scheduling.spending import Spending, over_cap
from domain.state.cluster import Cluster
from domain.state.options import SchedulingOptions

_NOTHING = dict.fromkeys((CPU, MEMORY, PODS, STORAGE, NODES), 0)
_NO_SETTINGS = SchedulingOptions()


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
        f"another node would pass NodePool {pool.name}'s limit on {name}, {format_amount(name, pool.spec.limits[name])}"
    )


def max_nodes_reached(options: SchedulingOptions) -> str:
    return f"another node would pass the cluster's limit of {options.max_nodes} nodes (MAX_NODES)"
