"""`tenon worker`: connect, wire everything together, and run until told to stop."""

import asyncio
import logging
import signal
import sys
from contextlib import AsyncExitStack, suppress
from datetime import timedelta

import structlog
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter
from temporalio.service import RPCError
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from activities.claims.activities import ClaimActivities
from activities.claims.holding import hold_new_nodes
from activities.directory import Directory
from activities.disruption.activities import DisruptionActivities
from activities.housekeeping.activities import HousekeepingActivities
from activities.kube.cache import ClusterCache
from activities.kube.events import EventRecorder
from activities.kube.state_store import StateStore
from activities.linode.client import LinodeClient
from activities.scheduling.activities import SchedulingActivities
from activities.services import Services
from worker.connections import connect_kube, connect_temporal, load_cluster, patiently
from worker.discovery import check_same_cluster, discover
from worker.errors import UnreachableError, UserError
from worker.health import Readiness, serve_health
from worker.interceptor import ActivitySurroundings
from worker.relay import Relay
from worker.settings import WorkerSettings
from worker.supervisor import Supervisor
from workflows.disruption import DisruptionWorkflow
from workflows.housekeeping import HousekeepingWorkflow
from workflows.nodeclaim import NodeClaimWorkflow
from workflows.scheduling import SchedulingWorkflow

log = structlog.get_logger()

WORKFLOWS = (SchedulingWorkflow, HousekeepingWorkflow, NodeClaimWorkflow, DisruptionWorkflow)
# These hold no state, and importing them afresh for every workflow would cost five times its start.
WORKFLOW_RUNNER = SandboxedWorkflowRunner(
    restrictions=SandboxRestrictions.default.with_passthrough_modules(
        "domain", "activities", "pydantic_core", "annotated_types"
    )
)

# Long enough for a create call in flight to be recorded, and within Kubernetes' usual 30 s.
_GRACE = timedelta(seconds=15)
_LONGEST_SHUTDOWN_SECONDS = 20
# Planning runs in a thread. At Python's default of 5 ms, each of a launch's many small steps would queue behind it.
_THREAD_SWITCH_SECONDS = 0.0005


async def run_worker(settings: WorkerSettings) -> None:
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    _forward_temporal_logs()
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    readiness = Readiness()
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(serve_health(settings.health_probe_host, settings.health_probe_port, readiness))
        starting = asyncio.create_task(_start(settings, stack))
        await _first_of(starting, stop)
        if not starting.done():
            starting.cancel()
            with suppress(asyncio.CancelledError):
                await starting
            return
        await _serve(*starting.result(), readiness, stop)
    log.info("stopped")


async def _start(settings: WorkerSettings, stack: AsyncExitStack) -> tuple[Services, Supervisor]:
    timing = settings.timing
    kube = await connect_kube(settings)
    stack.push_async_callback(kube.close)
    linode = LinodeClient(
        settings.linode_base_url, settings.linode_token.get_secret_value(), settings.linode_client_timeout
    )
    stack.callback(linode.close)
    lke, plans = await patiently(lambda: discover(linode, settings), timing.startup_wait)
    cache = ClusterCache(kube, settings.system_namespace, settings.gates, timing.crd_period)
    await patiently(lambda: load_cluster(cache), timing.startup_wait)
    await patiently(lambda: check_same_cluster(lke, cache.nodes.objects.values()), timing.startup_wait)
    if settings.system_namespace not in cache.namespaces.objects:
        raise UserError(f"SYSTEM_NAMESPACE: the cluster has no namespace {settings.system_namespace!r}; create it")
    services = Services(
        kube=kube,
        cache=cache,
        events=EventRecorder(kube),
        state=StateStore(kube, settings.system_namespace),
        lke=lke,
        plans=plans,
        workflows=Directory(
            await patiently(connect_temporal, timing.startup_wait), settings.temporal_task_queue, timing
        ),
        timing=timing,
        options=settings.scheduling_options(lke=plans.catalog.lke),
        gates=settings.gates,
    )
    supervisor = Supervisor(services)
    await patiently(lambda: _first_check(supervisor), timing.startup_wait)
    return services, supervisor


async def _first_check(supervisor: Supervisor) -> None:
    try:
        await supervisor.ensure()
    except RPCError as error:
        raise UnreachableError(f"Temporal would not start Tenon's workflows ({error}); check its health") from None


async def _serve(services: Services, supervisor: Supervisor, readiness: Readiness, stop: asyncio.Event) -> None:
    worker = _temporal_worker(services)
    relay = Relay(services, supervisor.check_soon)
    working = asyncio.create_task(worker.run())
    # The relay before the watches, so that it hears their first event.
    helpers = [
        asyncio.create_task(each)
        for each in (
            relay.run(),
            hold_new_nodes(services),
            services.cache.follow(),
            services.events.deliver(),
            supervisor.supervise(),
            _follow_linode(services),
        )
    ]
    readiness.checks = [
        lambda: "stopping" if stop.is_set() else "",
        lambda: "" if services.cache.current else "the watches on Kubernetes are interrupted",
        lambda: supervisor.problem,
    ]
    log.info("started", cluster=services.lke.cluster.label, region=services.lke.cluster.region)
    try:
        await _first_of(working, stop, *helpers)
        for task in (working, *helpers):
            if task.done():
                task.result()
    finally:
        log.info("stopping")
        # Polls to a Temporal that is down never end by themselves.
        await asyncio.wait([asyncio.create_task(worker.shutdown())], timeout=_LONGEST_SHUTDOWN_SECONDS)
        await services.events.flush(1)
        for task in helpers:
            task.cancel()
        await asyncio.wait(helpers)


async def _follow_linode(services: Services) -> None:
    """Here rather than in a workflow, since every replica needs a copy of its own."""
    while True:
        await asyncio.sleep(min(services.timing.supervision_period, services.timing.dry_run_period).total_seconds())
        await services.plans.refresh(services.timing)


def _temporal_worker(services: Services) -> Worker:
    groups = [
        kind(services) for kind in (ClaimActivities, SchedulingActivities, DisruptionActivities, HousekeepingActivities)
    ]
    return Worker(
        services.workflows.client,
        task_queue=services.workflows.task_queue,
        workflows=WORKFLOWS,
        activities=[getattr(group, name) for group in groups for name in vars(type(group)) if not name.startswith("_")],
        workflow_runner=WORKFLOW_RUNNER,
        interceptors=[ActivitySurroundings()],
        graceful_shutdown_timeout=_GRACE,
        # Every node may be waiting in its opening step at once, and that must not delay a launch.
        max_concurrent_activities=services.options.max_nodes + 100,
        # How long a workflow stays with a worker that has died before another takes it.
        sticky_queue_schedule_to_start_timeout=services.timing.heartbeat / 2,
    )


async def _first_of(task: asyncio.Task[object], stop: asyncio.Event, *others: asyncio.Task[object]) -> None:
    stopping = asyncio.create_task(stop.wait())
    await asyncio.wait([task, stopping, *others], return_when=asyncio.FIRST_COMPLETED)
    stopping.cancel()


def _forward_temporal_logs() -> None:
    forwarding = LogForwardingConfig(logger=logging.getLogger("temporal"))
    logs = LoggingConfig(filter=TelemetryFilter(core_level="ERROR", other_level="ERROR"), forwarding=forwarding)
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=logs)))
