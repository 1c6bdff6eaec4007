"""`python -m worker` is the `tenon` command."""

from worker.cli.main import app

app()
