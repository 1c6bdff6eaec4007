"""The entry point, and the one place where a UserError becomes a line and an exit code."""

import io
import os
import sys
from pathlib import Path

import typer

from worker.cli import sandbox
from worker.cli.completion import COMPLETE_VARIABLE, completion, register_shells
from worker.cli.cost import cost
from worker.cli.demo import demo
from worker.cli.doctor import doctor
from worker.cli.history import history
from worker.cli.migrate import migrate
from worker.cli.output import printable
from worker.cli.parsing import ClusterCommand, Command, ContextOption, Group, KubeconfigOption
from worker.cli.pause import pause, resume
from worker.cli.plan import plan
from worker.cli.replace import replace
from worker.cli.savings import savings
from worker.cli.status import status
from worker.cli.version import VersionOption, version
from worker.cli.why import why
from worker.cli.worker import worker
from worker.errors import UserError

commands = typer.Typer(
    cls=Group,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    # Typer's own tracebacks can print local variables, and those hold the token.
    pretty_exceptions_enable=False,
)


@commands.callback()
def _root(kubeconfig: KubeconfigOption = None, context: ContextOption = None, version: VersionOption = False) -> None:
    """A Karpenter-compatible node autoscaler for Linode Kubernetes, built on Temporal."""


for command in (savings, plan, status, why, history, cost, pause, resume, replace, migrate, doctor, worker):
    commands.command(cls=ClusterCommand)(command)
for local_command in (demo, completion, version):
    commands.command(cls=Command)(local_command)
commands.add_typer(sandbox.app, name="sandbox")


def app() -> None:
    # The packer's arrays are small. A thread for each core only spins, and uses up a container's CPU quota.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pause's reason may hold characters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    if COMPLETE_VARIABLE in os.environ:
        register_shells()
    name = "kubectl tenon" if Path(sys.argv[0]).stem == "kubectl-tenon" else "tenon"
    try:
        commands(prog_name=name, complete_var=COMPLETE_VARIABLE)
    except UserError as error:
        lines = [f"tenon: {' '.join(str(error).split())}", *error.advice]
        print("\n".join(map(printable, lines)), file=sys.stderr)
        sys.exit(error.exit_code)
