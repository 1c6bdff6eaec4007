"""Fits the status to a terminal: its width, its height and the characters that it can show."""

import locale
import os
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import zip_longest

from rich.console import Console
from rich.text import Text

from worker.cli.display import plain
from worker.cli.output import Output, printable

_FULL, _NEARLY_FULL = 1.0, 0.9


@dataclass(frozen=True)
class Page:
    # None for no limit.
    width: int | None = None
    height: int | None = None
    unicode: bool = False

    @classmethod
    def of(cls, console: Console, output: Output, *, live: bool = False) -> "Page":
        limited = (console.is_terminal or "COLUMNS" in os.environ) and output is not Output.WIDE
        # In the C locale Python writes UTF-8 all the same, which the terminal may not read.
        unicode = all(each.lower().startswith("utf") for each in (console.encoding, locale.getencoding()))
        return cls(console.width if limited else None, console.height if live else None, unicode)

    def fits(self, width: int) -> bool:
        return self.width is None or width <= self.width

    def sentence(self, text: str, style: str = "", indent: str = "") -> Iterator[Text]:
        """Yields the text's lines. No name is split at a hyphen, so that each can be copied."""
        lines = [indent + printable(text)]
        if self.width:
            lines = textwrap.wrap(lines[0], self.width, subsequent_indent=f"{indent}  ", break_on_hyphens=False)
        yield from (plain(line, style) for line in lines)

    def bar(self, share: float | None, cells: int) -> Text:
        """Returns a bar and its percentage. Only nothing is an empty bar, and only all of it a full one."""
        if share is None:
            return Text("-")
        filled = cells if share >= _FULL else min(max(round(share * cells), share > 0), cells - 1)
        full, empty = "█░" if self.unicode else "#."
        style = "red" if share > _FULL else "yellow" if share >= _NEARLY_FULL else "green"
        return Text.assemble((full * filled, style), (empty * (cells - filled), "dim"), f" {share:>4.0%}")


def short_age(age: timedelta) -> str:
    """Returns the age in its largest unit of which there are at least two, such as 90s, 5m or 12d."""
    seconds = max(0, int(age.total_seconds()))
    units = (("d", 86400), ("h", 3600), ("m", 60))
    return next((f"{seconds // size}{unit}" for unit, size in units if seconds >= 2 * size), f"{seconds}s")


def column_widths(rows: Sequence[Sequence[Text]]) -> list[int]:
    return [max(map(len, column)) for column in zip_longest(*rows, fillvalue=Text())]


def aligned(cells: Sequence[Text], widths: Sequence[int], gap: int) -> Text:
    line = Text()
    for cell, width in zip(cells, widths, strict=False):
        line.append(cell).append(" " * (width - len(cell) + gap))
    line.rstrip()
    return line
