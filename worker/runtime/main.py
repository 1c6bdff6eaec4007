"""`tenon worker`: connects, serves the health probes, and runs the loops until it is told to stop."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress

import structlog
from aiohttp import web
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter

from worker.errors import UserError
from worker.runtime.wiring import Running, start
from worker.settings import WorkerSettings
from worker.telemetry.metrics import Metrics
from worker.telemetry.traces import sending_traces

log = structlog.get_logger()

# Planning runs in a thread. At Python's default of 5 ms, each of a launch's many small steps would queue behind it.
_THREAD_SWITCH_SECONDS = 0.0005
# At Python's default of 700, a listing's objects live to be old, and soon bring on a collection of the whole heap.
# At 5,000 pods that stops everything for a third of a second.
_NEW_OBJECTS_PER_COLLECTION = 20_000
# For Temporal's poller, which does not end while its server is down.
_LAST_WAIT_SECONDS = 2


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


async def run_worker(settings: WorkerSettings) -> None:
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    gc.set_threshold(_NEW_OBJECTS_PER_COLLECTION)
    _forward_temporal_logs()
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    readiness = Readiness()
    metrics = Metrics(observe_only=settings.observe_only, each_node=not settings.disable_cluster_state_observability)
    async with AsyncExitStack() as stack:
        stack.enter_context(sending_traces())
        host, routes = settings.health_probe_host, [web.get("/metrics", metrics.serve)]
        await stack.enter_async_context(serve_health(host, settings.health_probe_port, readiness))
        await stack.enter_async_context(listen(host, settings.metrics_port, "METRICS_PORT", routes))
        starting = asyncio.create_task(start(settings, stack, metrics))
        await _first_of(stop, starting)
        if not starting.done():
            starting.cancel()
            with suppress(asyncio.CancelledError):
                await starting
            return
        await _serve(starting.result(), readiness, stop)
    log.info("stopped")


async def _serve(running: Running, readiness: Readiness, stop: asyncio.Event) -> None:
    tasks = [asyncio.create_task(loop()) for loop in running.loops]
    readiness.checks = [lambda: "stopping" if stop.is_set() else "", *running.checks]
    try:
        await _first_of(stop, *tasks)
        for task in tasks:
            if task.done():
                task.result()
    finally:
        log.info("stopping")
        for step in running.stop:
            await step()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=_LAST_WAIT_SECONDS)


async def _first_of(stop: asyncio.Event, *tasks: asyncio.Task[object]) -> None:
    stopping = asyncio.create_task(stop.wait())
    await asyncio.wait([stopping, *tasks], return_when=asyncio.FIRST_COMPLETED)
    stopping.cancel()


def _forward_temporal_logs() -> None:
    forwarding = LogForwardingConfig(logger=logging.getLogger("temporal"))
    logs = LoggingConfig(filter=TelemetryFilter(core_level="ERROR", other_level="ERROR"), forwarding=forwarding)
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=logs)))
