"""The HTTP side of the stand-in: the ledger, the token, rate limits and faults, in the order a request meets them."""

import json
import secrets
import socket
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

from aiohttp import web

from sandbox.linode.account import Account
from sandbox.linode.faults import Failure, Faults, HeldReply, HeldRequest, LostReply, ShortListing
from sandbox.linode.listing import filtered, page_of
from sandbox.linode.operations import OPERATIONS
from sandbox.linode.rate_limits import documented_limits
from sandbox.linode.refusals import Refusal, not_found
from sandbox.linode.routing import Operation, Request
from sandbox.servers.ports import LOOPBACK


@dataclass
class Call:
    at: float
    method: str
    path: str
    operation: str
    body: Any
    status: int | None = None
    """None until the outcome is decided. A reply that is then held or lost still has its status."""
    decided_at: float | None = None
    """Later than `at` for a request that was held."""


class Server:
    def __init__(self, account: Account) -> None:
        self.url = ""
        self.token = secrets.token_hex(32)
        self.ledger: list[Call] = []
        self.faults = Faults()
        self.rate_limits = documented_limits()
        self._account = account
        app = web.Application()
        for version in ("/v4", "/v4beta"):
            for operation in OPERATIONS:
                app.router.add_route(operation.method, version + operation.path, partial(self._serve, operation))
        app.router.add_route("*", "/{path:.*}", self._serve_unknown)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)

    async def start(self) -> None:
        await self._runner.setup()
        listener = socket.create_server((LOOPBACK, 0))
        await web.SockSite(self._runner, listener, backlog=1024).start()
        self.url = f"http://{LOOPBACK}:{listener.getsockname()[1]}"

    async def stop(self) -> None:
        await self._runner.cleanup()

    async def _serve_unknown(self, request: web.Request) -> web.Response:
        self.ledger.append(Call(time.time(), request.method, request.path, "unknown", None, 404))
        return _refuse(not_found())

    async def _serve(self, operation: Operation, request: web.Request) -> web.Response:
        call = Call(time.time(), request.method, request.path, operation.name, _parse(await request.read()))
        self.ledger.append(call)
        held_request = self.faults.take(HeldRequest, call.operation, call.body)
        if held_request and not await held_request.wait():
            return _hang_up(request)
        reply = self._answer(operation, request, call)
        call.status, call.decided_at = reply.status, time.time()
        if reply.status != 200:
            return reply
        # Both of these promise that the call took effect, so a refused one does not use them up.
        held_reply = self.faults.take(HeldReply, call.operation, call.body)
        if (held_reply and not await held_reply.wait()) or self.faults.take(LostReply, call.operation, call.body):
            return _hang_up(request)
        return reply

    def _answer(self, operation: Operation, request: web.Request, call: Call) -> web.Response:
        credentials = request.headers.get("Authorization")
        if credentials != f"Bearer {self.token}" and not (operation.public and credentials is None):
            return _refuse(Refusal(401, "Invalid Token"), {"X-OAuth-Scopes": "unknown"})
        if not _is_allowed(operation, self._account.scopes.split()):
            return _refuse(Refusal(401, "Your OAuth token is not authorized to use this endpoint."))
        if failure := self.faults.take(Failure, call.operation, call.body):
            return _fail(failure)
        usual = self.rate_limits["general" if operation.filterable is None else "paged"]
        admitted, headers = self.rate_limits.get(operation.name, usual).admit()
        if not admitted:
            return _refuse(Refusal(429, "Too many requests"), headers)
        try:
            return web.json_response(
                self._perform(operation, request, call), headers=headers | {"X-OAuth-Scopes": self._account.scopes}
            )
        except Refusal as refusal:
            return _refuse(refusal, headers)

    def _perform(self, operation: Operation, request: web.Request, call: Call) -> Any:
        if not isinstance(call.body, dict):
            raise Refusal(400, "Invalid JSON")
        result = operation.handle(Request(self._account, request.match_info, call.body))
        if operation.filterable is None:
            return result
        if self.faults.take(ShortListing, call.operation, call.body):
            result = result[:1]
        wanted, fold_tags = request.headers.get("X-Filter"), self._account.assume.tag_filter_ignores_case
        return page_of(filtered(result, wanted, operation.filterable, fold_tags=fold_tags), request.query)


def _is_allowed(operation: Operation, scopes: list[str]) -> bool:
    if "*" in scopes:
        return True
    if operation.method != "GET":
        return ("lke:read_write" if operation.path.startswith("/lke") else "linodes:read_write") in scopes
    return not operation.read_scope or any(scope.startswith(f"{operation.read_scope}:") for scope in scopes)


def _parse(content: bytes) -> Any:
    try:
        return json.loads(content or b"{}")
    except ValueError:
        return content


def _refuse(refusal: Refusal, headers: dict[str, str] | None = None) -> web.Response:
    return web.json_response(refusal.to_json(), status=refusal.status, headers=headers)


def _fail(failure: Failure) -> web.Response:
    if not failure.html:
        return _refuse(Refusal(failure.status, failure.reason), dict(failure.headers))
    page = f"<html><body><h1>{failure.status} {failure.reason}</h1></body></html>"
    headers = {"Server": "nginx", **failure.headers}
    return web.Response(status=failure.status, text=page, content_type="text/html", headers=headers)


def _hang_up(request: web.Request) -> web.Response:
    if request.transport:
        request.transport.abort()
    return web.Response(status=503)
