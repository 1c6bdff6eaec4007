"""The `-o` flag, and the printing that every command shares. It loads quickly, unlike `display`."""

import json
from collections.abc import Callable, Coroutine, Iterable
from enum import StrEnum
from typing import Annotated, Any

import typer


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"


OutputOption = Annotated[Output, typer.Option("--output", "-o", help="For people, or for programs.")]


def print_report(
    gathering: Coroutine[None, None, dict[str, Any]], show: Callable[[dict[str, Any]], Iterable[Any]], output: Output
) -> dict[str, Any]:
    """Gathers a report, prints it in the chosen form, and returns it."""
    import asyncio

    from worker.cli.display import print_parts

    report = asyncio.run(gathering)
    if output is Output.JSON:
        print(json.dumps(report, indent=2))
    else:
        print_parts(show(report))
    return report


def printable(text: str) -> str:
    """Returns the text with control characters spelt out, so that it cannot steer a terminal."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)
