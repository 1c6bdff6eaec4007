"""`tenon version` and `tenon --version`."""

from typing import Annotated

import typer

from worker.cli.output import Output, OutputOption, print_document


def version(
    client: Annotated[
        bool, typer.Option("--client", hidden=True, help="Accepted for compatibility with kubectl.")
    ] = False,
    output: OutputOption = Output.TABLE,
) -> None:
    """Show the version of this command."""
    from importlib import metadata

    number = metadata.version("tenon-autoscaler")
    if output.is_for_programs:
        print_document({"version": number}, output)
    else:
        print(f"tenon {number}")


def _print_and_exit(wanted: bool) -> None:
    if wanted:
        version()
        raise typer.Exit


VersionOption = Annotated[
    bool, typer.Option("--version", callback=_print_and_exit, is_eager=True, help="Show the version and exit.")
]
