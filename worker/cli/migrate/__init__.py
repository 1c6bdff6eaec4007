"""`tenon migrate`."""

from typing import Annotated

import typer

from worker.cli.output import Output, OutputOption, print_report
from worker.errors import UserError


def migrate(
    lke_pool: Annotated[
        int, typer.Option(metavar="ID", min=1, help="The LKE pool's ID, as in the label lke.linode.com/pool-id.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would be bought, and change nothing.")] = False,
    cancel: Annotated[
        bool, typer.Option("--cancel", help="Stop, and let the LKE pool's nodes take pods again.")
    ] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Follow the migration until it has ended.")] = False,
    output: OutputOption = Output.TABLE,
) -> None:
    """Move the pods of a fixed LKE pool to Tenon's nodes. The pool itself is never changed or deleted."""
    from worker.cli.migrate.request import request_migration, show_migration

    if dry_run and (cancel or wait):
        raise UserError("--dry-run changes nothing, so it cannot be combined with --cancel or --wait")
    requesting = request_migration(str(lke_pool), dry_run=dry_run, cancel=cancel, wait=wait)
    if print_report(requesting, show_migration, output)["phase"] == "Cancelled" and not cancel:
        # Or a script would go on to delete the pool.
        raise typer.Exit(1)
