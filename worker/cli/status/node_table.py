"""The table of nodes, by pool. A narrow terminal gets shorter bars and fewer columns, and never a cut name."""

from collections.abc import Iterator, Sequence
from itertools import groupby, product

from rich.text import Text

from domain.apis.duration import parse_duration
from domain.apis.formatting import counted, dollars_per_hour
from domain.apis.meta import Json
from domain.nodeclaim.phases import SERVING
from worker.cli.display import plain
from worker.cli.status.layout import Page, aligned, column_widths, short_age

_COLUMNS = ("NODE", "NODECLAIM", "INSTANCE TYPE", "PRICE", "CPU", "MEMORY", "PODS", "AGE", "VERSION")
# From the widest to the narrowest: the cells of a bar, the gap between columns, and the columns left out.
_LAYOUTS = (
    (10, 2, ()),
    (10, 2, ("NODECLAIM",)),
    (8, 2, ("NODECLAIM", "AGE")),
    (6, 2, ("NODECLAIM", "AGE")),
    (8, 2, ("NODECLAIM", "AGE", "PRICE")),
    (5, 2, ("NODECLAIM", "AGE", "PRICE")),
    (5, 1, ("NODECLAIM", "AGE", "PRICE", "PODS")),
    (4, 1, ("NODECLAIM", "AGE", "PRICE", "PODS")),
    (5, 1, ("NODECLAIM", "AGE", "PRICE", "PODS", "INSTANCE TYPE")),
)
_READY = "Ready"


def node_table(nodes: Sequence[Json], page: Page, most_lines: int | None = None) -> list[Text]:
    """Returns the table. If it is too long, the nodes that are simply ready are the first to be left out."""
    shown = sorted(nodes, key=lambda each: _state(each) == _READY)[:most_lines]
    while True:
        lines = list(_lines(shown, nodes, page))
        if len(shown) < len(nodes):
            lines += page.sentence(f"{len(nodes) - len(shown)} more do not fit; tenon status lists all.", "dim")
        if most_lines is None or len(lines) <= most_lines or not shown:
            return lines
        shown.pop()


def share(node: Json, resource: str) -> float | None:
    allocatable = node["allocatable"][resource]
    return node["requested"][resource] / allocatable if allocatable else None


def _lines(shown: Sequence[Json], every: Sequence[Json], page: Page) -> Iterator[Text]:
    ordered = sorted(shown, key=lambda each: (_group(each), each["node"]))
    longest = max((len(_state(node)) for node in ordered), default=0)
    # First the layouts that leave room for every status. In the others, a long one gets a line of its own.
    for status_width, (cells, gap, left_out) in (*product([longest], _LAYOUTS[:-1]), *product([0], _LAYOUTS)):
        columns = [each for each in _COLUMNS if each not in left_out]
        header = [Text(each, "bold") for each in columns]
        rows = [[row[each] for each in columns] for row in (_cells(node, page, cells) for node in ordered)]
        widths = column_widths([header, *rows])
        if page.fits(sum(widths) + gap * len(widths) + max(status_width, len("STATUS"))):
            break
    yield aligned([*header, Text("STATUS", "bold")], [*widths, 0], gap)
    for group, members in groupby(zip(ordered, rows, strict=True), key=lambda pair: _group(pair[0])):
        whole = [each for each in every if _group(each) == group]
        price = dollars_per_hour(sum(each["hourlyPrice"] or 0 for each in whole))
        priced = f" at {price}" if all(each["hourlyPrice"] is not None for each in whole) else ""
        yield from page.sentence(f"{group[1]}: {counted(len(whole), 'node')}{priced}", "cyan")
        for node, row in members:
            state = _state(node)
            line = aligned([*row, plain(state, "" if state == _READY else "yellow")], [*widths, 0], gap)
            if page.fits(len(line)):
                yield line
            else:
                yield aligned(row, widths, gap)
                yield from page.sentence(state, "yellow", "  ")


def _group(node: Json) -> tuple[bool, str]:
    if "nodeClaim" in node:
        return False, f"NodePool {node['nodePool']}" if node["nodePool"] else "NodeClaims without a NodePool"
    return True, f"Fixed LKE pool {node['lkePool']}" if node["lkePool"] else "Other fixed nodes"


def _cells(node: Json, page: Page, bar_cells: int) -> dict[str, Text]:
    return {
        "NODE": plain(node["node"] or f"nodeclaim/{node['nodeClaim']}"),
        "NODECLAIM": plain(node.get("nodeClaim", "-")),
        "INSTANCE TYPE": plain(node["instanceType"] or "-"),
        "PRICE": plain("-" if node["hourlyPrice"] is None else dollars_per_hour(node["hourlyPrice"])),
        "CPU": page.bar(share(node, "cpuMillicores"), bar_cells),
        "MEMORY": page.bar(share(node, "memoryBytes"), bar_cells),
        "PODS": plain(str(node["pods"])),
        "AGE": plain(short_age(parse_duration(node["age"]))),
        "VERSION": plain(node["kubeletVersion"] or "-"),
    }


def _state(node: Json) -> str:
    phase = node.get("phase", SERVING)
    words = [phase] if phase != SERVING else [] if node["ready"] else ["NotReady"]
    words += [mark for mark in ("cordoned", "drifted", "paused") if node.get(mark)]
    words += [f"migration {node['migration']}"] if node.get("migration") else []
    words += [f"paid until {node['paidUntil'][11:16]}Z"] if node.get("paidUntil") else []
    return ", ".join(words) or _READY
