"""`tenon cost`."""

from enum import StrEnum
from typing import Annotated

import typer

from worker.cli.output import Output, OutputOption, print_report


class Grouping(StrEnum):
    NODE_POOL = "nodepool"
    INSTANCE_TYPE = "instance-type"
    NAMESPACE = "namespace"


def cost(
    since: Annotated[str, typer.Option(metavar="DURATION", help="The period, such as 24h or 30d.")] = "7d",
    by: Annotated[
        Grouping, typer.Option(help="How to group the rows. By namespace, they split the current hourly price.")
    ] = Grouping.NODE_POOL,
    output: OutputOption = Output.TABLE,
) -> None:
    """Show what Linode billed for Tenon's nodes over a period."""
    from worker.cli.cost.report import gather_cost, show_cost

    print_report(gather_cost(since, by), show_cost, output)
