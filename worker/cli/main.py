"""The entry point, and the one place where a UserError becomes a line and an exit code."""

import os
import sys

import typer

from worker.cli import sandbox
from worker.cli.cost import cost
from worker.cli.demo import demo
from worker.cli.doctor import doctor
from worker.cli.history import history
from worker.cli.migrate import migrate
from worker.cli.pause import pause, resume
from worker.cli.plan import plan
from worker.cli.replace import replace
from worker.cli.savings import savings
from worker.cli.status import status
from worker.cli.why import why
from worker.cli.worker import worker
from worker.errors import UserError

commands = typer.Typer(
    help="A Karpenter-compatible node autoscaler for Linode Kubernetes, built on Temporal.",
    no_args_is_help=True,
    add_completion=False,
    # Typer's own tracebacks can print local variables, and those hold the token.
    pretty_exceptions_enable=False,
)


for command in (worker, savings, plan, demo, status, why, history, cost, pause, resume, replace, migrate, doctor):
    commands.command()(command)
commands.add_typer(sandbox.app, name="sandbox")


def app() -> None:
    # The packer's arrays are small. A thread for each core only spins, and uses up a container's CPU quota.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        commands()
    except UserError as error:
        print(f"tenon: {' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(error.exit_code)
