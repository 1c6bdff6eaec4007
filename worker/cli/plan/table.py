"""Shows a plan to people. Nodes and pods are grouped, so that ten thousand pods fit on a screen or two."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from domain.apis.formatting import counted, workloads_of
from domain.apis.pod import Pod
from domain.scheduling.results import Launch
from worker.cli.display import heading, plain, table
from worker.cli.plan.report import Cost, Report, cost_of

_MOST_ROWS = 20
_NUMBERS = ("Nodes", "Per hour", "Per month")


def show_plan(report: Report) -> Iterator[RenderableType]:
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
    if report.left_out:
        yield heading(f"\n{counted(len(report.left_out), 'pod')} left out", "bold red")
        yield from _left_out(report.left_out)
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
    return table(("NodePool", "Plan", "Nodes", "Per hour", "Per month", "Pods"), rows, _NUMBERS)


def _left_out(left_out: Sequence[tuple[Pod, str]]) -> Iterator[Text]:
    by_reason = defaultdict(list)
    for pod, reason in left_out:
        by_reason[reason].append(pod)
    for reason, pods in sorted(by_reason.items(), key=lambda group: -len(group[1]))[:_MOST_ROWS]:
        yield plain(f"- {workloads_of(pods)}: {reason}")
    yield from _more(len(by_reason))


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
