"""The next disruption: empty nodes first, then drifted ones."""

from collections.abc import Collection, Iterable

from domain.cluster import Cluster
from domain.disruption.candidates import Candidate, Outlook
from domain.disruption.decision import is_candidate
from domain.disruption.proposal import MOST_CANDIDATES, Proposal
from domain.scheduling.options import SchedulingOptions
from domain.scheduling.result import SchedulingResult
from domain.scheduling.simulation import Simulator
from domain.wire.nodeclaim import DISRUPTION_REASON, NodeClaim


def propose(cluster: Cluster, view: Outlook, options: SchedulingOptions) -> Proposal | None:
    if not view.candidates or any(map(_is_being_validated, cluster.claims)):
        return None
    simulator = Simulator(cluster, options)
    wanted = claims_wanted_by_pods(simulator)
    empty = view.within_budget((each for each in view.eligible("Empty") if each.name not in wanted), "Empty")
    if empty:
        return Proposal("Empty", tuple(empty[:MOST_CANDIDATES]))
    for candidate in view.eligible("Drifted"):
        if candidate.name not in wanted and view.within_budget([candidate], "Drifted"):
            result = simulator.simulate(without=[candidate.name], with_pending=False)
            if not stranded(result, [candidate], cluster):
                return Proposal("Drifted", (candidate,), result.launches)
    return None


def claims_wanted_by_pods(simulator: Simulator) -> set[str]:
    """Nodes that waiting pods, or the pods of leaving nodes, are about to land on."""
    return {each.claim for each in simulator.simulate(without=()).existing}


def stranded(
    result: SchedulingResult, candidates: Iterable[Candidate], cluster: Cluster, awaited: Collection[str] = ()
) -> str | None:
    """Why the candidates' pods could not all move. Of the nodes that are still starting, only the awaited count."""
    moving = {pod.key for candidate in candidates for pod in candidate.pods}
    for refusal in result.unschedulable:
        if refusal.pod.key in moving:
            return f"pod {refusal.pod.key} would have nowhere to go: {refusal.reason}"
    for placement in result.existing:
        claim = cluster.claim(placement.claim)
        if (
            claim
            and not claim.initialized
            and claim.name not in awaited
            and any(p.key in moving for p in placement.pods)
        ):
            return f"its pods would need {claim.name}, which is not ready yet"
    return None


def _is_being_validated(claim: NodeClaim) -> bool:
    # Its pods hold no room elsewhere yet, so a second decision could count on the same room.
    return is_candidate(claim) and not claim.leaving and not claim.status.is_true(DISRUPTION_REASON)
