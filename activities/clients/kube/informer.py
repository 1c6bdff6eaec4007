"""One kind, kept in memory by a list and then a watch.

Whatever this process reads or writes directly is stored at once too. So the copy holds all that the leader has
decided, even while the watch lags.
"""

import asyncio
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Generic

import structlog
from pydantic import BaseModel

from activities.clients.kube.client import KubeClient, parse
from activities.clients.kube.errors import KubeError, UnreadableObjectError, error_of_watch
from activities.clients.kube.kinds import Kind, T
from domain.apis.meta import Json, KubeObject

log = structlog.get_logger()

_FIRST_RETRY_SECONDS = 0.1
_LONGEST_RETRY_SECONDS = 3.0
_TIME_SLICE_SECONDS = 0.01


class Interner(Generic[T]):
    def __init__(self) -> None:
        self._latest_by_owner: dict[str, T] = {}

    def compact(self, fresh: T) -> T:
        """Makes a newly parsed object share its equal parts with the last one of its controller."""
        owner = _owner(fresh)
        if sibling := self._latest_by_owner.get(owner):
            _share(fresh, sibling)
        self._latest_by_owner[owner] = fresh
        return fresh

    def forget(self, gone: T) -> None:
        self._latest_by_owner.pop(_owner(gone), None)


def _owner(about: T) -> str:
    owners = about.metadata.owner_references
    return owners[0].uid if owners and owners[0].controller else ""


def _share(fresh: object, sibling: object) -> object:
    """Returns the sibling's value if the two are equal, and otherwise the fresh one with its equal parts shared."""
    if fresh is sibling or type(fresh) is not type(sibling):
        return fresh
    if isinstance(fresh, BaseModel) and isinstance(sibling, BaseModel):
        return _share_model(fresh, sibling)
    if isinstance(fresh, tuple) and isinstance(sibling, tuple) and len(fresh) == len(sibling):
        members = tuple(map(_share, fresh, sibling))
        return sibling if all(ours is theirs for ours, theirs in zip(members, sibling, strict=True)) else members
    return sibling if fresh == sibling else fresh


def _share_model(fresh: BaseModel, sibling: BaseModel) -> BaseModel:
    ours, theirs = vars(fresh), vars(sibling)
    same = fresh.model_fields_set == sibling.model_fields_set
    if same:
        object.__setattr__(fresh, "__pydantic_fields_set__", sibling.model_fields_set)
    for name in ours.keys() & theirs.keys():
        if ours[name] is not theirs[name]:
            ours[name] = _share(ours[name], theirs[name])
            same = same and ours[name] is theirs[name]
    return sibling if same and fresh.model_extra == sibling.model_extra else fresh


class Informer(Generic[T]):
    def __init__(self, kube: KubeClient, kind: Kind[T], *, namespace: str = "", name: str = "") -> None:
        self.kind = kind
        self.objects: dict[str, T] = {}
        self.unreadable: dict[str, UnreadableObjectError] = {}
        # Whether the copy is following the API server. It is not before the first list, or during an outage.
        self.current = False
        # Leaves out changes to fields that Tenon does not read, such as a kubelet's heartbeat.
        self.changes = 0
        self._interner: Interner[T] = Interner()
        self._interrupted_at: float | None = None
        self._kube = kube
        self._namespace = namespace
        self._name = name
        self._fields = f"metadata.name={name}" if name else ""
        # The resource version up to which every change is in the copy. 0 before the first list.
        self._version = 0
        # By key, the versions of objects that arrived ahead of the watch.
        self._ahead: dict[str, int] = {}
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
                    self._version = 0
                    self._ahead.clear()
                log.warning("watch interrupted", kind=self.kind.name, error=str(error))
                delay = max(min(delay * 2, _LONGEST_RETRY_SECONDS), error.retry_after or 0)
            await asyncio.sleep(delay)

    def observe(self, fresh: T) -> None:
        """Stores an object that a direct call returned, unless the copy is at least as new."""
        wanted = not self._name or fresh.key == f"{self._namespace}/{self._name}"
        if wanted and (version := int(fresh.metadata.resource_version)) > max(
            self._version, self._ahead.get(fresh.key, 0)
        ):
            self._ahead[fresh.key] = version
            self._store(fresh.key, self._interner.compact(fresh))

    async def relist(self) -> None:
        """Brings the copy up to the present. The watch may be running meanwhile."""
        unreadable: list[UnreadableObjectError] = []
        known_before = self._version
        listing = await self._kube.list(
            self.kind,
            namespace=self._namespace,
            fields=self._fields,
            on_unreadable=unreadable.append,
            keep=self._interner.compact,
        )
        version = int(listing.resource_version)
        # A list that is older than what was known before it began comes from a restored etcd, and is believed.
        if known_before <= version <= self._version:
            return
        self._ahead = {key: ahead for key, ahead in self._ahead.items() if ahead > version >= known_before}
        listed = {each.key: each for each in listing.items}
        self.unreadable.clear()
        for key in (*(self.objects.keys() - listed.keys()), *listed):
            old, new = self.objects.get(key), listed.get(key)
            if key not in self._ahead and not (old and new and old.metadata == new.metadata):
                self._store(key, new)
        for error in unreadable:
            self._set_aside(error)
        self._version = version

    async def _watch(self) -> None:
        async with self._kube.watch(
            self.kind, str(self._version), namespace=self._namespace, fields=self._fields
        ) as events:
            self.current = True
            busy_seconds = 0.0
            async for event in events:
                began = time.monotonic()
                self._apply(event["type"], event["object"])
                busy_seconds += time.monotonic() - began
                # A burst arrives already buffered, and would hold the event loop to its end. Yielding after every
                # event would let the watch fall seconds behind whenever the loop is busy.
                if busy_seconds > _TIME_SLICE_SECONDS:
                    busy_seconds = 0
                    await asyncio.sleep(0)

    def _apply(self, change: str, raw: Json) -> None:
        if change == "ERROR":
            raise error_of_watch(raw)
        version = int(raw["metadata"]["resourceVersion"])
        if version <= self._version:
            return
        self._version = version
        if change == "BOOKMARK":
            return
        key = "/".join(filter(None, (raw["metadata"].get("namespace"), raw["metadata"]["name"])))
        if version < self._ahead.get(key, 0):
            return
        self._ahead.pop(key, None)
        try:
            self._store(key, None if change == "DELETED" else self._interner.compact(parse(self.kind, raw)))
        except UnreadableObjectError as error:
            self._set_aside(error)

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

    def __init__(self, kube: KubeClient, kind: Kind[T], recheck: timedelta, absence: str) -> None:
        super().__init__(kube, kind)
        self._recheck = recheck
        # What to tell the user while the kind is not served.
        self.absence = absence
        self.served = True

    async def relist(self) -> None:
        try:
            await super().relist()
            self.served = True
        except KubeError as error:
            if error.status != 404:
                raise
            if self.served:
                log.warning("kind is not served", kind=self.kind.name, effect=self.absence)
            self.served = False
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
            self._version = 0
