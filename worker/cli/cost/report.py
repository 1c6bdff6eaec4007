"""`tenon cost`: the dollars billed over a period, and who uses the nodes now."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from rich.console import RenderableType

from domain.apis.formatting import counted, dollars_per_hour, some_of
from domain.apis.meta import Json, format_time
from domain.apis.records import Bill
from domain.cost.namespaces import hourly_shares
from domain.cost.report import consolidation_savings, in_period, spending, spending_by
from worker.cli.cost import Grouping
from worker.cli.display import heading, plain, table
from worker.cli.records import Recorded, open_temporal, period_start, read_records, shortfall
from worker.cli.session import open_session

# Neither can be the name of a namespace or a NodePool.
_IDLE, _NO_POOL = "(idle)", "(none)"
_HEADERS = {Grouping.NODE_POOL: "NodePool", Grouping.INSTANCE_TYPE: "Instance type"}


async def gather_cost(period: str, by: Grouping) -> Json:
    since = period_start(period, datetime.now(UTC))
    notes: list[str] = []
    async with open_temporal(notes) as client:
        recorded = await read_records(client, since)
        notes += await shortfall(client, since, now := datetime.now(UTC))
    bills = in_period(recorded.bills, since)
    total, savings = spending(bills, since, now), consolidation_savings(recorded.events, recorded.bills, since, now)
    return {
        "since": format_time(since),
        "until": format_time(now),
        "by": by.value,
        "billed": total.billed,
        "machines": total.machines,
        "neverServed": total.never_served,
        "consolidation": {"decisions": savings.decisions, "saved": savings.saved},
        "rows": await _by_namespace(notes) if by is Grouping.NAMESPACE else _billed_rows(bills, by, since, now),
        "notes": [*notes, *_caveats(recorded, bills)],
    }


def _billed_rows(bills: Sequence[Bill], by: Grouping, since: datetime, now: datetime) -> list[Json]:
    def name_of(bill: Bill) -> str:
        return (bill.node_pool or _NO_POOL) if by is Grouping.NODE_POOL else bill.instance_type

    return [
        {"name": name, "machines": each.machines, "billed": each.billed, "neverServed": each.never_served}
        for name, each in spending_by(name_of, bills, since, now).items()
    ]


async def _by_namespace(notes: list[str]) -> list[Json]:
    async with open_session(temporal="unused") as session:
        shares = hourly_shares((await session.look()).cluster)
    notes += session.notes
    rates = sorted(shares.by_namespace.items(), key=lambda row: (-row[1], row[0]))
    rates.append((_IDLE, sum(shares.idle_by_node_pool.values())))
    total = sum(rate for _, rate in rates)
    return [
        {"name": name, "hourlyPrice": round(rate, 6), "share": round(rate / total, 4) if total else 0}
        for name, rate in rates
    ]


def _caveats(recorded: Recorded, bills: Sequence[Bill]) -> Iterator[str]:
    if unpriced := sorted({bill.instance_type for bill in bills if bill.hourly_price is None}):
        yield f"The sums leave out machines of type {some_of(unpriced)}, for which Linode listed no price."
    if recorded.old_runs:
        yield "Release 0.1.0 recorded part of this period, without surplus machines or monthly caps."
    yield from recorded.notes()


def show_cost(cost: Json) -> Iterator[RenderableType]:
    yield heading(f"{_dollars(cost['billed'])} for {counted(cost['machines'], 'machine')} since {cost['since']}")
    yield plain(f"{_dollars(cost['neverServed'])} of that went to machines that never became ready nodes.")
    decisions, saved = cost["consolidation"]["decisions"], cost["consolidation"]["saved"]
    yield plain(f"Consolidation saved about {_dollars(saved)}, by {counted(decisions, 'decision')}.")
    if cost["by"] == Grouping.NAMESPACE:
        headers: Sequence[str] = ("Namespace", "Price now", "Share")
        rows = [(each["name"], dollars_per_hour(each["hourlyPrice"]), f"{each['share']:.0%}") for each in cost["rows"]]
        yield from ("", table(headers, rows, headers[1:]))
    elif cost["rows"]:
        headers = (_HEADERS[cost["by"]], "Machines", "Billed", "Never served")
        billed = [
            (each["name"], str(each["machines"]), _dollars(each["billed"]), _dollars(each["neverServed"]))
            for each in cost["rows"]
        ]
        yield from ("", table(headers, billed, headers[1:]))
    yield from (plain(note, "yellow") for note in cost["notes"])


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}"
