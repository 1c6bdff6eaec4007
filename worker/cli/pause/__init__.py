"""`tenon pause` and `tenon resume`."""

from typing import Annotated

import typer

from worker.cli.output import Output, OutputOption, print_report
from worker.errors import UserError

PoolOption = Annotated[
    str | None, typer.Option("--node-pool", "--nodepool", metavar="NAME", help="Only this NodePool.")
]
NodeOption = Annotated[str | None, typer.Option("--node", metavar="NAME", help="Only this Node or NodeClaim.")]
TimeoutOption = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="How long to wait for it to take effect.")]


def pause(
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why you are pausing. It is shown with the pause.")] = "",
    duration: Annotated[
        str, typer.Option("--for", metavar="DURATION", help="Such as 2h or 3d. Otherwise until resumed.")
    ] = "",
    node_pool: PoolOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = 60,
    output: OutputOption = Output.TABLE,
) -> None:
    """Stop consolidation, drift and expiry. Nodes are still bought for pending pods."""
    from domain.apis.duration import parse_period
    from worker.cli.pause import pausing
    from worker.cli.pause.delivery import Request

    try:
        if duration:
            parse_period(duration)
    except ValueError as error:
        raise UserError(f"--for: {error}") from None
    request = Request(*_scope(node_pool, node), timeout, reason, duration)
    print_report(pausing.pause(request), pausing.show_pause, output)


def resume(
    node_pool: PoolOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = 60,
    output: OutputOption = Output.TABLE,
) -> None:
    """Lift the pause of the cluster, or of one NodePool or node. Other pauses stay."""
    from worker.cli.pause import resuming
    from worker.cli.pause.delivery import Request

    print_report(resuming.resume(Request(*_scope(node_pool, node), timeout)), resuming.show_resume, output)


def _scope(node_pool: str | None, node: str | None) -> tuple[str, str]:
    if node_pool is not None and node is not None:
        raise UserError("--node-pool and --node name different scopes; give one of them")
    if "" in (node_pool, node):
        # As from an unset shell variable. It must not turn into the whole cluster.
        raise UserError("the name after --node-pool or --node is empty; give one, or leave the flag out")
    # As `kubectl get -o name` prints them.
    return _name(node_pool or ""), _name(node or "")


def _name(text: str) -> str:
    return text.rpartition("/")[2] or text
