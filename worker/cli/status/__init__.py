"""`tenon status`."""

from worker.cli.output import Output, OutputOption, print_report


def status(output: OutputOption = Output.TABLE) -> None:
    """Show pools, nodes, their price, the disruption budgets and any pauses."""
    from worker.cli.status.report import gather_status, show_status

    print_report(gather_status(), show_status, output)
