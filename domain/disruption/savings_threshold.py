"""Judges whether a consolidation is worth the machines that it buys and the pods that it evicts."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

from domain.apis.duration import format_duration
from domain.apis.formatting import dollars_per_hour, tally
from domain.disruption.candidates import MOST_REPLACEMENTS, Candidate, KeepCause, Obstacle, Proposal, node_cost
from domain.disruption.hourly_billing import HOUR, OVERLAP, billing_objection
from domain.state.cluster import Cluster
from domain.state.options import SchedulingOptions

# Of the price of the nodes that go. Without it, a whole cluster would be moved to save its smallest node.
LEAST_SAVING = 0.04
# Karpenter's threshold for the Balanced policy.
LEAST_SCORE = 0.5


class SavingsThreshold:
    def __init__(self, cluster: Cluster, options: SchedulingOptions) -> None:
        self._cluster = cluster
        self._payback = options.consolidation_payback

    def objection(self, proposal: Proposal) -> Obstacle | None:
        """Returns why the move is not worth its evictions, or None if it is.

        It must lower a steady month's bill, by which nodes are chosen. It must lower the hourly price too, since a new
        machine starts its way to the monthly cap afresh.
        """
        saving = proposal.hourly_saving
        if saving <= 0:
            needed = tally(each.instance_type.name for each in proposal.launches) or "other nodes"
            price = dollars_per_hour(proposal.hourly_price - saving)
            why = f"there is no cheaper place for its pods: they would need {needed}, at {price}"
            return Obstacle(KeepCause.NO_SAVING, why)
        saves = f"moving its pods would save {dollars_per_hour(saving)}"
        if saving < LEAST_SAVING * proposal.hourly_price:
            return Obstacle(KeepCause.SMALL_SAVING, f"{saves}, under {LEAST_SAVING:.0%} of its price")
        if steady_saving(proposal, self._cluster) < LEAST_SAVING * steady_price(proposal.candidates, self._cluster):
            why = f"{saves}, but under {LEAST_SAVING:.0%} of a whole month's bill, given Linode's monthly caps"
            return Obstacle(KeepCause.SMALL_SAVING, why)
        if (cost := cost_of_moving(proposal)) > saving * (self._payback / HOUR):
            repay = f"which would not repay the ${cost:.3f} that the move costs within {format_duration(self._payback)}"
            return Obstacle(KeepCause.SLOW_PAYBACK, f"{saves}, {repay}")
        if len(proposal.launches) > MOST_REPLACEMENTS:
            why = f"its pods would need more than {MOST_REPLACEMENTS} new nodes at once"
            return Obstacle(KeepCause.TOO_MANY_NODES, why)
        for name, pool in sorted({each.pool.name: each.pool for each in proposal.candidates}.items()):
            balanced = pool.spec.disruption.consolidation_policy == "Balanced"
            if balanced and (score := self._score(proposal, name)) < LEAST_SCORE:
                policy = f"the Balanced policy of NodePool {name} asks for {LEAST_SCORE}"
                return Obstacle(KeepCause.SMALL_SAVING, f"{saves}, which scores {score:.2f}, and {policy}")
        too_early = billing_objection(proposal, self._cluster)
        return Obstacle(KeepCause.HOUR_PAID, too_early) if too_early else None

    def _score(self, proposal: Proposal, pool_name: str) -> float:
        """Returns the share of the pool's price that is saved, divided by the share of its pods that is moved."""
        own = [each for each in proposal.candidates if each.pool.name == pool_name]
        prices, costs = self._totals
        if not prices[pool_name] or not proposal.hourly_price:
            return 0.0
        saved = proposal.hourly_saving * sum(each.hourly_price for each in own) / proposal.hourly_price
        # Rounded, so that a score of exactly a half passes.
        return round(saved / prices[pool_name] / (sum(each.cost for each in own) / costs[pool_name]), 6)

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


def steady_price(candidates: Iterable[Candidate], cluster: Cluster) -> float:
    return sum(cluster.catalog.steady_price(each.claim.instance_type, each.pool.name) for each in candidates)


def steady_saving(proposal: Proposal, cluster: Cluster) -> float:
    bought = sum(each.instance_type.steady_price for each in proposal.launches)
    return round(steady_price(proposal.candidates, cluster) - bought, 6)


def bought_again(proposal: Proposal) -> list[Candidate]:
    """Returns a candidate for each launch of the same instance type and price, taking the last candidates first."""
    wanted = Counter((each.instance_type.name, each.instance_type.hourly_price) for each in proposal.launches)
    found = []
    for candidate in reversed(proposal.candidates):
        if wanted[kind := (candidate.claim.instance_type, candidate.hourly_price)]:
            wanted[kind] -= 1
            found.append(candidate)
    return found


def cost_of_moving(proposal: Proposal) -> float:
    """Returns the dollars for the new machines' first hour, and for the old ones while both are running."""
    bought = proposal.hourly_price - proposal.hourly_saving
    return bought + proposal.hourly_price * (OVERLAP / HOUR) if proposal.launches else 0
