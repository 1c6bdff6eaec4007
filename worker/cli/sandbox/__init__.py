"""`tenon sandbox`: a local LKE to try Tenon on."""

import asyncio
import importlib.util
import math
import shlex
from pathlib import Path
from typing import Annotated

import typer

from sandbox.servers.versions import DEFAULT_VERSION, VERSIONS
from worker.cli.parsing import Command, Group
from worker.cli.stopping import until_signalled
from worker.errors import UnreachableError, UserError

app = typer.Typer(cls=Group, help="A local LKE: real Kubernetes and Temporal, simulated Linode.", no_args_is_help=True)

# Only the sandbox needs these, so the Dockerfile leaves them out.
SANDBOX_LIBRARIES = {"py-rattler": "rattler", "filelock": "filelock"}


def require_sandbox() -> None:
    if missing := [name for name, module in SANDBOX_LIBRARIES.items() if importlib.util.find_spec(module) is None]:
        raise UserError(
            f"the sandbox needs {' and '.join(missing)}, which Tenon's image leaves out; "
            "run `pip install .` in a clone of Tenon, and use that installation"
        )


@app.command(cls=Command)
def up(
    directory: Annotated[
        Path, typer.Option("--dir", metavar="DIR", help="Where to write `env`, logs and state. Made if missing.")
    ],
    tier: Annotated[str, typer.Option(metavar="TIER", help="The LKE tier: standard or enterprise.")] = "standard",
    mode: Annotated[
        str, typer.Option(metavar="MODE", help="How the worker is to buy machines: lke or instance.")
    ] = "lke",
    join_seconds: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long a new machine takes to appear as a Node.")
    ] = 5.0,
    kubernetes_version: Annotated[
        str | None, typer.Option(metavar="VERSION", help=f"One of {', '.join(VERSIONS)}.", show_default=DEFAULT_VERSION)
    ] = None,
) -> None:
    """Run the sandbox until Ctrl-C or SIGTERM. When it is ready, DIR/env holds the settings that reach it."""
    from sandbox.errors import SandboxError

    for flag, given, supported in (("--tier", tier, ("standard", "enterprise")), ("--mode", mode, ("lke", "instance"))):
        if given not in supported:
            raise UserError(f"the sandbox does not simulate {flag} {given}; use {flag} {' or '.join(supported)}")
    if kubernetes_version not in (None, *VERSIONS):
        raise UserError(
            f"the sandbox cannot run --kubernetes-version {kubernetes_version}; use one of {', '.join(VERSIONS)}"
        )
    if not 0 <= join_seconds < math.inf:
        raise UserError(f"--join-seconds is {join_seconds:g}: give a number of seconds, zero or more.")
    require_sandbox()
    try:
        asyncio.run(until_signalled(_run(directory, join_seconds, tier, mode, kubernetes_version)))
    except SandboxError as error:
        raise UnreachableError(str(error)) from error


async def _run(directory: Path, join_seconds: float, tier: str, mode: str, kubernetes_version: str | None) -> None:
    from sandbox.cluster import Sandbox, SandboxOptions

    options = SandboxOptions(directory, join_seconds, tier=tier, mode=mode, kubernetes_version=kubernetes_version)
    async with Sandbox(options, report=typer.echo) as sandbox:
        typer.echo("The sandbox is ready. Stop it with Ctrl-C.")
        typer.echo(f"  Temporal UI:       {sandbox.temporal.ui_url}")
        typer.echo(f"  In another shell:  . {shlex.quote(str(sandbox.env_file))} && tenon worker")
        await sandbox.supervise()
