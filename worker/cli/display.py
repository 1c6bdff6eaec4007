"""Output for people. Names and reasons hold users' text, which must never be read as markup or as escapes."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from domain.apis.meta import Json
from domain.apis.pause import Pause
from worker.cli.output import printable

_PIPE_WIDTH = 160


def print_parts(parts: Iterable[RenderableType]) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, _PIPE_WIDTH)
    for part in parts:
        console.print(part, soft_wrap=not isinstance(part, Table))


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], numbers: Collection[str] = ()) -> Table:
    grid = Table(box=None, pad_edge=False)
    for header in headers:
        is_number = header in numbers
        grid.add_column(
            header,
            justify="right" if is_number else "left",
            overflow="fold",
            no_wrap=is_number or header == "Instance type",
        )
    for row in rows:
        grid.add_row(*map(plain, row))
    return grid


def heading(text: str, style: str = "bold") -> Text:
    return Text(text, style=style)


def show_pauses(pauses: Sequence[Json]) -> Iterator[Text]:
    for pause in (Pause.model_validate(each).with_remedy() for each in pauses):
        yield plain(pause[0].upper() + pause[1:], "yellow")


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)
