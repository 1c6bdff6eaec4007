"""Whether a consolidation that is possible is also worth its evictions."""

from collections import defaultdict
from functools import cached_property

from domain.apis.formatting import dollars_per_hour, tally
from domain.disruption.candidates import node_cost
from domain.disruption.hourly_billing import billing_objection
from domain.disruption.proposal import MOST_REPLACEMENTS, Proposal
from domain.state.cluster import Cluster

# Of the price of the nodes that go. Without it, a whole cluster would be moved to save its smallest node.
LEAST_SAVING = 0.04
# Karpenter's threshold for the Balanced policy.
LEAST_SCORE = 0.5


class Scales:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def objection(self, proposal: Proposal) -> str | None:
        saving = proposal.hourly_saving
        if saving <= 0:
            needed = tally(each.instance_type.name for each in proposal.launches) or "other nodes"
            price = dollars_per_hour(proposal.hourly_price - saving)
            return f"there is no cheaper place for its pods: they would need {needed}, at {price}"
        if saving < LEAST_SAVING * proposal.hourly_price:
            return f"moving its pods would save {dollars_per_hour(saving)}, under {LEAST_SAVING:.0%} of its price"
        if len(proposal.launches) > MOST_REPLACEMENTS:
            return f"its pods would need more than {MOST_REPLACEMENTS} new nodes at once"
        for pool_name, score in self.scores(proposal).items():
            if score < LEAST_SCORE:
                return (
                    f"moving its pods would save {dollars_per_hour(saving)}, which scores {score:.2f}, "
                    f"and the Balanced policy of NodePool {pool_name} asks for {LEAST_SCORE}"
                )
        return billing_objection(proposal, self._cluster)

    def scores(self, proposal: Proposal) -> dict[str, float]:
        """For each Balanced pool: the share of its price that is saved, over the share of its pods that is moved."""
        scores = {}
        balanced = {
            each.pool.name
            for each in proposal.candidates
            if each.pool.spec.disruption.consolidation_policy == "Balanced"
        }
        for name in sorted(balanced):
            own = [each for each in proposal.candidates if each.pool.name == name]
            prices, costs = self._totals
            if not prices[name] or not proposal.hourly_price:
                scores[name] = 0.0
                continue
            saved = proposal.hourly_saving * sum(each.hourly_price for each in own) / proposal.hourly_price
            # Rounded, so that a score of exactly a half passes.
            scores[name] = round(saved / prices[name] / (sum(each.cost for each in own) / costs[name]), 6)
        return scores

    @cached_property
    def _totals(self) -> tuple[dict[str, float], dict[str, float]]:
        cluster = self._cluster
        prices: dict[str, float] = defaultdict(float)
        costs: dict[str, float] = defaultdict(float)
        for claim in cluster.node_claims:
            if not claim.leaving and (node := cluster.node_of(claim)):
                prices[claim.pool_name] += cluster.catalog.assumed_price(claim.instance_type, claim.pool_name)
                costs[claim.pool_name] += node_cost(pod for pod in cluster.pods_on(node.name) if pod.reschedulable)
        return prices, costs
