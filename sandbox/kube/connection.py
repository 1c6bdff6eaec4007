"""HTTP to the API server, with every failure turned into one error type."""

import asyncio
import json
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import aiohttp

Object = dict[str, Any]
Result = TypeVar("Result")

JSON = "application/json"
RETRY_SECONDS = 0.25
REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=60)
STREAM_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=10)


class KubeError(Exception):
    """A refusal by the API server. One that cannot be reached counts as 503."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status
        self.message = message

    @property
    def is_passing(self) -> bool:
        return self.status == 429 or self.status >= 500


class Connection:
    def __init__(self, *, authority: Path, token: str) -> None:
        self.url = ""
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=authority), limit=64),
            headers={"Authorization": f"Bearer {token}", "Accept-Encoding": "identity", "User-Agent": "tenon-sandbox"},
        )

    async def close(self) -> None:
        await self._session.close()

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = JSON,
        accept: str = JSON,
    ) -> Object:
        data = None if body is None else json.dumps(body)
        headers = {"Content-Type": content_type, "Accept": accept}
        async with self._open(
            method, path, data=data, params=params, headers=headers, timeout=REQUEST_TIMEOUT
        ) as reply:
            return await _parsed(reply)

    async def stream(self, path: str, params: Mapping[str, str]) -> AsyncIterator[Object]:
        async with self._open("GET", path, params=params, timeout=STREAM_TIMEOUT) as reply:
            # Split by hand, because an object can be longer than aiohttp's longest line.
            unfinished = b""
            async for chunk in reply.content.iter_any():
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for line in lines:
                    yield json.loads(line)

    @asynccontextmanager
    async def _open(self, method: str, path: str, **options: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with self._session.request(method, self.url + path, **options) as reply:
                if reply.status >= 400:
                    raise KubeError(reply.status, (await _parsed(reply)).get("message", ""))
                yield reply
        except (aiohttp.ClientError, OSError) as error:
            raise KubeError(503, f"the API server cannot be reached: {error!r}") from error


async def _parsed(reply: aiohttp.ClientResponse) -> Object:
    content = await reply.read()
    parsed: Object = (
        json.loads(content) if reply.content_type == JSON else {"message": content.decode(errors="replace")}
    )
    return parsed


async def persistently(call: Callable[[], Awaitable[Result]], *, ignoring: tuple[int, ...] = ()) -> Result | None:
    """Repeats a call through an outage of the API server, as a kubelet does. An ignored status gives None."""
    while True:
        try:
            return await call()
        except KubeError as error:
            if error.status in ignoring:
                return None
            if not error.is_passing:
                raise
        await asyncio.sleep(RETRY_SECONDS)
