"""Static NodePools: a fixed number of nodes, whatever the pods."""

from domain.apis.nodepool import NODES
from domain.apis.quantity import PODS
from domain.pods.protection import do_not_disrupt, pod_cost
from domain.scheduling.limits import exceeded_limit, node_count
from domain.scheduling.nodes.existing import ExistingNode
from domain.scheduling.nodes.offerings import Offer, PoolOffers
from domain.scheduling.placement.inputs import SchedulingInputs


def cheapest_offer(source: PoolOffers, survey: SchedulingInputs) -> Offer | None:
    """The plan for one more node of a static pool: the cheapest with room for its DaemonSets and a pod."""
    available = [offer for offer in source.offers() if offer.instance_type.available]
    if survey.options.min_values_policy == "Strict" and source.short_of_values(available):
        return None
    return next((offer for offer in available if offer.space.free.get(PODS, 0) > 0), None)


def missing_nodes(survey: SchedulingInputs) -> list[Offer]:
    missing: list[Offer] = []
    funds = survey.spending.funds()
    for source in survey.static_pools:
        offer, headroom = cheapest_offer(source, survey), survey.usage.headroom(source.pool)
        if offer is None or exceeded_limit(offer.instance_type.capacity, headroom):
            continue
        lacking = (source.pool.spec.replicas or 0) - len(_members(source.pool.name, survey))
        under_cap = survey.options.max_nodes - node_count(survey.cluster) - len(missing)
        for _ in range(min(lacking, headroom.get(NODES, lacking), under_cap)):
            if funds.exceeded(source.pool.name, offer.instance_type.billed_price):
                break
            funds.charge(source.pool.name, offer.instance_type.billed_price)
            missing.append(offer)
    return missing


def surplus_claims(survey: SchedulingInputs) -> list[str]:
    surplus: list[str] = []
    for pool in sorted(survey.cluster.node_pools, key=lambda each: each.name):
        if survey.options.static_capacity and pool.spec.replicas is not None and not pool.deleting:
            # A held node is on its way out, and its replacement is here already.
            members = [node for node in _members(pool.name, survey) if not node.held]
            members.sort(key=lambda node: _reluctance(node, survey))
            surplus += [node.claim_name for node in members[: max(0, len(members) - pool.spec.replicas)]]
    return surplus


def _members(pool_name: str, survey: SchedulingInputs) -> list[ExistingNode]:
    return [node for node in survey.nodes if node.claim and node.claim.pool_name == pool_name and not node.leaving]


def _reluctance(node: ExistingNode, survey: SchedulingInputs) -> tuple[bool, bool, bool, float, str]:
    """Unlaunched claims go first, then empty nodes, then the cheapest to disturb; protected pods' nodes go last."""
    now, claim = survey.cluster.now, node.claim
    pods = [pod for pod in node.pods if pod.reschedulable]
    life_left = 1.0
    if claim and claim.expires_at and (created := claim.metadata.creation_timestamp) and claim.expires_at > created:
        life_left = min(1.0, max(0.0, (claim.expires_at - now) / (claim.expires_at - created)))
    launched = claim is not None and (claim.launched or bool(claim.status.provider_id))
    protected = any(do_not_disrupt(pod, now) for pod in node.pods)
    return launched, protected, bool(pods), sum(map(pod_cost, pods)) * life_left, node.claim_name
