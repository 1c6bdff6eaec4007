"""Waiting on a condition instead of sleeping."""

import asyncio
import inspect
import time


async def eventually(check, *, timeout=30, what=""):
    """The first truthy value of `check`, which may be async. An AssertionError inside it means "not yet"."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while True:
        failure = None
        try:
            value = check()
            if inspect.isawaitable(value):
                value = await value
            if value:
                return value
        except AssertionError as error:
            failure = error
        if time.monotonic() >= deadline:
            reason = f"the last check failed: {failure}" if failure else f"the last check gave {value!r}"
            raise AssertionError(f"Waited {timeout} s for {what or 'a condition'}; {reason}") from failure
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, 0.2)
