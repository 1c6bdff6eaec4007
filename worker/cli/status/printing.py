"""Prints the status once, or again whenever the watches bring a change."""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress

from rich.console import Console
from rich.live import Live
from rich.text import Text

from activities.clients.kube.errors import KubeError
from activities.clients.waiting import poll_until
from domain.apis.meta import Json
from worker.cli.output import Output, print_document
from worker.cli.session import Look, Session, open_session
from worker.cli.status.layout import Page
from worker.cli.status.report import ask_workers, status_json
from worker.cli.status.view import show_status

_REFRESH_SECONDS = 10
_SECONDS_APART = 0.5
# A watch that ends is normally back at once.
_INTERRUPTED_SECONDS = 1
_INTERRUPTED = "The connection to Kubernetes is interrupted, so this may be out of date. Trying again"


async def print_status(output: Output) -> None:
    async with open_session(temporal="wanted") as session:
        look = await session.look()
        status = status_json(session, look, await ask_workers(session, look.cluster.nodes), session.notes)
    _print(status, output)


async def watch_status(output: Output) -> None:
    console = Console()
    async with open_session(temporal="wanted") as session, aclosing(_statuses(session)) as statuses:
        if output.is_for_programs or not console.is_terminal or console.is_dumb_terminal:
            await _print_changes(statuses, output)
            return
        with Live(console=console, screen=True, auto_refresh=False) as live:
            async for status in statuses:
                lines = show_status(status, Page.of(console, output, live=True))
                live.update(Text("\n", no_wrap=True, overflow="crop").join(lines), refresh=True)


async def _print_changes(statuses: AsyncIterator[Json], output: Output) -> None:
    printed = ""
    async for status in statuses:
        # That the nodes grow older is no news.
        ageless = {key: [{**each, "age": ""} for each in status[key]] for key in ("nodes", "fixedNodes")}
        news = json.dumps({**status, "time": "", **ageless})
        if news != printed:
            if printed and output is not Output.JSON:
                print("---" if output is Output.YAML else "")
            _print(status, output)
            printed = news


def _print(status: Json, output: Output) -> None:
    if output.is_for_programs:
        print_document(status, output)
    else:
        console = Console()
        console.print(Text("\n").join(show_status(status, Page.of(console, output))), soft_wrap=True)


async def _statuses(session: Session) -> AsyncGenerator[Json, None]:
    """Yields the status after each change, and every few seconds for what only the clock changes."""
    cache, config = await session.watched()
    notes = [note for note in session.notes if note not in cache.notes]
    answers = await ask_workers(session, list(cache.nodes.objects.values()))

    async def keep_asking() -> None:
        nonlocal answers, config
        while True:
            await asyncio.sleep(_REFRESH_SECONDS)
            with suppress(KubeError):
                if published := await session.published_config():
                    config, notes[:] = published, []
                answers = await ask_workers(session, list(cache.nodes.objects.values()))

    def is_interrupted() -> bool:
        return any(each.interrupted_seconds > _INTERRUPTED_SECONDS for each in cache.informers)

    def progress() -> object:
        return sum(each.changes for each in cache.informers), is_interrupted(), answers

    beside = asyncio.gather(cache.follow(), keep_asking())
    try:
        while not beside.done():
            began, seen = time.monotonic(), progress()
            look = Look(cache.snapshot(config.catalog), cache.state, config.options)
            yield status_json(session, look, answers, [*[_INTERRUPTED] * is_interrupted(), *notes, *cache.notes])
            # A large and busy cluster must not take a whole core.
            await asyncio.sleep(max(_SECONDS_APART, 3 * (time.monotonic() - began)))
            await poll_until(lambda: progress() != seen, seconds=_REFRESH_SECONDS, every=0.1)  # noqa: B023
    finally:
        beside.cancel()
        with suppress(asyncio.CancelledError):
            await beside
