"""Which pods need a node: the pending ones, and those whose node is going."""

from datetime import UTC, datetime, timedelta

from domain.apis import names
from domain.apis.nodeclaim import NodeClaim
from domain.apis.pod import Pod, PodSpec
from domain.apis.requirements import canonical_key
from domain.apis.surge_record import handed_over
from domain.pods.protection import Protections
from domain.scheduling.pods.node_rules import required_terms
from domain.scheduling.pods.planned import is_fresh
from domain.state.cluster import Cluster
from domain.validation.labels import expression_problem, is_restricted

# About what a node takes to join, with room to spare.
_DEADLINE_LEAD = timedelta(minutes=5)


def pending_pods(cluster: Cluster) -> list[Pod]:
    """The pods that kube-scheduler found no node for, and that a new node is meant to help."""
    pending = [
        pod
        for pod in cluster.pods
        if pod.unschedulable
        and not pod.spec.scheduling_gates
        and not is_preempting(pod, cluster)
        and not _shuns_node_pools(pod.spec)
    ]
    return sorted(pending, key=lambda pod: pod.key)


def is_preempting(pod: Pod, cluster: Cluster) -> bool:
    """Whether the pod's nomination is kube-scheduler's, which is making room for it, and not Tenon's."""
    node = pod.status.nominated_node_name
    if not node or pod.spec.node_name or not pod.active or cluster.node(node) is None:
        return False
    claim = cluster.claim_of(node)
    if claim is None:
        return True
    victims = [other for other in cluster.pods_on(node) if other.spec.priority < pod.spec.priority]
    if any(victim.deleting for victim in victims):
        return True
    # kube-scheduler may nominate a moment before it deletes its victims. Tenon nominates only as a node opens.
    return bool(victims) and not is_fresh(claim, cluster.now)


def movable_pods(node_name: str, cluster: Cluster, protections: Protections, *, leaving: bool) -> list[Pod]:
    """Returns the pods that need room elsewhere when this node is drained.

    A pod with no controller never returns, so nothing is bought for it once its node is `leaving`. Until then it
    counts like any other, or consolidation would find it cheapest to destroy such pods. A pod that is handed over
    for a move by surge is left out, since its surge pod stands for it.
    """
    deadline = _deadline(cluster.claim_of(node_name))

    def goes_regardless(pod: Pod) -> bool:
        # A blocked pod is deleted early enough to have its whole grace period before the deadline.
        lead = _DEADLINE_LEAD.total_seconds() + pod.spec.termination_grace_period_seconds
        return deadline is not None and (deadline - cluster.now).total_seconds() <= lead

    return [
        pod
        for pod in cluster.pods_on(node_name)
        if pod.reschedulable
        and not handed_over(pod)
        and not (leaving and pod.controller is None)
        and (protections.lasting_blocker(pod) is None or goes_regardless(pod))
    ]


def uses_dra(spec: PodSpec) -> bool:
    return bool(spec.resource_claims) or any(each.resources.claims for each in spec.containers + spec.init_containers)


def selector_problem(spec: PodSpec) -> str | None:
    """Why no node may be bought for a pod with this node selector and required node affinity."""
    required = spec.affinity.node_affinity.required
    terms = required.node_selector_terms if required else ()
    if any(term.match_fields for term in terms):
        return "its node affinity uses matchFields, which names nodes that already exist"
    expressions = [expression for term in terms for expression in term.match_expressions]
    for key in (*sorted(spec.node_selector), *(expression.key for expression in expressions)):
        if is_restricted(canonical_key(key)):
            return f"it selects nodes by the restricted label {key}"
    problem = next(filter(None, map(expression_problem, expressions)), None)
    return f"its node affinity is not valid: {problem}" if problem else None


def _shuns_node_pools(spec: PodSpec) -> bool:
    if spec.affinity.node_affinity.required is None:
        return False
    wanted = [term[names.NODE_POOL] for term in required_terms(spec)]
    return all(each.may_be_absent and each.example() is None for each in wanted)


def _deadline(claim: NodeClaim | None) -> datetime | None:
    try:
        deadline = datetime.fromisoformat(claim.annotations.get(names.TERMINATION_TIMESTAMP, "") if claim else "")
    except ValueError:
        return None
    return deadline if deadline.tzinfo else deadline.replace(tzinfo=UTC)
