"""The entry point, and the one place where a UserError becomes a line and an exit code."""

import sys

import typer

from worker.errors import UserError

commands = typer.Typer(
    help="A Karpenter-compatible node autoscaler for Linode Kubernetes, built on Temporal.",
    no_args_is_help=True,
    add_completion=False,
    # Typer's own tracebacks can print local variables, and those hold the token.
    pretty_exceptions_enable=False,
)


@commands.callback()
def _root() -> None:
    pass


def app() -> None:
    try:
        commands()
    except UserError as error:
        print(f"tenon: {' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(error.exit_code)
