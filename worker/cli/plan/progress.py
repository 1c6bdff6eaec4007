"""Shows on a terminal how far a preview of disruption has come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

from domain.apis.formatting import counted
from domain.disruption.candidates import Proposal


@contextmanager
def disruption_progress() -> Iterator[Callable[[Proposal], None]]:
    """Yields the function to call after each step. The line goes to standard error, and is erased at the end."""
    steps = removed = bought = 0
    with Console(stderr=True).status("Previewing disruption") as status:

        def on_step(proposal: Proposal) -> None:
            nonlocal steps, removed, bought
            steps, removed, bought = steps + 1, removed + len(proposal.candidates), bought + len(proposal.launches)
            status.update(f"Previewing disruption: step {steps}, {counted(removed, 'node')} removed, {bought} bought")

        yield on_step
