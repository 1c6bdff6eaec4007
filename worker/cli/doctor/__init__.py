"""`tenon doctor`."""

from typing import Annotated

import typer

from worker.cli.output import Output, OutputOption, print_report

TerraformOption = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="A Terraform state, or what `terraform show -json` prints. - is standard input."),
]


def doctor(terraform: TerraformOption = None, output: OutputOption = Output.TABLE) -> None:
    """Check the token, cluster, CRDs, permissions, Temporal and nodes. Run it with the worker's settings."""
    from worker.cli.doctor.examination import examine, show_examination
    from worker.cli.doctor.terraform import read_clusters

    report = print_report(examine(None if terraform is None else read_clusters(terraform)), show_examination, output)
    if not report["healthy"]:
        raise typer.Exit(1)
