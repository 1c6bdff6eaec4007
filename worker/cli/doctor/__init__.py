"""`tenon doctor`."""

from typing import Annotated

import typer

from worker.cli.output import Output, OutputOption, print_report
from worker.errors import UserError

TerraformOption = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="A Terraform state, or what `terraform show -json` prints. - is standard input."),
]
LaunchOption = Annotated[
    bool, typer.Option("--launch", help="Instead, buy one node, compare it with what Tenon assumed, and remove it.")
]
NodePoolOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="With --launch: the NodePool to buy from. By default, the one with the cheapest node."
    ),
]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="With --launch: buy the node without asking.")]


def doctor(
    terraform: TerraformOption = None,
    launch: LaunchOption = False,
    node_pool: NodePoolOption = None,
    yes: YesOption = False,
    output: OutputOption = Output.TABLE,
) -> None:
    """Check the token, cluster, CRDs, permissions, Temporal and nodes. Run it with the worker's settings."""
    from worker.cli.doctor.examination import examine, show_examination
    from worker.cli.doctor.launch.run import check_launch, show_launch
    from worker.cli.doctor.terraform import read_clusters

    if launch and terraform is not None:
        raise UserError("--launch runs none of the other checks; run `tenon doctor --terraform` separately")
    if not launch and (yes or node_pool is not None):
        raise UserError("--yes and --node-pool belong to --launch; add that, or leave them out")
    if launch:
        report = print_report(check_launch(node_pool, confirmed=yes), show_launch, output)
    else:
        clusters = None if terraform is None else read_clusters(terraform)
        report = print_report(examine(clusters), show_examination, output)
    if not report["healthy"]:
        raise typer.Exit(1)
