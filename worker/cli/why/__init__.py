"""`tenon why`."""

from typing import Annotated

import typer

from worker.cli.output import Output, OutputOption, print_report
from worker.cli.parsing import one_target


def why(
    target: Annotated[
        list[str],
        typer.Argument(
            metavar="KIND/NAME",
            help="Or KIND NAME. KIND is pod, deployment, replicaset, statefulset, daemonset, job, node, nodeclaim, "
            "nodepool or disruption.",
        ),
    ],
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", metavar="NAME", help="Of a pod or workload. Defaults to the context's."),
    ] = None,
    output: OutputOption = Output.TABLE,
) -> None:
    """Explain why a pod waits, why a node was bought, stays or went, or what holds a NodePool."""
    from worker.cli.why.report import gather_why, show_why

    print_report(gather_why(one_target(target), namespace), show_why, output)
