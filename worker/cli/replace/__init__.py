"""`tenon replace`."""

from typing import Annotated

import typer

from worker.cli.output import Output, OutputOption, print_report
from worker.cli.parsing import one_target


def replace(
    target: Annotated[list[str], typer.Argument(metavar="node/NAME", help="Or node NAME, or nodeclaim/NAME.")],
    output: OutputOption = Output.TABLE,
) -> None:
    """Replace one of Tenon's nodes: room for its pods is ready before it is drained."""
    from worker.cli.replace.request import request_replacement, show_replacement

    print_report(request_replacement(one_target(target)), show_replacement, output)
