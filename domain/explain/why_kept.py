"""Why a node is still there."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache

from domain.apis.decision import REASONS, Reason, decision_of
from domain.apis.formatting import counted, dollars_per_hour, some_of
from domain.apis.meta import format_time
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodepool import NodePool
from domain.apis.pause import pauses_covering
from domain.disruption.budgets import allowance
from domain.disruption.candidates import Candidate, Candidates, KeepCause, Obstacle, Proposal
from domain.disruption.consolidation import consolidating_pools
from domain.disruption.savings_threshold import SavingsThreshold
from domain.disruption.search import eligible_candidates, propose, replace_static
from domain.disruption.simulation import Simulation
from domain.pods.protection import Protections, is_drained
from domain.state.cluster import Cluster
from domain.state.learned import State
from domain.state.options import SchedulingOptions

_DUE: dict[Reason, str] = {
    "Empty": "it is empty",
    "Drifted": "it has drifted",
    "Underutilized": "it could be consolidated",
}
_MOST_SIMULATED = 10
_AWAITED = "pods that are waiting, or leaving other nodes, are about to be scheduled on it"


def why_kept(claim_name: str, cluster: Cluster, state: State, options: SchedulingOptions) -> str:
    """Completes "It is kept because ...", for any claim."""
    nodes = eligible_candidates(cluster, state, options)
    if standing := nodes.kept.get(claim_name):
        return standing.why
    candidate = next((each for each in nodes.candidates if each.name == claim_name), None)
    if candidate is None:
        return f"there is no NodeClaim {claim_name}"
    simulation = Simulation(cluster, options)
    if claim_name in simulation.nominated:
        return _AWAITED
    reason = next((each for each in candidate.reasons if nodes.budget[candidate.pool.name, each]), candidate.reasons[0])
    outcome = _alone(candidate, reason, nodes, simulation)
    if isinstance(outcome, Obstacle):
        if not candidate.pods and reason == "Empty":
            return _keeps_room(candidate, simulation)
        return _with_others(candidate, nodes, cluster, options) or outcome.why
    due = _DUE[reason]
    if reason == "Underutilized":
        due = f"moving its pods would save {dollars_per_hour(outcome.hourly_saving)}"
    if not nodes.budget[candidate.pool.name, reason]:
        return f"{due}, but {_spent_budget(candidate.pool, reason, cluster)}"
    if reason == "Underutilized" and (other := consolidating_pools(cluster).get(candidate.pool.name)):
        return f"{due}, and it waits for disruption/{other} to finish"
    return f"{due}, and it waits for its turn"


def why_each_stays(
    cluster: Cluster, state: State, options: SchedulingOptions, nodes: Candidates, unconsolidatable: Mapping[str, str]
) -> dict[str, str]:
    """Returns, by claim, why each node stays after an exhaustive search of `nodes` has found nothing to do.

    That search reports what stops each consolidation. Only a drifted or empty node that stays is simulated again.
    """
    simulation = cache(lambda: Simulation(cluster, options))
    spent: dict[tuple[str, Reason], str] = {}

    def of_candidate(candidate: Candidate) -> str:
        reason, pool = candidate.reasons[0], candidate.pool
        if not nodes.budget[pool.name, reason]:
            if (pool.name, reason) not in spent:
                spent[pool.name, reason] = _spent_budget(pool, reason, cluster)
            return ("" if reason == "Underutilized" else f"{_DUE[reason]}, but ") + spent[pool.name, reason]
        if reason == "Underutilized" and candidate.name in unconsolidatable:
            return unconsolidatable[candidate.name]
        if candidate.name in simulation().nominated:
            return _AWAITED
        if reason == "Empty" and not candidate.pods and candidate.name in simulation().buffers_on:
            return _keeps_room(candidate, simulation())
        outcome = _alone(candidate, reason, nodes, simulation())
        return outcome.why if isinstance(outcome, Obstacle) else f"{_DUE[reason]}, and it waits for its turn"

    reasons = {name: kept.why for name, kept in nodes.kept.items()}
    for claim in cluster.node_claims:
        kept = nodes.kept.get(claim.name)
        if kept and kept.cause is KeepCause.LEAVING and (blocker := drain_blocker(claim, cluster, state)):
            reasons[claim.name] = f"it is due to leave, but {blocker}"
    return reasons | {each.name: of_candidate(each) for each in nodes.candidates}


def why_drifted_nodes_stay(
    drifted: Collection[str], cluster: Cluster, state: State, options: SchedulingOptions
) -> dict[str, str]:
    """Returns, by claim, what keeps each drifted node. It is empty for one that only waits for its turn.

    A budget that a rollout is using is no such thing, or each step of the rollout would change every node's reason.
    """
    nodes, reasons = eligible_candidates(cluster, state, options), dict.fromkeys(drifted, "")
    for name, kept in nodes.kept.items():
        if name in reasons and kept.cause not in (KeepCause.LEAVING, KeepCause.IN_DECISION):
            reasons[name] = kept.why
    simulation = cache(lambda: Simulation(cluster, options))
    deciding, simulations_left = any(map(decision_of, cluster.node_claims)), _MOST_SIMULATED
    for candidate in (each for each in nodes.eligible("Drifted") if each.name in reasons):
        if not nodes.budget[candidate.pool.name, "Drifted"]:
            in_use = deciding and replace(allowance(candidate.pool, cluster), busy=0).left("Drifted", cluster.now)
            reasons[candidate.name] = "" if in_use else _spent_budget(candidate.pool, "Drifted", cluster)
        elif simulations_left and not deciding:
            simulations_left -= 1
            outcome = _alone(candidate, "Drifted", nodes, simulation())
            reasons[candidate.name] = outcome.why if isinstance(outcome, Obstacle) else ""
    return reasons


def kept_by_cause(
    pool: NodePool, cluster: Cluster, state: State, options: SchedulingOptions
) -> Iterator[tuple[list[str], str]]:
    """Yields the pool's kept claims in groups of one cause, each with what keeps its first."""
    groups: dict[KeepCause, tuple[list[str], str]] = {}
    for name, kept in sorted(eligible_candidates(cluster, state, options).kept.items()):
        if (claim := cluster.node_claim(name)) and claim.pool_name == pool.name and not claim.leaving:
            groups.setdefault(kept.cause, ([], kept.why))[0].append(name)
    yield from groups.values()


def about_budgets(pool: NodePool, cluster: Cluster) -> Iterator[str]:
    allowed = allowance(pool, cluster)
    left = {reason: allowed.left(reason, cluster.now) for reason in REASONS}
    if opened := [f"{count} for {reason}" for reason, count in left.items() if count]:
        yield f"Its budgets allow this many more nodes to be disrupted now: {', '.join(opened)}"
    spent = dict.fromkeys(_spent_budget(pool, reason, cluster) for reason, count in left.items() if not count)
    yield from (text[0].upper() + text[1:] for text in spent if not allowed.problem)


def drain_blocker(claim: NodeClaim, cluster: Cluster, state: State) -> str | None:
    """Returns the pause or the pod that would block the node's drain however long it waits."""
    node, protections = cluster.node_of(claim), Protections(cluster)
    deleted = claim.deleting or (node is not None and node.deleting)
    if not deleted and (pauses := pauses_covering(claim, state.all_pauses(cluster), cluster.now)):
        return str(pauses[0])
    pods = cluster.pods_on(node.name) if node and claim.grace_period is None else ()
    return next(filter(None, map(protections.lasting_blocker, filter(is_drained, pods))), None)


def _keeps_room(candidate: Candidate, simulation: Simulation) -> str:
    return f"it keeps room for CapacityBuffer {some_of(simulation.buffers_on[candidate.name])}"


def _alone(candidate: Candidate, reason: Reason, nodes: Candidates, simulation: Simulation) -> Proposal | Obstacle:
    if reason == "Empty" and not candidate.pods and candidate.name not in simulation.buffers_on:
        return Proposal(reason, (candidate,))
    static = candidate.pool.static
    outcome = replace_static([candidate], nodes, simulation) if static else simulation.try_removing(reason, [candidate])
    if isinstance(outcome, Obstacle):
        return replace(outcome, why=f"it has drifted, but {outcome.why}") if reason == "Drifted" else outcome
    if reason == "Empty" and outcome.launches:
        return Obstacle(KeepCause.NO_PLACE, "its pods cost nothing to evict, but fit on no other node")
    threshold = SavingsThreshold(simulation.cluster, simulation.inputs.options)
    objection = threshold.objection(outcome) if reason == "Underutilized" else None
    return objection or outcome


def _with_others(candidate: Candidate, nodes: Candidates, cluster: Cluster, options: SchedulingOptions) -> str | None:
    proposal = propose(cluster, nodes, options).proposal
    if proposal is None or all(each.name != candidate.name for each in proposal.candidates):
        return None
    others, saving = counted(len(proposal.candidates) - 1, "other node"), dollars_per_hour(proposal.hourly_saving)
    return f"moving its pods with those of {others} would save {saving}, and it waits for its turn"


def _spent_budget(node_pool: NodePool, reason: Reason, cluster: Cluster) -> str:
    allowed, pool = allowance(node_pool, cluster), f"NodePool {node_pool.name}"
    if allowed.problem:
        return f"{pool} allows no disruption: {allowed.problem}"
    if opening := allowed.opens_at(reason, cluster.now):
        return f"the budget of {pool} allows no disruption for the reason {reason} until {format_time(opening)}"
    busy = f", with {counted(allowed.busy, 'node')} leaving or not ready" if allowed.busy else ""
    return f"the budget of {pool} allows no disruption for the reason {reason} now{busy}"
