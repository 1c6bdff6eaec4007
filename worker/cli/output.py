"""The `-o` flag, and the printing that every command shares. It loads quickly, unlike `display`."""

import json
from collections.abc import Callable, Coroutine, Iterable
from enum import StrEnum
from typing import Annotated, Any

import typer


class Output(StrEnum):
    TABLE = "table"
    # The table with every column, however narrow the terminal is.
    WIDE = "wide"
    JSON = "json"
    YAML = "yaml"

    @property
    def is_for_programs(self) -> bool:
        return self in (Output.JSON, Output.YAML)


OutputOption = Annotated[Output, typer.Option("--output", "-o", metavar="FORMAT", help="table, wide, json or yaml.")]


def print_report(
    gathering: Coroutine[None, None, dict[str, Any]], show: Callable[[dict[str, Any]], Iterable[Any]], output: Output
) -> dict[str, Any]:
    """Gathers a report, prints it in the chosen form, and returns it."""
    import asyncio

    from worker.cli.display import print_parts

    report = asyncio.run(gathering)
    if output.is_for_programs:
        print_document(report, output)
    else:
        print_parts(show(report))
    return report


def print_document(document: dict[str, Any], output: Output) -> None:
    if output is Output.JSON:
        print(json.dumps(document, indent=2), flush=True)
    else:
        from worker.cli.yaml_output import as_yaml

        print(as_yaml(document), end="", flush=True)


def printable(text: str) -> str:
    """Returns the text with control characters spelt out, so that it cannot steer a terminal."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)
