"""Which pods need a node, and the keys under which a NodeClaim records those that it was bought for."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta

from domain.apis import names
from domain.apis.decision import is_candidate
from domain.apis.nodeclaim import INITIALIZED, NodeClaim, termination_deadline
from domain.apis.pod import NodeSelectorTerm, Pod, PodSpec
from domain.apis.requirements import canonical_key
from domain.apis.surge_record import handed_over
from domain.pods.protection import Protections
from domain.pods.requests import host_ports, spec_requests
from domain.scheduling.pods.node_rules import required_terms
from domain.state.cluster import Cluster
from domain.validation.labels import expression_problem, is_restricted

# How long kube-scheduler may take to bind a node's pods once it has opened.
_BINDING_TIME = timedelta(minutes=2)
PLACING_FIELDS = {"node_selector", "affinity", "tolerations", "topology_spread_constraints"}

# About what a node takes to join, with room to spare.
_DEADLINE_LEAD = timedelta(minutes=5)


def is_fresh(claim: NodeClaim, now: datetime) -> bool:
    """Whether the claim's planned pods are still expected. That ends a while after its node is initialized."""
    opened = claim.status.true_since(INITIALIZED)
    # A replacement's pods arrive only as fast as their PodDisruptionBudgets allow.
    replacing = names.DECISION in claim.annotations and not is_candidate(claim)
    return not claim.initialized or replacing or (opened is not None and now - opened < _BINDING_TIME)


def count_by_key(pods: Iterable[Pod]) -> Counter[str]:
    return Counter(planned_pod_key(pod) for pod in pods if pod.reschedulable)


def planned_pod_owner(pod: Pod) -> str:
    """The part of the pod's key before the digest."""
    owner = pod.controller
    if owner is None or owner.kind == "StatefulSet":
        return f"{pod.namespace}/Pod/{pod.name}"
    return f"{pod.namespace}/{owner.kind}/{owner.name}"


def planned_pod_key(pod: Pod) -> str:
    spec = pod.spec
    asked = [
        spec_requests(spec),
        host_ports(spec),
        [volume.persistent_volume_claim.claim_name for volume in spec.volumes if volume.persistent_volume_claim],
        spec.model_dump(include=PLACING_FIELDS, exclude_defaults=True, by_alias=True),
    ]
    return f"{planned_pod_owner(pod)}/{hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()[:6]}"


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
    claim = cluster.claim_of(node_name)
    deadline = termination_deadline(claim) if claim else None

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
    if restricted := next((key for key in sorted(spec.node_selector) if is_restricted(canonical_key(key))), None):
        return f"it selects nodes by the restricted label {restricted}"
    # The terms are alternatives, so one that a new node can meet is enough.
    if (problems := list(map(_only_existing_nodes, terms))) and all(problems):
        return problems[0]
    expressions = (expression for term in terms for expression in term.match_expressions)
    problem = next(filter(None, map(expression_problem, expressions)), None)
    return f"its node affinity is not valid: {problem}" if problem else None


def _only_existing_nodes(term: NodeSelectorTerm) -> str | None:
    """Says why no new node can meet the term. Any of them meets one that only rules names or labels out."""
    if any(each.operator != "NotIn" for each in term.match_fields):
        return "its node affinity uses matchFields, which names nodes that already exist"
    for each in term.match_expressions:
        key = canonical_key(each.key)
        met = ("NotIn", "Exists") if key == names.HOSTNAME else ("NotIn", "DoesNotExist")
        if is_restricted(key) and each.operator not in met:
            return f"it selects nodes by the restricted label {each.key}"
    return None


def _shuns_node_pools(spec: PodSpec) -> bool:
    if spec.affinity.node_affinity.required is None:
        return False
    wanted = [term[names.NODE_POOL] for term in required_terms(spec)]
    return all(each.may_be_absent and each.example() is None for each in wanted)
