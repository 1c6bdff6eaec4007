"""Running a command in the foreground until it ends or is told to stop."""

import asyncio
import contextlib
import signal
from collections.abc import Coroutine


async def until_signalled(work: Coroutine[None, None, None]) -> None:
    running = asyncio.create_task(work)

    def stop() -> None:
        # A second Ctrl-C must not interrupt the clean-up that the first began.
        if not running.cancelling():
            running.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, a hang-up is meant to be ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, stop)
    with contextlib.suppress(asyncio.CancelledError):
        await running
