"""Raw calls through the `kubernetes` package's asyncio client. Its typed models cost four times the time to parse."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Generic

import aiohttp
from aiolimiter import AsyncLimiter
from pydantic import ValidationError

from activities.clients.kube.credentials import Credentials
from activities.clients.kube.errors import (
    LONGEST_WAIT_SECONDS,
    KubeError,
    ThrottledError,
    UnreadableObjectError,
    error_of_reply,
)
from activities.clients.kube.kinds import PODS, Kind, T
from activities.clients.telemetry.instruments import kube_call
from domain.apis.meta import Json, KubeObject, NamespacedObject
from domain.apis.pod import Pod

_CALL_TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=5)
# Sooner than the client gives up, so that a webhook that hangs gives a reply about that object, and not silence.
_WRITE_TIMEOUT = {"timeout": "20s"}
# Short, since a connection that has died without closing shows only by not ending on time.
_WATCH_SECONDS = 40
_WATCH_TIMEOUT = aiohttp.ClientTimeout(total=_WATCH_SECONDS + 10, sock_connect=5)
# A page of pods takes 100 kB a pod while it is being read.
_PAGE_SIZE = 250
_CONFLICT_RETRIES = 8

_Body = Json | list[Json] | None
OnUnreadable = Callable[[UnreadableObjectError], None]
OnWrite = Callable[[KubeObject | None, KubeObject], None]


@dataclass(frozen=True)
class Listing(Generic[T]):
    items: list[T]
    resource_version: str


def parse(kind: Kind[T], raw: Json) -> T:
    try:
        return kind.model.model_validate(raw)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        fault = f"{'.'.join(map(str, first['loc']))}: {first['msg'].removeprefix('Value error, ')}"
        raise UnreadableObjectError(kind.name, outline(raw), fault) from None


def outline(raw: Json) -> KubeObject:
    """Parses only the metadata, which the API server has validated."""
    model = NamespacedObject if raw["metadata"].get("namespace") else KubeObject
    return model.model_validate({"metadata": raw["metadata"]})


class KubeClient:
    def __init__(self, credentials: Credentials, qps: float, burst: int) -> None:
        self._credentials = credentials
        self._limiter = AsyncLimiter(burst, burst / qps)
        self._no_eviction_before = 0.0
        self.host, self.context = credentials.host, credentials.context
        # Called with an object's state before and after each create and patch that this client wins.
        self.on_write: OnWrite = lambda _old, _new: None
        # Called with each object that the API server returns to a get, list, create or patch.
        self.on_object: Callable[[Kind[Any], Any], None] = lambda _kind, _object: None

    @classmethod
    async def connect(
        cls, kubeconfig: str | None, *, context: str | None = None, qps: float = 200, burst: int = 300
    ) -> "KubeClient":
        return cls(await Credentials.load(kubeconfig, context), qps, burst)

    async def close(self) -> None:
        await self._credentials.close()

    async def get(self, kind: Kind[T], key: str) -> T | None:
        try:
            return self._received(kind, await self._call("GET", kind.path(key)))
        except KubeError as error:
            # A kind that is not being served gives 404 too, but without naming the object.
            if error.status != 404 or f'"{key.rpartition("/")[2]}" not found' not in str(error):
                raise
            return None

    async def list(
        self,
        kind: Kind[T],
        *,
        namespace: str = "",
        fields: str = "",
        on_unreadable: OnUnreadable | None = None,
        keep: Callable[[T], T] | None = None,
    ) -> Listing[T]:
        """Lists every page. Without `on_unreadable`, an unreadable object fails the list rather than seem absent."""
        items, query = [], {"limit": str(_PAGE_SIZE), "fieldSelector": fields}
        while True:
            page = await self._call("GET", kind.collection(namespace), query=query)
            for raw in page["items"] or ():
                try:
                    items.append(keep(parse(kind, raw)) if keep else self._received(kind, raw))
                except UnreadableObjectError as error:
                    if on_unreadable is None:
                        raise
                    on_unreadable(error)
            if not page["metadata"].get("continue"):
                return Listing(items, page["metadata"]["resourceVersion"])
            query["continue"] = page["metadata"]["continue"]

    async def pods_on(self, node_name: str) -> tuple[Pod, ...]:
        return tuple((await self.list(PODS, fields=f"spec.nodeName={node_name}")).items)

    async def create(self, kind: Kind[T], manifest: Json) -> T | None:
        """Returns the new object, or None if one of that name exists."""
        try:
            path = kind.collection(manifest["metadata"].get("namespace", ""))
            created = self._received(kind, await self._call("POST", path, body=manifest))
        except KubeError as error:
            if error.status != 409:
                raise
            return None
        self.on_write(None, created)
        return created

    async def patch(self, kind: Kind[T], seen: T, patch: Json, *, status: bool = False) -> T | None:
        """Patches by compare-and-set. Returns None if the object has changed or gone since it was seen."""
        metadata = {**patch.get("metadata", {}), "resourceVersion": seen.metadata.resource_version}
        path = kind.path(seen.key) + ("/status" if status else "")
        try:
            written = self._received(kind, await self._call("PATCH", path, body={**patch, "metadata": metadata}))
        except KubeError as error:
            if error.status not in (404, 409):
                raise
            return None
        self.on_write(seen, written)
        return written

    async def update(self, kind: Kind[T], seen: T, change: Callable[[T], Json], *, status: bool = False) -> T | None:
        """Applies `change`, asking it again whenever someone else wrote first. None if the object has gone."""
        current: T | None = seen
        for _ in range(_CONFLICT_RETRIES):
            if current is None or current.metadata.uid != seen.metadata.uid:
                return None
            patch = change(current)
            if not patch:
                return current
            if written := await self.patch(kind, current, patch, status=status):
                return written
            current = await self.get(kind, seen.key)
        raise KubeError(409, f"{kind.name} {seen.key} keeps changing")

    async def json_patch(self, kind: Kind[T], seen: T, operations: Sequence[Json]) -> T | None:
        """Patches whatever else has changed meanwhile. Returns None if the object has gone or an operation fails."""
        same_object = {"op": "test", "path": "/metadata/uid", "value": seen.metadata.uid}
        try:
            reply = await self._call("PATCH", kind.path(seen.key), body=[same_object, *operations])
        except KubeError as error:
            if error.status not in (404, 422):
                raise
            return None
        self.on_write(seen, written := self._received(kind, reply))
        return written

    async def delete(self, kind: Kind[T], seen: T, *, grace_seconds: int | None = None) -> None:
        await self._remove("DELETE", kind.path(seen.key), _delete_options(seen, grace_seconds))

    async def delete_unseen(self, kind: Kind[T], key: str) -> None:
        """Deletes whatever has that name, for a kind that Tenon may not read."""
        await self._remove("DELETE", kind.path(key), {})

    async def version(self) -> str:
        return str((await self._call("GET", "/version"))["gitVersion"])

    async def evict(self, pod: Pod, *, if_unchanged: bool = False) -> bool:
        """Returns False if the pod had already gone or changed. Raises KubeError if a PodDisruptionBudget refuses.

        It never waits, or a pause that was set meanwhile would go unheeded. Until the end of a Retry-After it
        raises ThrottledError without asking.
        """
        if (seconds_left := self._no_eviction_before - time.monotonic()) > 0:
            raise ThrottledError(seconds_left)
        options = _delete_options(pod, None)
        if if_unchanged:
            options["preconditions"]["resourceVersion"] = pod.metadata.resource_version
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": options,
        }
        try:
            return await self._remove("POST", f"{PODS.path(pod.key)}/eviction", eviction, wait=False)
        except ThrottledError as error:
            self._no_eviction_before = time.monotonic() + (error.retry_after or 0)
            raise

    @asynccontextmanager
    async def watch(
        self, kind: Kind[T], since: str, *, namespace: str = "", fields: str = ""
    ) -> AsyncIterator[AsyncIterator[Json]]:
        """Yields the raw events after a resource version, until the server closes the connection."""
        query = {
            "watch": "true",
            "resourceVersion": since,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(_WATCH_SECONDS),
            "fieldSelector": fields,
        }
        async with self._request("GET", kind.collection(namespace), query, None, _WATCH_TIMEOUT) as response:
            yield (json.loads(line) async for line in response.content)

    def _received(self, kind: Kind[T], raw: Json) -> T:
        self.on_object(kind, parsed := parse(kind, raw))
        return parsed

    async def _remove(self, method: str, path: str, body: Json, *, wait: bool = True) -> bool:
        try:
            await self._call(method, path, body=body, wait=wait)
        except KubeError as error:
            # 409 is the UID precondition: the name now belongs to another object.
            if error.status not in (404, 409):
                raise
            return False
        return True

    async def _call(
        self, method: str, path: str, *, query: Mapping[str, str] = {}, body: _Body = None, wait: bool = True
    ) -> Json:
        """With `wait`, honours Retry-After where the request is sure to have had no effect."""
        query = query if method == "GET" else {**query, **_WRITE_TIMEOUT}
        seconds_left: float = LONGEST_WAIT_SECONDS if wait else 0
        while True:
            try:
                with kube_call(method, path) as call:
                    async with self._request(method, path, query, body, _CALL_TIMEOUT) as response:
                        call.status = response.status
                        reply: Json = json.loads(await response.read())
                        return reply
            except KubeError as error:
                repeatable = isinstance(error, ThrottledError) or (method, error.status) == ("GET", 503)
                if not repeatable or error.retry_after is None or error.retry_after > seconds_left:
                    raise
                seconds_left -= error.retry_after
                await asyncio.sleep(error.retry_after)

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, query: Mapping[str, str], body: _Body, timeout: aiohttp.ClientTimeout
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        patch_type = "merge" if isinstance(body, dict) else "json"
        content_type = f"application/{patch_type}-patch+json" if method == "PATCH" else "application/json"
        for may_renew in (True, False):
            await self._limiter.acquire()
            async with self._credentials.current() as login:
                _, url, headers, _, _ = await login.api.param_serialize(
                    method,
                    path,
                    query_params=[(name, value) for name, value in query.items() if value],
                    header_params={"Accept": "application/json", "Content-Type": content_type},
                    auth_settings=["BearerToken"],
                )
                try:
                    reply = await login.api.call_api(method, url, headers, body, _request_timeout=timeout)
                    async with reply.response as response:
                        if response.status < 400:
                            yield response
                            return
                        asked_wait = response.headers.get("Retry-After")
                        refusal = error_of_reply(response.status, asked_wait, await response.read())
                except (aiohttp.ClientError, OSError, json.JSONDecodeError) as error:
                    cause = str(error) or "timed out"
                    raise KubeError(0, f"no answer from Kubernetes at {self.host}: {cause}") from error
            if not (refusal.status == 401 and may_renew and await self._credentials.renew(login)):
                raise refusal


def _delete_options(seen: KubeObject, grace_seconds: int | None) -> Json:
    options: Json = {"preconditions": {"uid": seen.metadata.uid}}
    return options if grace_seconds is None else {**options, "gracePeriodSeconds": grace_seconds}
