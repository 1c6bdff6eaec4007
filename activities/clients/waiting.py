"""The two ways in which a step waits inside this process: on a shared read, and on a condition."""

import asyncio
import inspect
import math
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class SharedRead(Generic[T]):
    """One read at a time for all who wait together. Each gets the answer to a read that began after it asked."""

    def __init__(self, read: Callable[[], Awaitable[T]], *, seconds_apart: float = 0) -> None:
        self._read = read
        self._seconds_apart = seconds_apart
        self._not_before = 0.0
        self._lock = asyncio.Lock()
        self._next: asyncio.Task[T] | None = None

    async def __call__(self) -> T:
        if self._next is None:
            self._next = asyncio.create_task(self._read_next())
        return await asyncio.shield(self._next)

    async def _read_next(self) -> T:
        async with self._lock:
            await asyncio.sleep(max(0, self._not_before - time.monotonic()))
            self._next, self._not_before = None, time.monotonic() + self._seconds_apart
            return await self._read()


async def poll_until(condition: Callable[[], object], *, seconds: float = math.inf, every: float = 0.05) -> bool:
    """Polls the condition, which may be async. Returns False if the time runs out first."""
    deadline = time.monotonic() + seconds
    while not (await answer if inspect.isawaitable(answer := condition()) else answer):
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(every)
    return True
