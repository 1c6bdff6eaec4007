"""Linode's limit on creating instances, which is far below its limit on other calls."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass


@dataclass
class Turn:
    granted: bool = True
    # Set by whoever sends a call. A turn that sent none is handed on at once.
    used: bool = False


class CreateLimit:
    """A turn comes free a whole window after its call has ended, so however Linode counts, no window holds too many."""

    def __init__(self, calls: int = 20, seconds: float = 15) -> None:
        self._free = asyncio.Semaphore(calls)
        self._seconds = seconds

    @asynccontextmanager
    async def turn(self, patience: float) -> AsyncIterator[Turn]:
        turn = Turn()
        try:
            async with asyncio.timeout(patience):
                await self._free.acquire()
        except TimeoutError:
            turn.granted = False
        try:
            yield turn
        finally:
            if turn.granted:
                asyncio.get_running_loop().call_later(self._seconds if turn.used else 0, self._free.release)
