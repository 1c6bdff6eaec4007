"""One kind, kept in memory by a list and then a watch."""

import asyncio
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Generic

import structlog

from activities.clients.kube.client import KubeClient, outline, parse
from activities.clients.kube.errors import KubeError, UnreadableObjectError
from activities.clients.kube.interner import Interner
from activities.clients.kube.kinds import Kind, T
from domain.apis.meta import Json, KubeObject

log = structlog.get_logger()

_FIRST_RETRY_SECONDS = 0.1
_LONGEST_RETRY_SECONDS = 3.0


class Informer(Generic[T]):
    def __init__(self, kube: KubeClient, kind: Kind[T], *, namespace: str = "", fields: str = "") -> None:
        self.kind = kind
        self.objects: dict[str, T] = {}
        self.unreadable: dict[str, UnreadableObjectError] = {}
        # Whether the copy is following the API server. It is not before the first list, or during an outage.
        self.current = False
        # Counts all but those that Tenon cannot see, such as a kubelet's heartbeat.
        self.changes = 0
        self._interner: Interner[T] = Interner()
        self._interrupted_at: float | None = None
        self._kube = kube
        self._namespace = namespace
        self._fields = fields
        self._version = ""
        self._listeners: list[Callable[[T | None, T | None], None]] = []

    @property
    def interrupted_seconds(self) -> float:
        return 0 if self.current or self._interrupted_at is None else time.monotonic() - self._interrupted_at

    def on_change(self, listener: Callable[[T | None, T | None], None]) -> None:
        """Calls the listener with an object's old and new state. None stands for not existing."""
        self._listeners.append(listener)

    async def follow(self) -> None:
        delay = _FIRST_RETRY_SECONDS
        while True:
            try:
                if not self._version:
                    await self.relist()
                await self._watch()
                delay = _FIRST_RETRY_SECONDS
            except KubeError as error:
                if self.current or self._interrupted_at is None:
                    self._interrupted_at = time.monotonic()
                self.current = False
                if error.status in (410, 504):
                    # The version is too old, or too new after etcd was restored.
                    self._version = ""
                log.warning("watch interrupted", kind=self.kind.name, error=str(error))
                delay = min(delay * 2, _LONGEST_RETRY_SECONDS)
            await asyncio.sleep(delay)

    async def relist(self) -> None:
        unreadable: list[UnreadableObjectError] = []
        listing = await self._kube.list(
            self.kind,
            namespace=self._namespace,
            fields=self._fields,
            on_unreadable=unreadable.append,
            keep=self._interner.compact,
        )
        listed = {each.key: each for each in listing.items}
        for key in self.objects.keys() - listed.keys():
            self._store(key, None)
        for key, each in listed.items():
            self._store(key, each)
        self.unreadable.clear()
        for error in unreadable:
            self._set_aside(error)
        self._version = listing.resource_version

    async def _watch(self) -> None:
        async with self._kube.watch(self.kind, self._version, namespace=self._namespace, fields=self._fields) as events:
            self.current = True
            async for event in events:
                self._apply(event["type"], event["object"])
                # A burst arrives already buffered, and would otherwise hold the event loop to its end.
                await asyncio.sleep(0)

    def _apply(self, change: str, raw: Json) -> None:
        if change == "ERROR":
            raise KubeError(raw.get("code", 500), raw.get("message", "the watch failed"))
        if change == "DELETED":
            self._store(outline(raw).key, None)
        elif change != "BOOKMARK":
            try:
                parsed = self._interner.compact(parse(self.kind, raw))
                self._store(parsed.key, parsed)
            except UnreadableObjectError as error:
                self._set_aside(error)
        self._version = raw["metadata"]["resourceVersion"]

    def _set_aside(self, error: UnreadableObjectError) -> None:
        log.warning("object set aside", error=str(error))
        self._store(error.outline.key, None)
        self.unreadable[error.outline.key] = error

    def _store(self, key: str, new: T | None) -> None:
        self.unreadable.pop(key, None)
        old = self.objects.get(key)
        self.changes += _differs(old, new)
        if old is not None and (new is None or new.metadata.uid != old.metadata.uid):
            # A relist can find a new object under an old name.
            del self.objects[key]
            self._interner.forget(old)
            self._tell(old, None)
            old = None
        if new is not None:
            self.objects[key] = new
            self._tell(old, new)

    def _tell(self, old: T | None, new: T | None) -> None:
        for listener in self._listeners:
            listener(old, new)


def _differs(old: KubeObject | None, new: KubeObject | None) -> bool:
    if old is None or new is None:
        return True
    before, after = (
        {**vars(each), **vars(each.metadata), "metadata": None, "resource_version": ""} for each in (old, new)
    )
    return before != after


class OptionalInformer(Informer[T]):
    """A kind that may be absent, arrive or leave. While it is not served, there are none of it."""

    def __init__(self, kube: KubeClient, kind: Kind[T], recheck: timedelta) -> None:
        super().__init__(kube, kind)
        self._recheck = recheck

    async def relist(self) -> None:
        try:
            await super().relist()
        except KubeError as error:
            if error.status != 404:
                raise
            for key in list(self.objects):
                self._store(key, None)
            self.unreadable.clear()

    async def _watch(self) -> None:
        if not self._version:
            self.current = True
            await asyncio.sleep(self._recheck.total_seconds())
            return
        try:
            await super()._watch()
        except KubeError as error:
            if error.status != 404:
                raise
            self._version = ""
