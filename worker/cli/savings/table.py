"""Shows an estimate to people: today's bill, the bill with Tenon, what blocks the move, and the difference."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from domain.apis.formatting import counted, workloads_of
from domain.savings.estimate import Estimate, KeepCause
from domain.savings.footprint import VOLUME_GIB
from domain.savings.nodes import BilledNode
from domain.savings.notes import dollars
from worker.cli.display import heading, plain, table
from worker.cli.savings.report import Report, monthly_price_of

_MOST_LINES = 30
_HEADERS = ("Pool", "Instance type", "Nodes", "Per month")
_KEPT_FOR = {
    KeepCause.TENON: "stays for Tenon's own pods",
    KeepCause.BLOCKED: "kept by blockers",
    KeepCause.UNKNOWN_PRICE: "stays, with no known price",
    KeepCause.MANAGED: "stays as it is",
}


def show_savings(report: Report) -> Iterator[RenderableType]:
    estimate, footprint = report.estimate, report.estimate.footprint
    price = footprint.volume_monthly_price
    volume = [("Tenon's volume", f"{VOLUME_GIB} GiB", "", dollars(price))] if price else []
    yield heading(f"Today, in {estimate.cluster.catalog.region}: {dollars(estimate.before)} a month")
    yield table(_HEADERS, [*map(_row, report.pools), *(volume if footprint.installed else ())], _HEADERS[2:])
    yield heading(f"\nWith Tenon: {dollars(estimate.after)} a month")
    yield table((*_HEADERS, "Why"), [*_rows_after(report), *volume], _HEADERS[2:])
    yield heading(f"\n{_difference(estimate)}")
    yield from _section("What blocks a move", _blockers(estimate))
    refused = defaultdict(list)
    for refusal in estimate.outcome.results.unschedulable:
        refused[refusal.reason].append(refusal.pod)
    yield from _section("Pods left out", [f"{workloads_of(pods)}: {reason}" for reason, pods in refused.items()])
    yield from _section("Warnings", report.warnings)
    yield from _section("Notes", report.notes)


def _row(alike: Sequence[BilledNode]) -> tuple[str, ...]:
    first, price = alike[0], monthly_price_of(alike)
    fixed = f"LKE pool {first.lke_pool}" if first.lke_pool else "No LKE pool"
    pool = fixed if first.fixed else f"NodePool {first.node_pool}"
    return pool, first.instance_type, f"{len(alike):,}", "unknown" if price is None else dollars(price)


def _rows_after(report: Report) -> Iterator[tuple[str, ...]]:
    outcome = report.estimate.outcome
    if added := outcome.host.added:
        yield "A new fixed LKE pool", added.name, "1", dollars(added.monthly_price), "to add for Tenon's own pods"
    for cause, why in _KEPT_FOR.items():
        for pool in report.pools:
            if kept := [node for node in pool if outcome.kept.get(node.name) is cause]:
                yield *_row(kept), why
    launches = outcome.results.launches
    bought = Counter((each.pool.name, each.instance_type.name, each.instance_type.monthly_price) for each in launches)
    for (node_pool, instance_type, price), count in sorted(bought.items()):
        yield f"NodePool {node_pool}", instance_type, f"{count:,}", dollars(price * count), "bought by Tenon"


def _difference(estimate: Estimate) -> str:
    saved = estimate.before - estimate.after
    if saved > 0:
        return f"Saving: {dollars(saved)} a month ({saved / estimate.before:.0%})"
    return f"No saving: {dollars(-saved)} a month more" if saved else "No saving"


def _blockers(estimate: Estimate) -> list[str]:
    """Returns one line for each workload and cause."""
    groups = defaultdict(list)
    for each in estimate.outcome.blockers:
        groups[each.cause, each.pod.namespace, (each.pod.controller or each.pod).name].append(each)
    return [
        f"{first.reason} (on {first.node})" + (f", and {counted(len(rest), 'more pod')} like it" if rest else "")
        for first, *rest in groups.values()
    ]


def _section(title: str, lines: Sequence[str]) -> Iterator[Text]:
    if lines:
        yield heading(f"\n{title}")
        yield from (plain(f"- {line}") for line in lines[:_MOST_LINES])
    if len(lines) > _MOST_LINES:
        yield plain(f"and {len(lines) - _MOST_LINES:,} more; -o json lists them all", "dim")
