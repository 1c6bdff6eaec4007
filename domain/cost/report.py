"""Adds up a period's bills, and estimates what consolidation saved in it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from domain.apis.records import Bill, Event
from domain.cost.billing import billed_between


@dataclass(frozen=True)
class Spending:
    machines: int
    billed: float
    # The part that went to machines which were never ready for pods.
    never_served: float


@dataclass(frozen=True)
class Savings:
    decisions: int
    saved: float


def in_period(bills: Iterable[Bill], since: datetime) -> list[Bill]:
    return [bill for bill in bills if bill.end is None or max(bill.start, bill.end) >= since]


def spending(bills: Sequence[Bill], since: datetime, now: datetime) -> Spending:
    charges = [(bill, billed_between(bill, since, now)) for bill in bills]
    wasted = (dollars for bill, dollars in charges if bill.end and not bill.served)
    return Spending(len(bills), round(sum(dollars for _, dollars in charges), 6), round(sum(wasted), 6))


def spending_by(
    key: Callable[[Bill], str], bills: Iterable[Bill], since: datetime, now: datetime
) -> dict[str, Spending]:
    """Returns the spending of each group, the dearest first."""
    groups = defaultdict(list)
    for bill in bills:
        groups[key(bill)].append(bill)
    rows = ((name, spending(group, since, now)) for name, group in groups.items())
    return dict(sorted(rows, key=lambda row: (-row[1].billed, row[0])))


def consolidation_savings(events: Iterable[Event], bills: Iterable[Bill], since: datetime, now: datetime) -> Savings:
    """Counts each decision's hourly saving until its NodePool next bought a node for pending pods.

    From then on the room that it gave back might have been used.
    """
    purchases = defaultdict(list)
    for bill in sorted(bills, key=lambda each: each.start):
        if not bill.replacement:
            purchases[bill.node_pool].append(bill.start)
    # By decision, since one whose workflow was started again ends twice.
    done = {event.object: event for event in events if event.hourly_saving is not None and event.time >= since}
    saved = 0.0
    for event in done.values():
        later = (time for name in event.node_pools for time in _first_after(purchases[name], event.time))
        saved += (event.hourly_saving or 0) * max(0, (min(later, default=now) - event.time) / timedelta(hours=1))
    return Savings(len(done), round(saved, 6))


def _first_after(times: Sequence[datetime], moment: datetime) -> Sequence[datetime]:
    place = bisect_right(times, moment)
    return times[place : place + 1]
