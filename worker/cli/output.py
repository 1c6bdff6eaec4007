"""The `-o` flag."""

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
) -> None:
    import asyncio

    from worker.cli.display import print_parts

    report = asyncio.run(gathering)
    if output is Output.JSON:
        print(json.dumps(report, indent=2))
    else:
        print_parts(show(report))
