"""Reads one disruption budget of a NodePool."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from domain.apis.decision import REASONS, Reason
from domain.apis.duration import parse_duration
from domain.apis.nodepool import Budget
from domain.apis.schedule import Schedule, parse_cron


@dataclass(frozen=True)
class BudgetRule:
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


def parse_budget(budget: Budget, zone: tzinfo) -> BudgetRule:
    amount = re.fullmatch(r"([0-9]{1,9})(%?)", budget.nodes)
    if amount is None or (amount[2] and int(amount[1]) > 100):
        raise ValueError(f"nodes {budget.nodes!r} is neither a whole number nor a percentage")
    if (budget.schedule is None) != (budget.duration is None):
        raise ValueError("schedule and duration must be set together")
    if unknown := set(budget.reasons or ()).difference(REASONS):
        raise ValueError(f"the reason {min(unknown)!r} is not one of {', '.join(REASONS)}")
    schedule = None
    if budget.schedule is not None:
        schedule = Schedule(parse_cron(budget.schedule), parse_duration(budget.duration or "0"), zone)
    return BudgetRule(int(amount[1]), bool(amount[2]), budget.reasons or REASONS, schedule)
