"""`tenon history`."""

from typing import Annotated

import typer

from worker.cli.output import Output, OutputOption, print_report
from worker.errors import UserError


def history(
    since: Annotated[str, typer.Option(metavar="DURATION", help="How far back to look, such as 30m or 2d.")] = "1h",
    node_pool: Annotated[
        str | None, typer.Option("--node-pool", "--nodepool", metavar="NAME", help="Only this NodePool.")
    ] = None,
    node: Annotated[str | None, typer.Option("--node", metavar="NAME", help="Only this Node or NodeClaim.")] = None,
    output: OutputOption = Output.TABLE,
) -> None:
    """Show what Tenon bought, evicted and removed, and why, also for nodes that are gone."""
    from worker.cli.history.report import gather_history, show_history

    if "" in (node_pool, node):
        raise UserError("the name after --node-pool or --node is empty; give one, or leave the flag out")
    # As `kubectl get -o name` prints them.
    names = [(name or "").rpartition("/")[2] for name in (node_pool, node)]
    print_report(gather_history(since, *names), show_history, output)
