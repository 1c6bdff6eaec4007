"""Why one node is still there."""

from dataclasses import replace

from domain.apis.decision import Reason
from domain.apis.formatting import counted, dollars_per_hour, some_of
from domain.apis.meta import format_time
from domain.disruption.budgets import allowance
from domain.disruption.candidates import Candidate, Candidates, KeepCause, Obstacle, Proposal
from domain.disruption.consolidation import consolidating_pools
from domain.disruption.savings_threshold import SavingsThreshold
from domain.disruption.search import eligible_candidates, propose, replace_static
from domain.disruption.simulation import Simulation
from domain.state.cluster import Cluster
from domain.state.learned import State
from domain.state.options import SchedulingOptions

_DUE: dict[Reason, str] = {"Empty": "it is empty", "Drifted": "it has drifted", "Underutilized": "it could go"}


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
        return "pods that are waiting, or leaving other nodes, are about to land on it"
    reason = next((each for each in candidate.reasons if nodes.budget[candidate.pool.name, each]), candidate.reasons[0])
    outcome = _alone(candidate, reason, nodes, simulation)
    if isinstance(outcome, Obstacle):
        if not candidate.pods and reason == "Empty":
            return f"it keeps room for CapacityBuffer {some_of(simulation.buffers_on[claim_name])}"
        return _with_others(candidate, nodes, cluster, options) or outcome.why
    due = _DUE[reason]
    if reason == "Underutilized":
        due = f"moving its pods would save {dollars_per_hour(outcome.hourly_saving)}"
    if not nodes.budget[candidate.pool.name, reason]:
        return f"{due}, but {_spent_budget(candidate, reason, cluster)}"
    if reason == "Underutilized" and (other := consolidating_pools(cluster).get(candidate.pool.name)):
        return f"{due}, and it waits for disruption/{other} to finish"
    return f"{due}, and it waits for its turn"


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


def _spent_budget(candidate: Candidate, reason: Reason, cluster: Cluster) -> str:
    allowed, pool = allowance(candidate.pool, cluster), f"NodePool {candidate.pool.name}"
    if allowed.problem:
        return f"{pool} allows no disruption: {allowed.problem}"
    if opening := allowed.opens_at(reason, cluster.now):
        return f"the budget of {pool} allows no disruption for the reason {reason} until {format_time(opening)}"
    busy = f", with {counted(allowed.busy, 'node')} leaving or not ready" if allowed.busy else ""
    return f"the budget of {pool} allows no disruption for the reason {reason} now{busy}"
