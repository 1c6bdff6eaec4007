"""`tenon status`, `why`, `pause` and `resume`. They need KUBECONFIG and TEMPORAL_ADDRESS, and no Linode token."""

import json
from collections.abc import Callable, Coroutine, Iterable
from typing import Annotated, Any

import typer

from worker.cli.output import Output, OutputOption
from worker.errors import UserError

PoolOption = Annotated[
    str | None, typer.Option("--node-pool", "--nodepool", metavar="NAME", help="Only this NodePool.")
]
NodeOption = Annotated[str | None, typer.Option("--node", metavar="NAME", help="Only this Node or NodeClaim.")]
TimeoutOption = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="How long to wait for it to take effect.")]


def status(output: OutputOption = Output.TABLE) -> None:
    """Show pools, nodes, their price, the disruption budgets and any pauses."""
    from worker.operate.status import gather_status, show_status

    _report(gather_status(), show_status, output)


def why(
    target: Annotated[str, typer.Argument(metavar="KIND/NAME", help="pod/NAME, node/NAME or nodeclaim/NAME.")],
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="The pod's namespace.")] = "default",
    output: OutputOption = Output.TABLE,
) -> None:
    """Explain why a pod waits, or why a node was bought, stays or went."""
    from worker.operate.why import gather_why, show_why

    _report(gather_why(target, namespace), show_why, output)


def pause(
    reason: Annotated[str, typer.Option(help="Shown wherever the pause is.")] = "",
    duration: Annotated[
        str, typer.Option("--for", metavar="DURATION", help="Such as 2h. Otherwise until resumed.")
    ] = "",
    node_pool: PoolOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = 60,
    output: OutputOption = Output.TABLE,
) -> None:
    """Stop consolidation, drift and expiry. Nodes are still bought for pending pods."""
    from domain.wire.duration import parse_duration
    from worker.operate import pausing

    try:
        if duration and not parse_duration(duration):
            raise ValueError("a pause needs some length")
    except ValueError as error:
        raise UserError(f"--for: {error}") from None
    request = pausing.Request(*_scope(node_pool, node), timeout, reason, duration)
    _report(pausing.pause(request), pausing.show_pause, output)


def resume(
    node_pool: PoolOption = None,
    node: NodeOption = None,
    timeout: TimeoutOption = 60,
    output: OutputOption = Output.TABLE,
) -> None:
    """Lift the pause of the cluster, or of one NodePool or node. Other pauses stay."""
    from worker.operate import pausing

    _report(pausing.resume(pausing.Request(*_scope(node_pool, node), timeout)), pausing.show_resume, output)


def _scope(node_pool: str | None, node: str | None) -> tuple[str, str]:
    if node_pool is not None and node is not None:
        raise UserError("--node-pool and --node name different scopes; give one of them")
    if "" in (node_pool, node):
        # As from an unset shell variable. It must not turn into the whole cluster.
        raise UserError("the name after --node-pool or --node is empty; give one, or leave the flag out")
    return node_pool or "", node or ""


def _report(
    gathering: Coroutine[None, None, dict[str, Any]], show: Callable[[dict[str, Any]], Iterable[Any]], output: Output
) -> None:
    import asyncio

    from worker.display import print_parts

    report = asyncio.run(gathering)
    if output is Output.JSON:
        print(json.dumps(report, indent=2))
    else:
        print_parts(show(report))
