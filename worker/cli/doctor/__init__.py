"""`tenon doctor`."""

import json
from typing import Annotated

import typer

from worker.cli.output import Output, OutputOption

TerraformOption = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="A Terraform state, or what `terraform show -json` prints. - is standard input."),
]


def doctor(terraform: TerraformOption = None, output: OutputOption = Output.TABLE) -> None:
    """Check the token, cluster, CRDs, permissions, Temporal and nodes. Run it with the worker's settings."""
    import asyncio

    from worker.cli.display import print_parts
    from worker.cli.doctor.examination import examine, show_examination
    from worker.cli.doctor.terraform import read_clusters

    report = asyncio.run(examine(None if terraform is None else read_clusters(terraform)))
    if output is Output.JSON:
        print(json.dumps(report, indent=2))
    else:
        print_parts(show_examination(report))
    if not report["healthy"]:
        raise typer.Exit(1)
