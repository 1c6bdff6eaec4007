"""Disruption budgets: how many more nodes of a pool may be disrupted now, and when that next changes."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from domain.apis.decision import REASONS, Reason, is_candidate
from domain.apis.duration import parse_duration
from domain.apis.launch_record import launch_record
from domain.apis.nodeclaim import INSTANCE_TERMINATING, NodeClaim
from domain.apis.nodepool import Budget, NodePool
from domain.apis.pool_controls import controls_of
from domain.apis.schedule import FURTHEST_END, MOST_WINDOWS_FOLLOWED, Schedule, parse_cron
from domain.state.cluster import Cluster


@dataclass(frozen=True)
class _Rule:
    amount: int
    is_percent: bool
    reasons: tuple[str, ...]
    schedule: Schedule | None

    def limit(self, nodes: int) -> int:
        # Rounded up, or a 10% budget would freeze every pool of fewer than ten nodes.
        return -(-nodes * self.amount // 100) if self.is_percent else self.amount

    def blocks_all(self, reason: Reason, now: datetime) -> bool:
        return self.amount == 0 and reason in self.reasons and self.ends_after(now) is not None

    def ends_after(self, now: datetime) -> datetime | None:
        """Returns the end of the window that contains `now`, or None outside every window."""
        return self.schedule.ends_after(now) if self.schedule else datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Allowance:
    nodes: int
    busy: int
    rules: tuple[_Rule, ...] = ()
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
    ]
    nodes, busy = len(counted), sum(_is_busy(claim, cluster) for claim in counted)
    controls, rules = controls_of(pool), []
    if controls.problem:
        return Allowance(nodes, busy, problem=controls.problem)
    for index, budget in enumerate(pool.spec.disruption.budgets):
        try:
            rules.append(_parse(budget, controls.zone))
        except ValueError as error:
            return Allowance(nodes, busy, problem=f"spec.disruption.budgets[{index}] cannot be read: {error}")
    return Allowance(nodes, busy, tuple(rules))


def _is_recycled(claim: NodeClaim) -> bool:
    """Whether the claim awaits the machine that LKE gives it in place of its own. Until then a node is missing."""
    record = None if claim.initialized else launch_record(claim)
    return record is not None and record.replaced_at is not None


def _is_busy(claim: NodeClaim, cluster: Cluster) -> bool:
    node = cluster.node_of(claim)
    down = node is None or node.deleting or not node.ready or _is_recycled(claim)
    return claim.leaving or is_candidate(claim) or down


def _parse(budget: Budget, zone: tzinfo) -> _Rule:
    amount = re.fullmatch(r"([0-9]{1,9})(%?)", budget.nodes)
    if amount is None or (amount[2] and int(amount[1]) > 100):
        raise ValueError(f"nodes {budget.nodes!r} is neither a whole number nor a percentage")
    if (budget.schedule is None) != (budget.duration is None):
        raise ValueError("schedule and duration go together")
    if unknown := set(budget.reasons or ()).difference(REASONS):
        raise ValueError(f"the reason {min(unknown)!r} is not one of {', '.join(REASONS)}")
    schedule = None
    if budget.schedule is not None:
        schedule = Schedule(parse_cron(budget.schedule), parse_duration(budget.duration or "0"), zone)
    return _Rule(int(amount[1]), bool(amount[2]), budget.reasons or REASONS, schedule)
