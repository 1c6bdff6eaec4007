"""Shows a plan to people. Nodes and pods are grouped, so that ten thousand pods fit on a screen or two."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from domain.apis.formatting import counted, some_of, tally, workloads_of
from domain.scheduling.results import Launch
from worker.cli.display import heading, plain, table
from worker.cli.plan.comparison import Comparison
from worker.cli.plan.report import Cost, Report, cost_of

T = TypeVar("T")

_MOST_ROWS = 20
_NUMBERS = ("Nodes", "Per hour", "Per month")


def show_plan(report: Report, edit: Comparison | None = None) -> Iterator[RenderableType]:
    if report.launches:
        yield heading(f"Launch {counted(len(report.launches), 'node')} in {report.region}")
        yield _launches(report.launches)
    else:
        yield heading("Nothing to launch")
    if report.existing:
        placed = sum(map(len, report.existing.values()))
        yield heading(f"\nExisting nodes have room for {counted(placed, 'pod')}")
        rows = [(node, workloads_of(pods)) for node, pods in report.existing.items()]
        yield from _capped(("Node", "Pods"), rows)
    if report.removals:
        yield heading(f"\nRemove {counted(len(report.removals), 'node')}")
        yield from _capped(("Node", "Reason"), report.removals)
    if report.kept:
        yield heading(f"\nKeep {counted(len(report.kept), 'node')}")
        yield from _by_reason(report.kept.items(), some_of)
    if report.left_out:
        yield heading(f"\n{counted(len(report.left_out), 'pod')} left out", "bold red")
        yield from _by_reason(report.left_out, workloads_of)
    if report.skipped:
        yield heading(f"\nSkipped {counted(len(report.skipped), 'object')}")
        yield from _by_reason([(f"{each.kind} {each.name}", each.reason) for each in report.skipped], some_of)
    if edit:
        yield from _edit(edit)
    elif report.moved:
        yield heading(f"\n{counted(len(report.moved), 'running pod')} would move")
    yield heading(f"\nCost: {_cost_change(report.before, report.after)}")
    if report.notes:
        yield heading("\nNotes")
        yield from (plain(f"- {note}") for note in report.notes[:_MOST_ROWS])
        yield from _more(len(report.notes))


def _launches(launches: Sequence[Launch]) -> Table:
    groups = defaultdict(list)
    for launch in launches:
        groups[launch.pool.name, launch.instance_type.name].append(launch)
    rows = []
    for names, group in sorted(groups.items()):
        pods = [pod for launch in group for pod in launch.pods]
        cost = sum(map(cost_of, group), Cost())
        rows.append((*names, f"{len(group):,}", _hourly(cost), _monthly(cost), workloads_of(pods) if pods else "none"))
    return table(("NodePool", "Instance type", "Nodes", "Per hour", "Per month", "Pods"), rows, _NUMBERS)


def _by_reason(reasons: Iterable[tuple[T, str]], named: Callable[[Sequence[T]], str]) -> Iterator[Text]:
    by_reason = defaultdict(list)
    for subject, reason in reasons:
        by_reason[reason].append(subject)
    for reason, group in sorted(by_reason.items(), key=lambda each: -len(each[1]))[:_MOST_ROWS]:
        yield plain(f"- {named(group)}: {reason}")
    yield from _more(len(by_reason))


def _edit(edit: Comparison) -> Iterator[RenderableType]:
    yield heading(f"\nThe edit of {some_of(edit.objects)}")
    parts = {"Caused by the edit": edit.caused, "Would happen anyway": edit.anyway}
    if edit.prevented:
        parts["Prevented by the edit"] = edit.prevented
    for title, part in parts.items():
        launched, removed = [name for _, name in part.launches.elements()], [node for node, _ in part.removals]
        changes = [
            launched and f"launch {counted(len(launched), 'node')} ({tally(launched)})",
            removed and f"remove {counted(len(removed), 'node')} ({some_of(removed)})",
            part.moved and f"move {counted(len(part.moved), 'running pod')}",
            part.left_out and f"leave out {counted(len(part.left_out), 'pod')}",
        ]
        yield plain(f"- {title}: {', '.join(str(each) for each in changes if each) or 'nothing'}")
    extra = edit.cost - edit.cost_without
    size = Cost(abs(extra.hourly), abs(extra.monthly))
    change = f"{'saves' if extra.hourly < 0 else 'adds'} {_hourly(size)} per hour, {_monthly(size)} per month"
    without = f"without it, the cost would be {_hourly(edit.cost_without)} per hour"
    yield plain(f"- The edit {change}; {without}" if extra.hourly else "- The edit does not change the cost")


def _cost_change(before: Cost, after: Cost) -> str:
    now = f"{_hourly(after)} per hour, {_monthly(after)} per month"
    if before == after:
        return f"{now} (no change)" if after.hourly else now
    return f"{now} (was {_hourly(before)} and {_monthly(before)})" if before.hourly else now


def _hourly(cost: Cost) -> str:
    return f"${cost.hourly:,.4f}".removesuffix("0")


def _monthly(cost: Cost) -> str:
    return f"${cost.monthly:,.2f}"


def _capped(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[RenderableType]:
    yield table(headers, rows[:_MOST_ROWS])
    yield from _more(len(rows))


def _more(count: int) -> Iterator[Text]:
    if count > _MOST_ROWS:
        yield Text(f"and {count - _MOST_ROWS:,} more; -o json lists them all", style="dim")
