"""A way to the sandbox's API server on which the watch of pods can be held back while every read stays live."""

import asyncio
import base64
import json
import ssl
from contextlib import asynccontextmanager, suppress

import aiohttp
import yaml
from aiohttp import web


@asynccontextmanager
async def stale_pod_watch(sandbox, directory):
    """Yields a kubeconfig, and an event: while that is clear, no change of a pod reaches a watcher."""
    config = yaml.safe_load(sandbox.control_plane.kubeconfig.read_text())
    cluster = config["clusters"][0]["cluster"]
    authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
    server, trust = cluster["server"], ssl.create_default_context(cadata=authority)
    flowing = asyncio.Event()
    flowing.set()

    async def forward(request):
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type", "Accept")}
        held = request.path == "/api/v1/pods" and "watch" in request.query
        url, body = server + request.path_qs, await request.read()
        async with session.request(request.method, url, headers=headers, data=body, ssl=trust) as upstream:
            reply = web.StreamResponse(status=upstream.status)
            with suppress(ConnectionError):
                await reply.prepare(request)
                async for chunk in upstream.content.iter_any():
                    if held:
                        await flowing.wait()
                    await reply.write(chunk)
        return reply

    application = web.Application()
    application.router.add_route("*", "/{path:.*}", forward)
    runner, port = web.AppRunner(application, shutdown_timeout=0.1), sandbox.free_port()
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{port}"}
    kubeconfig = directory / "stale.kubeconfig"
    kubeconfig.write_text(json.dumps(config))
    async with aiohttp.ClientSession() as session:
        try:
            yield str(kubeconfig), flowing
        finally:
            await runner.cleanup()
