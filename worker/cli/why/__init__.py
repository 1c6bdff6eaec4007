"""`tenon why`."""

from typing import Annotated

import typer

from worker.cli.output import Output, OutputOption, print_report


def why(
    target: Annotated[str, typer.Argument(metavar="KIND/NAME", help="pod/NAME, node/NAME or nodeclaim/NAME.")],
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="The pod's namespace.")] = "default",
    output: OutputOption = Output.TABLE,
) -> None:
    """Explain why a pod waits, or why a node was bought, stays or went."""
    from worker.cli.why.report import gather_why, show_why

    print_report(gather_why(target, namespace), show_why, output)
