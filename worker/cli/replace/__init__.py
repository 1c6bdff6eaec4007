"""`tenon replace`."""

from typing import Annotated

import typer

from worker.cli.output import Output, OutputOption, print_report


def replace(
    target: Annotated[str, typer.Argument(metavar="node/NAME", help="Or nodeclaim/NAME.")],
    output: OutputOption = Output.TABLE,
) -> None:
    """Replace one of Tenon's nodes: room for its pods is ready before it is drained."""
    from worker.cli.replace.request import request_replacement, show_replacement

    print_report(request_replacement(target), show_replacement, output)
