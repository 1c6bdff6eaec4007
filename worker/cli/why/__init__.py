"""`tenon why`."""

from typing import Annotated

import typer

from worker.cli.output import Output, OutputOption, print_report


def why(
    target: Annotated[
        str, typer.Argument(metavar="KIND/NAME", help="A pod, workload, node, nodeclaim, nodepool or disruption.")
    ],
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", help="The namespace of a pod or workload.")
    ] = "default",
    output: OutputOption = Output.TABLE,
) -> None:
    """Explain why a pod waits, why a node was bought, stays or went, or what holds a NodePool."""
    from worker.cli.why.report import gather_why, show_why

    print_report(gather_why(target, namespace), show_why, output)
