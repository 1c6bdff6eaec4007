"""Faults that a test has ordered for coming requests."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

Condition = Callable[[Any], object]


@dataclass(kw_only=True, eq=False)
class Fault:
    operation: str
    times: int | None = 1
    """How many more requests it strikes. None means all."""
    when: Condition | None = None


@dataclass(kw_only=True, eq=False)
class Failure(Fault):
    status: int
    reason: str
    headers: Mapping[str, str]
    html: bool


class LostReply(Fault):
    pass


class ShortListing(Fault):
    pass


@dataclass(kw_only=True, eq=False)
class Hold(Fault):
    reached: asyncio.Event = field(default_factory=asyncio.Event)
    _over: asyncio.Event = field(default_factory=asyncio.Event)
    _abandoned: bool = False

    def release(self) -> None:
        self._over.set()

    def abandon(self) -> None:
        """Ends the wait by dropping the request."""
        self._abandoned = True
        self._over.set()

    async def wait(self) -> bool:
        """Whether the request is to go on."""
        self.reached.set()
        await self._over.wait()
        return not self._abandoned


class HeldRequest(Hold):
    pass


class HeldReply(Hold):
    pass


Kind = TypeVar("Kind", bound=Fault)


class Faults:
    def __init__(self) -> None:
        self._ordered: list[Fault] = []

    def add(self, fault: Kind) -> Kind:
        self._ordered.append(fault)
        return fault

    def take(self, kind: type[Kind], operation: str, body: object) -> Kind | None:
        """The oldest fault of this kind that strikes this request."""
        for fault in self._ordered:
            if not isinstance(fault, kind) or fault.operation not in (operation, "*") or fault.times == 0:
                continue
            if fault.when is None or fault.when(body):
                if fault.times is not None:
                    fault.times -= 1
                return fault
        return None

    def clear(self, end_hold: Callable[[Hold], None]) -> None:
        for fault in self._ordered:
            if isinstance(fault, Hold):
                end_hold(fault)
        self._ordered.clear()
