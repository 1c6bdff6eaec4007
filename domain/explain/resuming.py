"""What a resume sets going."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from domain.apis import names
from domain.apis.meta import WireModel
from domain.apis.migration import Stage, migrating_pools, stage_of
from domain.apis.nodeclaim import NodeClaim
from domain.apis.pause import Pause, PauseRequest, pauses_covering
from domain.disruption.candidates import Candidates
from domain.disruption.drift import drift_of
from domain.disruption.search import eligible_candidates
from domain.explain.statuses import launch_problem
from domain.nodeclaim.expiration import EXPIRED, expires_gracefully, is_past_expiry
from domain.state.cluster import Cluster
from domain.state.learned import State
from domain.state.options import SchedulingOptions

_NEXT = {"Drifted": "to be replaced", "Empty": "to be removed"}


class DueNode(WireModel):
    node_claim: str
    node: str
    reason: str
    next: str


@dataclass(frozen=True)
class Outcome:
    due: Sequence[DueNode]
    # The IDs of LKE pools.
    migrations: Sequence[str]
    breakers: Sequence[str]


def after_resume(scope: Pause, cluster: Cluster, state: State, options: SchedulingOptions) -> Outcome:
    """Returns what follows if the scope is resumed now. It simulates nothing, so it names no consolidation."""
    after = (
        state if scope.node_claim else state.after_pause_requests([PauseRequest(pause=scope, resume=True)], cluster.now)
    )
    claims = [_unpaused(each) if each.name == scope.node_claim else each for each in cluster.node_claims]
    before, left = state.all_pauses(cluster), after.pauses_in_force(cluster.node_pools, claims, cluster.now)
    resumed = replace(cluster, node_claims=claims, pauses=left)
    nodes = eligible_candidates(resumed, after, options)
    due = [
        DueNode(node_claim=claim.name, node=claim.status.node_name, reason=found[0], next=found[1])
        for claim in sorted(claims, key=lambda each: each.name)
        if pauses_covering(claim, before, cluster.now) and not pauses_covering(claim, left, cluster.now)
        if claim.initialized and not claim.leaving and (found := _due(claim, resumed, nodes))
    ]
    frees_cluster = scope.cluster_wide and any(each.cluster_wide for each in before)
    unfinished = [each for each in cluster.nodes if stage_of(each) not in (Stage.DRAINED, Stage.CANCELLED)]
    migrations = migrating_pools(unfinished) if frees_cluster else []
    return Outcome(due, migrations, list(_open_breakers(scope.node_pool, cluster, state)))


def _due(claim: NodeClaim, cluster: Cluster, nodes: Candidates) -> tuple[str, str] | None:
    if is_past_expiry(claim, cluster.now) and not expires_gracefully(cluster.node_pool(claim.pool_name)):
        locked = claim.annotations.get(names.DELETE_LOCK)
        return EXPIRED, "kept by a delete lock at Linode" if locked else "to be drained at once, whatever the budgets"
    if kept := nodes.kept.get(claim.name):
        return ("Drifted", f"kept for now, as {kept.why}") if drift_of(claim, cluster) else None
    reasons = next((each.reasons for each in nodes.candidates if each.name == claim.name), ())
    if (reason := next((each for each in reasons if each in _NEXT), None)) is None:
        return None
    allowed = nodes.budget[claim.pool_name, reason]
    return reason, f"{_NEXT[reason]} as the budget of NodePool {claim.pool_name} allows, which is {allowed} now"


def _unpaused(claim: NodeClaim) -> NodeClaim:
    annotations = {key: value for key, value in claim.annotations.items() if key != names.SIGNALLED_PAUSE}
    return claim.model_copy(update={"metadata": claim.metadata.model_copy(update={"annotations": annotations})})


def _open_breakers(pool_name: str, cluster: Cluster, state: State) -> Iterator[str]:
    if pool := cluster.node_pool(pool_name):
        if problem := launch_problem(pool, cluster, state):
            yield problem.message
        if stop := state.health_of(pool, cluster).disruption_stop(cluster.now):
            yield stop
