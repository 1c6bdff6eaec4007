"""Disruption budgets: how many more nodes of a pool may be disrupted now, and when that next changes."""

from dataclasses import dataclass
from datetime import datetime

from domain.apis.budget import BudgetRule
from domain.apis.decision import Reason, is_candidate
from domain.apis.launch_check import is_launch_check
from domain.apis.launch_record import launch_record
from domain.apis.nodeclaim import INSTANCE_TERMINATING, NodeClaim
from domain.apis.nodepool import NodePool
from domain.apis.pool_controls import controls_of
from domain.apis.schedule import FURTHEST_END, MOST_WINDOWS_FOLLOWED
from domain.state.cluster import Cluster


@dataclass(frozen=True)
class Allowance:
    nodes: int
    busy: int
    rules: tuple[BudgetRule, ...] = ()
    # Set when a budget, or an annotation that bounds disruption, cannot be read. Then nothing is allowed.
    problem: str = ""

    def left(self, reason: Reason, now: datetime) -> int:
        if self.problem:
            return 0
        limits = [rule.limit(self.nodes) for rule in self.rules if reason in rule.reasons and rule.ends_after(now)]
        return max(0, min(limits) - self.busy) if limits else self.nodes

    def opens_at(self, reason: Reason, now: datetime) -> datetime | None:
        """Returns when a scheduled freeze ends, or None if there is none, it never ends, or another budget is 0 too."""
        freezes = [rule for rule in self.rules if reason in rule.reasons and rule.amount == 0]
        if self.problem or any(rule.schedule is None for rule in freezes):
            return None
        moment = now
        for _ in range(MOST_WINDOWS_FOLLOWED):
            if moment > now + FURTHEST_END:
                return None
            ends = [end for rule in freezes if (end := rule.ends_after(moment))]
            if not ends:
                return moment if moment > now else None
            moment = max(ends)
        return None

    def changes_at(self, now: datetime) -> datetime | None:
        """Returns when a scheduled budget next begins or ends."""
        schedules = filter(None, (rule.schedule for rule in self.rules))
        moments = (each.closes_at(now) if each.ends_after(now) else each.next_start(now) for each in schedules)
        return min(filter(None, moments), default=None)


def allowance(pool: NodePool, cluster: Cluster) -> Allowance:
    counted = [
        claim
        for claim in cluster.node_claims
        if claim.pool_name == pool.name and not claim.status.is_true(INSTANCE_TERMINATING)
        # One that was restored from a backup has no status, and if it is draining it never gets one.
        if claim.initialized or is_candidate(claim) or _is_recycled(claim)
        if not is_launch_check(claim)
    ]
    nodes, busy = len(counted), sum(_is_busy(claim, cluster) for claim in counted)
    controls = controls_of(pool)
    return Allowance(nodes, busy, controls.budgets, controls.problem)


def _is_recycled(claim: NodeClaim) -> bool:
    """Whether the claim awaits the machine that LKE gives it in place of its own. Until then a node is missing."""
    record = None if claim.initialized else launch_record(claim)
    return record is not None and record.replaced_at is not None


def _is_busy(claim: NodeClaim, cluster: Cluster) -> bool:
    node = cluster.node_of(claim)
    down = node is None or node.deleting or not node.ready or _is_recycled(claim)
    return claim.leaving or is_candidate(claim) or down
