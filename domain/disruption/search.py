"""The next disruption: empty nodes first, then drifted ones, then those whose pods would cost less elsewhere."""

from collections.abc import Callable

from domain.cluster import Cluster
from domain.disruption.candidates import Candidate, Outlook, outlook
from domain.disruption.consolidation import consolidate
from domain.disruption.decision import is_candidate
from domain.disruption.headroom import with_headroom
from domain.disruption.paid_hours import in_paid_time, most_urgent_first
from domain.disruption.proposal import MOST_CANDIDATES, Findings, Proposal
from domain.disruption.rollout import next_drift
from domain.disruption.trials import Trials, go_on
from domain.scheduling.options import SchedulingOptions
from domain.state import State
from domain.wire.nodeclaim import DISRUPTION_REASON, NodeClaim


def prospects(cluster: Cluster, state: State, options: SchedulingOptions) -> Outlook:
    """What a search may choose from. A decision that has been made is judged by `outlook` alone."""
    return in_paid_time(with_headroom(outlook(cluster, state), cluster), cluster, options)


def propose(
    cluster: Cluster,
    view: Outlook,
    options: SchedulingOptions,
    *,
    exhaustive: bool = False,
    before_each_trial: Callable[[], None] = go_on,
) -> Findings:
    """`exhaustive` tries every node alone, where a search otherwise leaves some to the next."""
    if not view.candidates or any(map(_is_being_validated, cluster.claims)):
        return Findings()
    trials = Trials(cluster, options, exhaustive=exhaustive, before_each=before_each_trial)
    if empty := _empty_nodes(view, trials):
        return Findings(Proposal("Empty", tuple(empty[:MOST_CANDIDATES])))
    if drift := next_drift(view, trials):
        return Findings(drift)
    return consolidate(view, trials)


def _empty_nodes(view: Outlook, trials: Trials) -> list[Candidate]:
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
