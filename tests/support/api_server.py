"""A scripted API server on loopback, for the replies that a real one gives only under load or while it restarts."""

import asyncio
import json
import ssl
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from activities.clients.kube.client import KubeClient
from sandbox.servers.keys import write_keys


@dataclass(frozen=True)
class Received:
    method: str
    path: str
    is_watch: bool
    token: str
    at: float


def refusal(code, message, *, retry_after=None, **details):
    headers = {"Retry-After": retry_after} if retry_after else {}
    status = {"kind": "Status", "code": code, "message": message, "details": details}
    return web.json_response(status, status=code, headers=headers)


def throttled(retry_after="1"):
    """As API Priority and Fairness answers: in plain text."""
    return web.Response(
        status=429, text="Too many requests, please try again later.\n", headers={"Retry-After": retry_after}
    )


class ApiServer:
    """Gives the `replies` in turn. After those it lists `items`, and keeps watches open in `watches`."""

    def __init__(self, directory):
        self.directory, self.kubeconfig = directory, directory / "kubeconfig"
        self.replies, self.items, self.requests, self.watches = [], [], [], []
        self.accepts = lambda token: True

    async def __aenter__(self):
        write_keys(self.directory)
        tls = self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(self.directory / "server.crt", self.directory / "server.key")
        application = web.Application()
        application.router.add_route("*", "/{path:.*}", self._answer)
        self._runner = web.AppRunner(application, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls).start()
        self.port = self._runner.addresses[0][1]
        self.write_kubeconfig({"token": "a-token"})
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def write_kubeconfig(self, user, *, current="mine", path=""):
        cluster = {"server": f"https://127.0.0.1:{self.port}{path}", "certificate-authority": "ca.crt"}
        users = {"mine": user, "other": {"token": "of-another-context"}}
        config = {
            "current-context": current,
            "clusters": [{"name": "scripted", "cluster": cluster}],
            "users": [{"name": name, "user": each} for name, each in users.items()],
            "contexts": [{"name": name, "context": {"cluster": "scripted", "user": name}} for name in users],
        }
        self.kubeconfig.write_text(json.dumps(config))

    @asynccontextmanager
    async def client(self, *, in_cluster=False):
        kube = await KubeClient.connect(None if in_cluster else str(self.kubeconfig))
        try:
            yield kube
        finally:
            await kube.close()

    @property
    def tokens(self):
        return [each.token for each in self.requests]

    async def _answer(self, request):
        token, is_watch = request.headers.get("Authorization", "").partition(" ")[2], "watch" in request.query
        if certificate := request.get_extra_info("peercert"):
            [[(_, token)]] = certificate["subject"]
        self.requests.append(Received(request.method, request.path, is_watch, token, time.monotonic()))
        if not self.accepts(token):
            return refusal(401, "Unauthorized")
        if self.replies:
            return self.replies.pop(0)
        if is_watch:
            stream = web.StreamResponse()
            await stream.prepare(request)
            self.watches.append(stream)
            await asyncio.Future()
        return web.json_response({"metadata": {"resourceVersion": "1"}, "items": self.items})
