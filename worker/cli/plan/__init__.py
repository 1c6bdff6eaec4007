"""`tenon plan`."""

import gc
from typing import Annotated

import typer

from worker.cli.output import Output, OutputOption, print_document
from worker.cli.planning_options import CatalogOption, MaxNodesOption, MoreFiles
from worker.errors import UserError


def plan(
    files: Annotated[
        list[str] | None,
        typer.Option("--filename", "-f", metavar="FILE", help="A manifest, a dump, a folder, or - for standard input."),
    ] = None,
    more_files: MoreFiles = None,
    catalog: CatalogOption = None,
    region: Annotated[
        str | None,
        typer.Option(
            metavar="REGION", help="Defaults to LINODE_REGION, then the region of the input's nodes, then us-east."
        ),
    ] = None,
    max_nodes: MaxNodesOption = None,
    disrupt: Annotated[
        bool, typer.Option("--disrupt", help="Also replace drifted nodes and consolidate, until nothing improves.")
    ] = False,
    live: Annotated[
        bool, typer.Option("--live", help="Start from the live cluster. Files then add to it, or edit it.")
    ] = False,
    output: OutputOption = Output.TABLE,
) -> None:
    """Show which nodes Tenon would buy for some manifests, and their price. Changes nothing, and needs no token."""
    # Imported here so that the other commands start without them.
    from worker.cli.plan.planning import PlanRequest, make_plan
    from worker.settings import PlanningSettings, load_settings

    paths = [*(files or ()), *(more_files or ())]
    if not paths and not live:
        raise UserError(
            "there is nothing to plan; name a file or folder with -f, use -f - for standard input, or --live"
        )
    # Nearly all that is built lives until the end, so the collector would only walk it again and again.
    if not disrupt:
        gc.disable()
    try:
        report, edit = make_plan(
            PlanRequest(paths, catalog, region, max_nodes, disrupt, live), load_settings(PlanningSettings)
        )
    finally:
        gc.enable()
    if output.is_for_programs:
        print_document(report.to_json() | ({"edit": edit.to_json()} if edit else {}), output)
    else:
        from worker.cli.display import print_parts
        from worker.cli.plan.table import show_plan

        print_parts(show_plan(report, edit))
