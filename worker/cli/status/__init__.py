"""`tenon status`."""

from typing import Annotated

import typer

from worker.cli.output import Output, OutputOption


def status(
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep it up to date until Ctrl-C.")] = False,
    output: OutputOption = Output.TABLE,
) -> None:
    """Show the nodes with their requests, the NodePools with their limits, any pauses, and what is stuck."""
    import asyncio

    from worker.cli.status.printing import print_status, watch_status
    from worker.cli.stopping import until_signalled

    asyncio.run(until_signalled(watch_status(output)) if watch else print_status(output))
