"""`linode_api4`, used only through its raw calls: one request each, with a timeout, off the event loop.

Left to itself the SDK resends a POST up to six times, waits for ever, and makes requests when a field is read.
"""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import requests
from aiolimiter import AsyncLimiter
from linode_api4 import ApiError
from linode_api4 import LinodeClient as Sdk
from requests.adapters import HTTPAdapter

from activities.clients.telemetry.instruments import LINODE_QUEUE_SECONDS, linode_call
from activities.clients.telemetry.tracing import Call
from domain.apis.meta import Json
from domain.cloudprovider.errors import RateLimitedError, UnknownOutcomeError, classify

_THREADS = 16
_PAGE_SIZE = 500


class _TimeoutAdapter(HTTPAdapter):
    def __init__(self, seconds: float) -> None:
        super().__init__(max_retries=0)
        self._seconds = seconds

    def send(self, request: requests.PreparedRequest, *args: Any, **kwargs: Any) -> requests.Response:
        return super().send(request, *args, **{**kwargs, "timeout": self._seconds})


async def _take_turn(limit: AsyncLimiter) -> None:
    began = None if limit.has_capacity() else time.monotonic()
    await limit.acquire()
    if began is not None:
        LINODE_QUEUE_SECONDS.inc(time.monotonic() - began)


class LinodeClient:
    def __init__(self, base_url: str, token: str, timeout_seconds: float) -> None:
        self.base_url = base_url
        self.timeout_seconds = timeout_seconds
        # As Linode last reported them. Empty until it has.
        self.scopes: frozenset[str] = frozenset()
        self._token = token
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="linode")
        self._per_thread = threading.local()
        # Linode allows 200 paged reads and 1,600 other calls a minute. A bucket passes its size plus its refill.
        self._paged_limit = AsyncLimiter(60, 30)
        self._general_limit = AsyncLimiter(400, 24)
        self._throttled_until = 0.0

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def call(self, method: str, path: str, body: Json | None = None, *, send_by: float | None = None) -> Json:
        """With `send_by`, a time.time(), the call is dropped rather than sent late."""
        await _take_turn(self._general_limit)
        return await self._send(method, path, send_by, data=body)

    async def list(self, path: str, filters: Json | None = None) -> list[Json]:
        """Every row, or an error. There is no cursor, so a list that changes between pages can skip a row."""
        rows: dict[object, Json] = {}
        totals, page, pages = set(), 1, 1
        while page <= pages:
            await _take_turn(self._paged_limit)
            reply = await self._send("get", f"{path}?page={page}&page_size={_PAGE_SIZE}", None, filters=filters)
            try:
                rows.update((row["id"], row) for row in reply["data"])
                totals.add(reply["results"])
                page, pages = page + 1, int(reply["pages"])
            except (KeyError, TypeError, ValueError) as error:
                raise UnknownOutcomeError(f"Linode's list of {path} is not in its usual form") from error
        if totals != {len(rows)}:
            raise UnknownOutcomeError(f"Linode's list of {path} was incomplete")
        return list(rows.values())

    async def _send(self, method: str, path: str, send_by: float | None, **arguments: Json | None) -> Json:
        with linode_call(method, path) as call:
            return await asyncio.get_running_loop().run_in_executor(
                self._threads, lambda: self._send_now(call, path, send_by, arguments)
            )

    def _send_now(self, call: Call, path: str, send_by: float | None, arguments: dict[str, Json | None]) -> Json:
        if (seconds := self._throttled_until - time.monotonic()) > 0:
            raise RateLimitedError("Linode has asked for a pause in calls", seconds)
        if send_by is not None and time.time() > send_by:
            raise RateLimitedError("the call waited too long in Tenon's queue of Linode calls", 1)
        call.status = 0
        try:
            reply = getattr(self._sdk(), call.method.lower())(path, **arguments)
        except ApiError as error:
            call.status = error.status
            failure = classify(error.status, error.json, error.response.headers)
            if isinstance(failure, RateLimitedError):
                self._throttled_until = time.monotonic() + failure.seconds
            raise failure from None
        except (requests.RequestException, ValueError, TypeError, AttributeError) as error:
            # The last three are the SDK tripping over a body that is not Linode's JSON.
            raise UnknownOutcomeError(
                f"no usable reply from Linode at {self.base_url} ({type(error).__name__})"
            ) from None
        # Linode has no other code for success.
        call.status = 200
        if isinstance(reply, list):
            # A region's availability comes as a bare array, or by some accounts as a page.
            return {"data": reply}
        if not isinstance(reply, dict):
            raise UnknownOutcomeError(f"no usable reply from Linode at {self.base_url}")
        return reply

    def _sdk(self) -> Sdk:
        # The SDK has no locks, so each thread has a client of its own.
        if not hasattr(self._per_thread, "sdk"):
            sdk = Sdk(self._token, base_url=self.base_url, user_agent="tenon", retry=False)
            for scheme in ("http://", "https://"):
                sdk.session.mount(scheme, _TimeoutAdapter(self.timeout_seconds))
            # The SDK drops the headers of a reply that succeeds.
            sdk.session.hooks["response"].append(self._note_scopes)
            self._per_thread.sdk = sdk
        return self._per_thread.sdk

    def _note_scopes(self, reply: requests.Response, **_: object) -> None:
        # A public listing says nothing of the token.
        private = "/lke/" in reply.url or "/linode/instances" in reply.url
        if reply.ok and private and (scopes := reply.headers.get("X-OAuth-Scopes")):
            self.scopes = frozenset(scopes.replace(",", " ").split())
