"""`tenon demo`."""

from worker.cli.sandbox import require_sandbox


def demo() -> None:
    """Watch pods get a node and give it back, on a local sandbox. On a terminal it then stays up for exploring."""
    require_sandbox()
    from worker.cli.demo.run import run_demo

    run_demo()
