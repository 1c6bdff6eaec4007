"""Which nodes may be disrupted and for which reason, what keeps each of the others, and proposals to disrupt some."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from domain.apis.core import Node
from domain.apis.decision import REASONS, Reason, decision_of
from domain.apis.meta import format_time
from domain.apis.nodeclaim import DRIFTED, INITIALIZED, NodeClaim
from domain.apis.nodepool import NodePool
from domain.apis.pause import Pause, pauses_covering
from domain.apis.pod import Pod
from domain.disruption.budgets import allowance
from domain.disruption.drift import drift_of, outdated_kubelet, yields_to_pods
from domain.disruption.keeping import KeepCause as KeepCause
from domain.disruption.keeping import KeptNode as KeptNode
from domain.disruption.keeping import Obstacle as Obstacle
from domain.disruption.keeping import node_protection
from domain.disruption.rate import rate_use
from domain.pods.protection import Protections, pod_cost
from domain.scheduling.pods.pinned import PinnedPods
from domain.scheduling.results import Launch, Placement
from domain.state.cluster import Cluster
from domain.state.learned import State
from domain.state.sleep import sleep_of
from domain.validation.node_pool import pool_problem

# A decision is written on every one of its claims, so its size grows with the square of these.
MOST_CANDIDATES = 50
MOST_REPLACEMENTS = 60


@dataclass(frozen=True)
class Candidate:
    claim: NodeClaim
    node: Node
    pool: NodePool
    # Those that would need another node.
    pods: tuple[Pod, ...]
    hourly_price: float
    reasons: tuple[Reason, ...]

    @property
    def name(self) -> str:
        return self.claim.name

    @cached_property
    def cost(self) -> float:
        return node_cost(self.pods)


@dataclass(frozen=True)
class Candidates:
    candidates: tuple[Candidate, ...]
    kept: Mapping[str, KeptNode]
    # By NodePool and reason, how many more nodes the budgets allow.
    budget: Mapping[tuple[str, Reason], int]
    # By NodePool with `tenon/max-disruptions`, how many more nodes that run pods it allows.
    rate: Mapping[str, int] = field(default_factory=dict)

    def eligible(self, reason: Reason) -> list[Candidate]:
        """Returns the candidates for a reason, best first: the longest drifted, or the dearest per disruption cost."""
        found = [each for each in self.candidates if reason in each.reasons]
        if reason == "Drifted":
            return sorted(found, key=lambda each: (bool(each.pods), _drifted_since(each), each.name))
        return sorted(found, key=lambda each: (-each.hourly_price / each.cost, each.name))

    def keeping(self, kept: Mapping[str, KeptNode]) -> "Candidates":
        """Returns these candidates without the nodes that are kept after all."""
        candidates = tuple(each for each in self.candidates if each.name not in kept)
        return replace(self, candidates=candidates, kept={**self.kept, **kept})

    def within_budget(self, candidates: Iterable[Candidate], reason: Reason) -> list[Candidate]:
        """Returns the first of the candidates that the budgets and the rates allow together."""
        left, rate, chosen = dict(self.budget), dict(self.rate), []
        for candidate in candidates:
            name = candidate.pool.name
            rated = name in rate and bool(candidate.pods)
            if left[name, reason] > 0 and not (rated and rate[name] <= 0):
                left[name, reason] -= 1
                if rated:
                    rate[name] -= 1
                chosen.append(candidate)
        return chosen


def find_candidates(cluster: Cluster, state: State, *, committed: bool = False) -> Candidates:
    """Sorts the nodes into candidates and kept ones.

    With `committed`, replacements are already paid for, so waits and a PDB that is only spent do not count.
    """
    protections, pinned, pauses = Protections(cluster), PinnedPods(cluster), state.all_pauses(cluster)
    judged = {
        claim.name: _out_of_reach(claim, cluster, pauses)
        or _judge(claim, cluster, state, protections, pinned, committed)
        for claim in cluster.node_claims
    }
    allowances = {pool.name: allowance(pool, cluster) for pool in cluster.node_pools}
    rates = {pool.name: use for pool in cluster.node_pools if (use := rate_use(pool, cluster))}
    for name, each in judged.items():
        if isinstance(each, Candidate) and each.pods and (use := rates.get(each.pool.name)) and not use.left:
            why = f"it has drifted, but {use}" if "Drifted" in each.reasons else str(use)
            judged[name] = KeptNode(KeepCause.RATE, why, blocked=True, until=use.next_at)
    return Candidates(
        candidates=tuple(each for _, each in sorted(judged.items()) if isinstance(each, Candidate)),
        kept={name: each for name, each in judged.items() if isinstance(each, KeptNode)},
        budget={
            (pool, reason): each.left(reason, cluster.now) for pool, each in allowances.items() for reason in REASONS
        },
        rate={name: use.left for name, use in rates.items()},
    )


def node_cost(pods: Iterable[Pod]) -> float:
    """Returns the disruption cost of a node with these pods: 1, plus about 1 for each pod."""
    return 1 + sum(max(0.0, pod_cost(pod)) for pod in pods)


def last_pod_event(claim: NodeClaim, cluster: Cluster) -> datetime | None:
    times = (claim.status.last_pod_event_time, cluster.pod_event_times.get(claim.status.node_name))
    return max(filter(None, times), default=None)


def pods_unchanged_since(claim: NodeClaim, cluster: Cluster) -> datetime | None:
    return max(filter(None, (last_pod_event(claim, cluster), claim.status.true_since(INITIALIZED))), default=None)


def consolidatable_at(claim: NodeClaim, cluster: Cluster) -> datetime | None:
    """Returns when the node's pods will have been unchanged for `consolidateAfter`, or None if that never counts."""
    pool = cluster.node_pool(claim.pool_name)
    if pool is None or pool.static or pool.consolidate_after is None or not claim.initialized:
        return None
    since = pods_unchanged_since(claim, cluster)
    return since + pool.consolidate_after if since and pool.consolidate_after else cluster.now


def _out_of_reach(claim: NodeClaim, cluster: Cluster, pauses: Sequence[Pause]) -> KeptNode | None:
    node, pool = cluster.node_of(claim), cluster.node_pool(claim.pool_name)
    if claim.leaving or (node and node.deleting) or (pool and pool.deleting):
        return KeptNode(KeepCause.LEAVING, "it is already leaving")
    if decision := decision_of(claim):
        return KeptNode(KeepCause.IN_DECISION, f"it is part of disruption/{decision.id} ({decision.summary})")
    if node is None or not claim.initialized:
        return KeptNode(KeepCause.NOT_INITIALIZED, "it is not initialized yet")
    if covering := pauses_covering(claim, pauses, cluster.now):
        return KeptNode(KeepCause.PAUSED, str(covering[0]), blocked=True)
    if protected := node_protection(claim, node):
        return protected
    # While the pool wakes too, since its new nodes may be empty until the sleep ends.
    sleep = sleep_of(pool, cluster)
    return KeptNode(KeepCause.ASLEEP, str(sleep), until=sleep.ends_at) if sleep else None


def _judge(
    claim: NodeClaim, cluster: Cluster, state: State, protections: Protections, pinned: PinnedPods, committed: bool
) -> Candidate | KeptNode:
    node, pool = cluster.node_of(claim), cluster.node_pool(claim.pool_name)
    if node is None or pool is None:
        return KeptNode(KeepCause.NO_NODE_POOL, "it belongs to no NodePool")
    on_node = cluster.pods_on(node.name)
    movable = tuple(pod for pod in on_node if pod.reschedulable)
    consolidation = _consolidation(claim, pool, movable, cluster, committed)
    reasons: list[Reason] = ["Drifted"] if drift_of(claim, cluster) else []
    if not isinstance(consolidation, KeptNode):
        reasons.append(consolidation)
        if consolidation == "Empty" and movable and pool.spec.disruption.consolidation_policy != "WhenEmpty":
            reasons.append("Underutilized")
    elif not reasons:
        if pool.name in cluster.catalog.upgrade_stops and outdated_kubelet(claim, pool, cluster):
            return KeptNode(KeepCause.UPGRADE_STOPPED, str(cluster.catalog.upgrade_stops[pool.name]), blocked=True)
        return consolidation
    if why := pinned.on(node):
        return KeptNode(KeepCause.POD_PINNED, why, blocked=True)
    blockers = map(protections.lasting_blocker if committed else protections.blocker, on_node)
    if blocker := next(filter(None, blockers), None) or protections.splits_a_group(movable):
        # Only a drift with a deadline can end a drain that a pod blocks.
        if "Drifted" not in reasons or claim.grace_period is None or yields_to_pods(claim, cluster):
            return KeptNode(KeepCause.POD_BLOCKS, blocker, blocked=True)
        reasons = ["Drifted"]
    unusable = pool_problem(pool, cluster)
    if stop := unusable.message if unusable else state.health_of(pool, cluster).disruption_stop(cluster.now):
        # An empty node needs no replacement, and keeping it would only cost money.
        if "Empty" not in reasons:
            cause = KeepCause.POOL_NOT_READY if unusable else KeepCause.REPLACEMENTS_FAILING
            return KeptNode(cause, stop, blocked=True)
        reasons = ["Empty"]
    price = cluster.catalog.assumed_price(claim.instance_type, pool.name)
    return Candidate(claim, node, pool, movable, price, tuple(reasons))


def _consolidation(
    claim: NodeClaim, pool: NodePool, pods: Sequence[Pod], cluster: Cluster, committed: bool
) -> Reason | KeptNode:
    due = consolidatable_at(claim, cluster)
    if due is None:
        setting = "is static" if pool.static else "has consolidateAfter: Never"
        return KeptNode(KeepCause.DISABLED, f"NodePool {pool.name} {setting}")
    if due > cluster.now and not committed:
        why = f"its pods have changed within consolidateAfter, which ends at {format_time(due)}"
        return KeptNode(KeepCause.RECENT_PODS, why)
    if all(pod_cost(pod) <= 0 for pod in pods):
        return "Empty"
    if pool.spec.disruption.consolidation_policy == "WhenEmpty":
        return KeptNode(
            KeepCause.NOT_EMPTY, f"it runs pods, and NodePool {pool.name} has consolidationPolicy: WhenEmpty"
        )
    if cluster.catalog.hourly_price(claim.instance_type) is None:
        return KeptNode(
            KeepCause.PRICE_UNKNOWN, f"the price of {claim.instance_type or 'its instance_type'} is not known"
        )
    return "Underutilized"


def _drifted_since(candidate: Candidate) -> float:
    since = candidate.claim.status.true_since(DRIFTED)
    return since.timestamp() if since else float("inf")


@dataclass(frozen=True)
class Proposal:
    reason: Reason
    candidates: tuple[Candidate, ...]
    launches: tuple[Launch, ...] = ()
    # The candidates' pods that go to nodes that are there already.
    existing: tuple[Placement, ...] = ()

    @property
    def hourly_price(self) -> float:
        """What the candidates cost."""
        return sum(each.hourly_price for each in self.candidates)

    @property
    def hourly_saving(self) -> float:
        return round(self.hourly_price - sum(each.instance_type.hourly_price for each in self.launches), 6)

    @property
    def cost(self) -> float:
        return sum(each.cost for each in self.candidates)


@dataclass(frozen=True)
class Findings:
    proposal: Proposal | None = None
    # By claim, why each underused node that was tried alone has to stay.
    unconsolidatable: Mapping[str, str] = field(default_factory=dict)
