"""The next disruption: empty nodes first, then drifted ones, then those whose pods would cost less elsewhere."""

from collections.abc import Callable
from dataclasses import replace

from domain.apis.decision import is_candidate
from domain.apis.nodeclaim import DISRUPTION_REASON, NodeClaim
from domain.disruption.candidates import Candidate, Candidates, find_candidates
from domain.disruption.consolidation import consolidate
from domain.disruption.drift_replacement import next_drift
from domain.disruption.hourly_billing import in_paid_time, most_urgent_first
from domain.disruption.proposal import MOST_CANDIDATES, Findings, Proposal
from domain.disruption.simulation import Trials, go_on
from domain.scheduling.capacity_buffers import sized_buffers
from domain.state.cluster import Cluster
from domain.state.learned import State
from domain.state.options import SchedulingOptions


def eligible_candidates(cluster: Cluster, state: State, options: SchedulingOptions) -> Candidates:
    """What a search may choose from. A decision that has been made is judged by `outlook` alone."""
    return in_paid_time(with_capacity_buffers(find_candidates(cluster, state), cluster), cluster, options)


def propose(
    cluster: Cluster,
    view: Candidates,
    options: SchedulingOptions,
    *,
    exhaustive: bool = False,
    before_each_trial: Callable[[], None] = go_on,
) -> Findings:
    """`exhaustive` tries every node alone, where a search otherwise leaves some to the next."""
    if not view.candidates or any(map(_is_being_validated, cluster.node_claims)):
        return Findings()
    trials = Trials(cluster, options, exhaustive=exhaustive, before_each=before_each_trial)
    if empty := _empty_nodes(view, trials):
        return Findings(Proposal("Empty", tuple(empty[:MOST_CANDIDATES])))
    if drift := next_drift(view, trials):
        return Findings(drift)
    return consolidate(view, trials)


def _empty_nodes(view: Candidates, trials: Trials) -> list[Candidate]:
    unwanted = [each for each in view.eligible("Empty") if each.name not in trials.wanted]
    unwanted = most_urgent_first(unwanted, trials.cluster)
    if bare := view.within_budget((c for c in unwanted if not c.pods and c.name not in trials.buffers_on), "Empty"):
        return bare
    # Headroom, and pods that cost nothing to evict, leave a node "empty", but it is bought again if they need it.
    for candidate in trials.share_of(
        [each for each in unwanted if view.within_budget([each], "Empty")], MOST_CANDIDATES
    ):
        outcome = trials.attempt("Empty", [candidate])
        if isinstance(outcome, Proposal) and not outcome.launches:
            return [candidate]
    return []


def _is_being_validated(claim: NodeClaim) -> bool:
    # Its pods hold no room elsewhere yet, so a second decision could count on the same room.
    return is_candidate(claim) and not claim.leaving and not claim.status.is_true(DISRUPTION_REASON)


def with_capacity_buffers(view: Candidates, cluster: Cluster) -> Candidates:
    """Only a trial can tell which empty nodes the buffers need, so each may also be tried as an underused one."""
    if not any(each.pods for each in sized_buffers(cluster)):
        return view
    return replace(view, candidates=tuple(map(_also_underused, view.candidates)))


def _also_underused(candidate: Candidate) -> Candidate:
    if candidate.reasons != ("Empty",) or candidate.pool.spec.disruption.consolidation_policy == "WhenEmpty":
        return candidate
    return replace(candidate, reasons=("Empty", "Underutilized"))
