"""`tenon worker`: connect, start the loops, and run until told to stop."""

import asyncio
import gc
import logging
import signal
import sys
from contextlib import AsyncExitStack, suppress

import structlog
from aiohttp import web
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter

from worker.runtime.autoscaler import Autoscaler
from worker.runtime.clients import Surroundings, look_around
from worker.runtime.health import Readiness, listen, serve_health
from worker.runtime.observer import Observer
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
        starting = asyncio.create_task(_start(settings, stack, metrics))
        await _first_of(stop, starting)
        if not starting.done():
            starting.cancel()
            with suppress(asyncio.CancelledError):
                await starting
            return
        await _serve(*starting.result(), readiness, stop)
    log.info("stopped")


async def _start(
    settings: WorkerSettings, stack: AsyncExitStack, metrics: Metrics
) -> tuple[Surroundings, Autoscaler | Observer]:
    seen = await look_around(settings, stack)
    metrics.watch(seen)
    role = Observer(seen) if settings.observe_only else await Autoscaler.connect(settings, seen)
    metrics.follow(role)
    return seen, role


async def _serve(seen: Surroundings, role: Autoscaler | Observer, readiness: Readiness, stop: asyncio.Event) -> None:
    acting = role if isinstance(role, Autoscaler) else None
    # The role's loops before the watches, so that they hear the first event.
    loops = role.loops() if isinstance(role, Autoscaler) else [role.run()]
    tasks = [asyncio.create_task(each) for each in (*loops, seen.cache.follow(), seen.follow_linode())]
    readiness.checks = [
        lambda: "stopping" if stop.is_set() else "",
        lambda: "" if seen.cache.current else "the watches on Kubernetes are interrupted",
        *(acting.checks() if acting else ()),
    ]
    log.info("started", cluster=seen.lke.cluster.label, region=seen.lke.cluster.region, observe_only=not acting)
    try:
        await _first_of(stop, *tasks)
        for task in tasks:
            if task.done():
                task.result()
    finally:
        log.info("stopping")
        if acting:
            await acting.stop()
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
