"""`tenon/max-disruptions`: how many more of a pool's nodes that run pods may start a voluntary disruption.

A node takes a place in the rate when `scheduling` records a decision on it, so a decision that is undone gives the
place back. Its window begins only with its drain, so the drains are spaced however long their replacements take.
"""

from dataclasses import dataclass
from datetime import datetime

from domain.apis.decision import is_candidate
from domain.apis.formatting import counted
from domain.apis.names import MAX_DISRUPTIONS
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodepool import NodePool
from domain.apis.pool_controls import Rate, controls_of
from domain.state.cluster import Cluster
from domain.state.learned import State


@dataclass(frozen=True)
class RateUse:
    pool: NodePool
    rate: Rate
    # The nodes that a decision has chosen, and whose drain has not begun.
    chosen: int
    # When each drain in the window leaves it, the soonest first.
    expiries: tuple[datetime, ...]

    @property
    def used(self) -> int:
        return self.chosen + len(self.expiries)

    @property
    def left(self) -> int:
        return max(0, self.rate.nodes - self.used)

    @property
    def next_at(self) -> datetime | None:
        """When time alone allows one more than now."""
        return next(iter(self.expiries[max(0, self.used - self.rate.nodes) :]), None)

    def __str__(self) -> str:
        has = f"NodePool {self.pool.name} has {MAX_DISRUPTIONS}: {self.rate}"
        if not self.rate.nodes:
            return f"{has}, so no node that runs pods is disrupted"
        allows = f"{has}, which allows {counted(self.left, 'more node') if self.left else 'no more nodes'}"
        if self.next_at:
            when = controls_of(self.pool).show(self.next_at)
            return f"{allows} now, and another at {when}" if self.left else f"{allows} until {when}"
        return f"{allows} now" + (f", with {counted(self.chosen, 'node')} about to drain" if self.chosen else "")


def rate_use(pool: NodePool, cluster: Cluster) -> RateUse | None:
    if (rate := controls_of(pool).rate) is None:
        return None
    claims = (claim for claim in cluster.node_claims if claim.pool_name == pool.name and not claim.leaving)
    chosen = {claim.name for claim in claims if is_candidate(claim) and _runs_pods(claim, cluster)}
    starts = cluster.disruption_starts.get(pool.name, {})
    expiries = (start + rate.window for name, start in starts.items() if name not in chosen)
    return RateUse(pool, rate, len(chosen), tuple(sorted(each for each in expiries if each > cluster.now)))


def counts_towards_rate(claim: NodeClaim, cluster: Cluster) -> bool:
    pool = cluster.node_pool(claim.pool_name)
    return pool is not None and controls_of(pool).rate is not None and _runs_pods(claim, cluster)


def with_drain_started(state: State, claim: NodeClaim, cluster: Cluster) -> State:
    """Records the start of the claim's drain, and forgets those of its pool that have left the window."""
    pool = cluster.node_pool(claim.pool_name)
    if pool is None or (rate := controls_of(pool).rate) is None:
        return state
    now = cluster.now
    recent = {name: at for name, at in state.disruptions.get(pool.name, {}).items() if at + rate.window > now}
    return state.model_copy(update={"disruptions": {**state.disruptions, pool.name: {**recent, claim.name: now}}})


def _runs_pods(claim: NodeClaim, cluster: Cluster) -> bool:
    return any(pod.reschedulable for pod in cluster.pods_on(claim.status.node_name))
