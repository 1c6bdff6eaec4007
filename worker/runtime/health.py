"""`/healthz`, which says that the process runs, and `/readyz`, which says whether it can do its job."""

import os
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from aiohttp import web

from worker.errors import UserError


class Readiness:
    def __init__(self) -> None:
        # Each returns what is wrong, or nothing.
        self.checks: list[Callable[[], str]] = [lambda: "starting"]

    def problems(self) -> list[str]:
        return [problem for check in self.checks if (problem := check())]


def serve_health(host: str, port: int, readiness: Readiness) -> AbstractAsyncContextManager[None]:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        problems = readiness.problems()
        return web.Response(status=503 if problems else 200, text="\n".join(problems or ["ok"]) + "\n")

    return listen(host, port, "HEALTH_PROBE_PORT", [web.get("/healthz", healthz), web.get("/readyz", readyz)])


@asynccontextmanager
async def listen(host: str, port: int, setting: str, routes: Iterable[web.RouteDef]) -> AsyncIterator[None]:
    application = web.Application()
    application.add_routes(routes)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise UserError(f"cannot listen on {host}:{port} ({cause}); set {setting} or HEALTH_PROBE_HOST") from None
        yield
    finally:
        await runner.cleanup()
