"""Static NodePools: a fixed number of nodes, whatever the pods."""

from functools import partial

from domain.apis.names import DELETE_LOCK
from domain.apis.nodepool import NODES
from domain.apis.quantity import PODS
from domain.pods.protection import do_not_disrupt, pod_cost
from domain.scheduling.limits import exceeded_limit, node_count
from domain.scheduling.nodes.existing import ExistingNode
from domain.scheduling.nodes.offerings import Offering, PoolOfferings
from domain.scheduling.placement.inputs import SchedulingInputs
from domain.scheduling.pods.pinned import PinnedPods


def cheapest_offering(source: PoolOfferings, inputs: SchedulingInputs) -> Offering | None:
    """Returns the cheapest offering of a static pool that has room for its DaemonSets and a pod."""
    available = [offering for offering in source.offerings() if offering.instance_type.available]
    if inputs.options.min_values_policy == "Strict" and source.short_of_values(available):
        return None
    roomy = (offering for offering in available if offering.space.free.get(PODS, 0) > 0)
    return min(roomy, key=lambda offering: offering.rank, default=None)


def missing_nodes(inputs: SchedulingInputs) -> list[Offering]:
    missing: list[Offering] = []
    funds = inputs.spending.funds()
    for source in inputs.static_pools:
        offering, remaining = cheapest_offering(source, inputs), inputs.usage.remaining_limits(source.pool)
        if offering is None or exceeded_limit(offering.instance_type.capacity, remaining):
            continue
        lacking = (source.pool.spec.replicas or 0) - len(_members(source.pool.name, inputs))
        under_cap = inputs.options.max_nodes - node_count(inputs.cluster) - len(missing)
        for _ in range(min(lacking, remaining.get(NODES, lacking), under_cap)):
            if funds.exceeded(source.pool.name, offering.instance_type.billed_price):
                break
            funds.charge(source.pool.name, offering.instance_type.billed_price)
            missing.append(offering)
    return missing


def surplus_claims(inputs: SchedulingInputs) -> list[str]:
    surplus: list[str] = []
    for pool in sorted(inputs.cluster.node_pools, key=lambda each: each.name):
        if inputs.options.static_capacity and pool.spec.replicas is not None and not pool.deleting:
            # A tainted candidate is on its way out, and its replacement is here already.
            members = [node for node in _members(pool.name, inputs) if not node.tainted]
            if (excess := len(members) - pool.spec.replicas) > 0:
                members = [node for node in members if node.claim and DELETE_LOCK not in node.claim.annotations]
                members.sort(key=partial(_scale_down_order, inputs, PinnedPods(inputs.cluster)))
                surplus += [node.claim_name for node in members[:excess]]
    return surplus


def _members(pool_name: str, inputs: SchedulingInputs) -> list[ExistingNode]:
    return [node for node in inputs.nodes if node.claim and node.claim.pool_name == pool_name and not node.leaving]


def _scale_down_order(
    inputs: SchedulingInputs, pinned: PinnedPods, node: ExistingNode
) -> tuple[bool, bool, bool, bool, float, str]:
    """Returns a sort key: unlaunched claims, empty nodes, the cheapest to disturb, then protected and pinned pods."""
    now, claim = inputs.cluster.now, node.claim
    pods = [pod for pod in node.pods if pod.reschedulable]
    life_left = 1.0
    if claim and claim.expires_at and (created := claim.metadata.creation_timestamp) and claim.expires_at > created:
        life_left = min(1.0, max(0.0, (claim.expires_at - now) / (claim.expires_at - created)))
    launched = claim is not None and (claim.launched or bool(claim.status.provider_id))
    protected = any(do_not_disrupt(pod, now) for pod in node.pods)
    joined = inputs.cluster.node_of(claim) if claim else None
    return (
        launched,
        bool(joined and pinned.on(joined)),
        protected,
        bool(pods),
        sum(map(pod_cost, pods)) * life_left,
        node.claim_name,
    )
