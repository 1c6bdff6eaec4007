"""The workers' way to the API server, on which watches can be held back, closed or silenced while reads stay live."""

import asyncio
import base64
import json
import ssl
from contextlib import contextmanager

import aiohttp
import yaml
from aiohttp import web

_FORWARDED = ("Authorization", "Content-Type", "Accept")
# So that an admission policy can tell the workers' writes from everyone else's.
_AS_TENON = {"Impersonate-User": "tenon", "Impersonate-Group": "system:masters"}
_EXPIRED = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old resource version"}}


class KubeProxy:
    def __init__(self, sandbox, directory):
        self.kubeconfig = directory / "proxy.kubeconfig"
        self.held_events = 0
        self.refusals = set()
        self._config = yaml.safe_load(sandbox.control_plane.kubeconfig.read_text())
        cluster = self._config["clusters"][0]["cluster"]
        self._server, self._port = cluster["server"], sandbox.free_port()
        self._trust = ssl.create_default_context(
            cadata=base64.b64decode(cluster["certificate-authority-data"]).decode()
        )
        self._stale, self._watches, self._silent = (), {}, set()
        self.token = self._config["users"][0]["user"]["token"]

    async def __aenter__(self):
        connector, timeout = aiohttp.TCPConnector(limit=0, ssl=self._trust), aiohttp.ClientTimeout(total=None)
        self._session = aiohttp.ClientSession(
            connector=connector, timeout=timeout, headers={"Accept-Encoding": "identity"}, read_bufsize=2**20
        )
        application = web.Application()
        application.router.add_route("*", "/{path:.*}", self._forward)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()
        self._config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{self._port}"}
        self.kubeconfig.write_text(json.dumps(self._config))
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        await self._session.close()

    @contextmanager
    def stale(self, *resources):
        self._stale = resources
        try:
            yield
        finally:
            self._stale = ()

    def silence(self, resource):
        """Makes the open watches of a resource deliver nothing more, and never end. Returns whether there were any."""
        chosen = {key for key, (request, _) in self._watches.items() if request.path.endswith(f"/{resource}")}
        for key in chosen:
            self._silent.add(self._watches.pop(key)[1])
        return bool(chosen)

    async def close_watches(self, *, expired):
        """Cuts them off, or ends them as the API server does when a version is too old. Returns how many."""
        watches, self._watches = self._watches, {}
        for request, reply in watches.values():
            if request.transport and expired and not request.transport.is_closing():
                await reply.write(json.dumps(_EXPIRED).encode() + b"\n")
            elif request.transport:
                request.transport.abort()
        return len(watches)

    async def _forward(self, request):
        headers = {name: request.headers[name] for name in _FORWARDED if name in request.headers} | _AS_TENON
        try:
            url, body = self._server + request.path_qs, await request.read()
            async with self._session.request(request.method, url, headers=headers, data=body) as upstream:
                if "watch" in request.query and upstream.status == 200:
                    return await self._stream(request, upstream)
                content = await upstream.read()
                if upstream.status in (403, 500):
                    self.refusals.add(content.decode())
                return web.Response(status=upstream.status, body=content, content_type=upstream.content_type)
        except (aiohttp.ClientError, ConnectionError):
            if request.transport:
                request.transport.abort()
            return web.Response(status=503)

    async def _stream(self, request, upstream):
        reply, resource = web.StreamResponse(), request.path.rpartition("/")[2]
        await reply.prepare(request)
        self._watches[id(request)] = request, reply
        try:
            async for line in upstream.content:
                self.held_events += resource in self._stale
                while resource in self._stale:
                    await asyncio.sleep(0.1)
                if reply not in self._silent:
                    await reply.write(line)
            if reply in self._silent:
                await asyncio.Event().wait()
        finally:
            self._watches.pop(id(request), None)
        return reply
