"""`tenon savings`."""

import gc
from typing import Annotated

import typer

from worker.cli.output import Output, OutputOption, print_document
from worker.cli.planning_options import CatalogOption, MaxNodesOption, MoreFiles


def savings(
    files: Annotated[
        list[str] | None,
        typer.Option("--filename", "-f", metavar="FILE", help="A dump, a folder, or - for standard input."),
    ] = None,
    more_files: MoreFiles = None,
    catalog: CatalogOption = None,
    region: Annotated[
        str | None, typer.Option(metavar="REGION", help="Defaults to LINODE_REGION, then the region of the nodes.")
    ] = None,
    max_nodes: MaxNodesOption = None,
    disrupt: Annotated[
        bool, typer.Option("--disrupt", help="Also consolidate the nodes that belong to a NodePool already.")
    ] = False,
    live: Annotated[
        bool,
        typer.Option("--live", help="Read the live cluster as well as the files. The default without -f."),
    ] = False,
    write_node_pool: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the NodePool and class that the estimate assumed.")
    ] = None,
    output: OutputOption = Output.TABLE,
) -> None:
    """Show what a cluster costs today, and what it would cost with Tenon. Changes nothing, and needs no install."""
    # Imported here so that the other commands start without them.
    from worker.cli.plan.planning import PlanRequest
    from worker.cli.savings.estimating import make_report
    from worker.settings import PlanningSettings, load_settings

    paths = [*(files or ()), *(more_files or ())]
    request = PlanRequest(paths, catalog, region, max_nodes, disrupt, live or not paths)
    # Nearly all that is built lives until the end, so the collector would only walk it again and again.
    if not disrupt:
        gc.disable()
    try:
        report = make_report(request, load_settings(PlanningSettings), write_node_pool)
    finally:
        gc.enable()
    if output.is_for_programs:
        print_document(report.to_json(), output)
    else:
        from worker.cli.display import print_parts
        from worker.cli.savings.table import show_savings

        print_parts(show_savings(report))
