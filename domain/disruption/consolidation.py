"""The search for nodes whose pods would cost less elsewhere."""

from collections.abc import Iterator, Sequence

from domain.apis import names
from domain.apis.decision import decision_of, is_candidate
from domain.disruption.candidates import Candidate, Candidates, Obstacle
from domain.disruption.hourly_billing import is_due
from domain.disruption.proposal import MOST_CANDIDATES, Findings, Proposal
from domain.disruption.ranking import by_waste, compatible_pools
from domain.disruption.savings_threshold import Scales
from domain.disruption.simulation import Trials
from domain.state.cluster import Cluster

_SET_SIZES = (2, 3, 5, 8, 13, 21, 34, MOST_CANDIDATES)
_SINGLES_ALWAYS_TRIED = 4
# When nothing else is found, further nodes are tried alone until they and their pods come to about this many.
_SINGLES_WORK = 800
# How often a set is tried again without the nodes whose pods found no place.
_MOST_RETRIES = 4
# A larger move is taken if it saves at least this share of what the best one does for each evicted pod. Each move
# takes minutes, and many small ones would evict some pods again and again.
_NEARLY_AS_GOOD = 0.6


def consolidate(view: Candidates, trials: Trials) -> Findings:
    search = _Search(view, trials)
    groups = _groups(view, trials)
    singles = [[each for each in group if is_due(each, trials.cluster)] for group in groups]
    for group, due in zip(groups, singles, strict=True):
        search.try_alone(due[:_SINGLES_ALWAYS_TRIED])
        search.try_together(due)
        if 0 < len(due) < len(group):
            search.try_together([due[0], *(each for each in group if each is not due[0])])
    if not search.found:
        rest = [each for due in singles for each in due[_SINGLES_ALWAYS_TRIED:]]
        # A node can be full, and so rank low, while its pods would fit in the gaps on others.
        rest.sort(key=lambda each: -each.hourly_price)
        dearest, others = rest[:_SINGLES_ALWAYS_TRIED], rest[_SINGLES_ALWAYS_TRIED:]
        work = sum(1 + len(each.pods) for each in others)
        search.try_alone([*dearest, *trials.share_of(others, len(others) * _SINGLES_WORK // max(1, work))])
    return Findings(search.refined(_best(search.found)) if search.found else None, search.unconsolidatable)


def consolidating_pools(cluster: Cluster) -> dict[str, str]:
    """By NodePool, the consolidation that is still placing its pods. One whose drain is stuck holds up no other."""
    return {
        claim.pool_name: decision.id
        for claim in cluster.node_claims
        if (decision := decision_of(claim))
        and decision.reason == "Underutilized"
        and is_candidate(claim)
        and (not claim.leaving or names.MOVING in claim.annotations)
    }


def _groups(view: Candidates, trials: Trials) -> list[list[Candidate]]:
    """The candidates that could share nodes, the most wasteful first."""
    usable = [
        each
        for each in view.eligible("Underutilized")
        if view.budget[each.pool.name, "Underutilized"] and each.name not in trials.wanted
    ]
    if not any(is_due(each, trials.cluster) for each in usable):
        return []
    survey, busy = trials.simulator.survey, consolidating_pools(trials.cluster)
    ranked = by_waste(usable, survey)
    # A group makes one move at a time, so that the next is chosen from where the pods really landed.
    free = [pools for pools in compatible_pools(survey) if pools.isdisjoint(busy)]
    return [group for pools in free if (group := [each for each in ranked if each.pool.name in pools])]


def _best(found: Sequence[Proposal]) -> Proposal:
    best_rate = max(each.hourly_saving / each.cost for each in found)
    good = [each for each in found if each.hourly_saving / each.cost >= _NEARLY_AS_GOOD * best_rate]
    return max(good, key=lambda each: (each.hourly_saving, -each.cost))


class _Search:
    def __init__(self, view: Candidates, trials: Trials) -> None:
        self.found: list[Proposal] = []
        self.unconsolidatable: dict[str, str] = {}
        self._view = view
        self._trials = trials
        self._scales = Scales(trials.cluster)
        self._stuck: set[str] = set()

    def try_alone(self, candidates: Sequence[Candidate]) -> None:
        for candidate in candidates:
            if obstacle := self._try([candidate]):
                self.unconsolidatable[candidate.name] = obstacle.why

    def try_together(self, ranked: Sequence[Candidate]) -> None:
        for chosen in self._growing_sets(ranked):
            self._try(chosen)

    def refined(self, quick: Proposal) -> Proposal:
        """The same move with the packer's full effort, since a loose replacement would soon be replaced itself."""
        tight = self._trials.attempt(quick.reason, quick.candidates, thorough=True)
        if isinstance(tight, Obstacle) or self._scales.objection(tight):
            return quick
        return tight if tight.hourly_saving > quick.hourly_saving else quick

    def _growing_sets(self, ranked: Sequence[Candidate]) -> Iterator[list[Candidate]]:
        sizes, retries = list(_SET_SIZES), _MOST_RETRIES
        while sizes:
            movable = (each for each in ranked if each.node.name not in self._stuck)
            allowed, stuck = self._view.within_budget(movable, "Underutilized"), len(self._stuck)
            if len(allowed) < 2:
                return
            yield allowed[: sizes[0]]
            if len(self._stuck) > stuck and retries:
                retries -= 1
            elif sizes.pop(0) >= len(allowed):
                return

    def _try(self, candidates: Sequence[Candidate]) -> Obstacle | None:
        outcome = self._trials.attempt("Underutilized", candidates)
        if isinstance(outcome, Obstacle):
            # Under a limit, pods that cannot move alone may still move with others, whose share they take over.
            if len(candidates) > 1:
                self._stuck |= outcome.nodes
            return outcome
        if objection := self._scales.objection(outcome):
            return objection
        self.found.append(outcome)
        return None
