"""The worker at work: Temporal's poller, and the loops that feed it."""

import asyncio
from collections.abc import Callable, Coroutine
from datetime import timedelta
from typing import Self

from temporalio.service import RPCError
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from activities.clients.kube.leases import OtherController
from activities.clients.temporal import WorkflowClient
from activities.cluster import Services
from activities.disruption.activities import DisruptionActivities
from activities.disruption.scheduling_activities import SchedulingActivities
from activities.housekeeping.activities import HousekeepingActivities
from activities.nodeclaim.activities import NodeClaimActivities
from activities.nodeclaim.holding import hold_new_nodes
from worker.errors import UnreachableError
from worker.runtime.clients import Surroundings
from worker.runtime.connections import connect_temporal, load_from_kube, retry_until_deadline
from worker.runtime.interceptor import ActivitySurroundings
from worker.runtime.signaler import WatchSignaler
from worker.runtime.supervisor import Supervisor
from worker.settings import WorkerSettings
from worker.telemetry.reporter import Reporter
from workflows.disruption import DisruptionWorkflow
from workflows.housekeeping import HousekeepingWorkflow
from workflows.nodeclaim import NodeClaimWorkflow
from workflows.scheduling import SchedulingWorkflow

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


class Autoscaler:
    def __init__(self, services: Services, supervisor: Supervisor, rivals: OtherController, reporter: Reporter) -> None:
        self.services, self.supervisor, self.rivals, self.reporter = services, supervisor, rivals, reporter
        self._worker = _temporal_worker(services, rivals)

    @classmethod
    async def connect(cls, settings: WorkerSettings, seen: Surroundings) -> Self:
        patience = seen.timing.startup_wait
        rivals = OtherController(seen.kube, settings.leader_election_name)
        await retry_until_deadline(lambda: load_from_kube(rivals.load), patience)
        temporal = await retry_until_deadline(connect_temporal, patience)
        services = seen.services(
            WorkflowClient(temporal, settings.temporal_task_queue, seen.timing), settings.system_namespace
        )
        supervisor = Supervisor(services)
        await retry_until_deadline(lambda: _first_check(supervisor), patience)
        reporter = Reporter(
            seen.kube, rivals, settings.system_namespace, settings.metrics_port, seen.timing.supervision_period
        )
        await reporter.renew()
        return cls(services, supervisor, rivals, reporter)

    def loops(self) -> list[Coroutine[None, None, None]]:
        services = self.services
        return [
            self._worker.run(),
            WatchSignaler(services, self.supervisor.check_soon).run(),
            hold_new_nodes(services, self.rivals),
            self.rivals.follow(),
            services.events.deliver(),
            self.supervisor.supervise(),
            self.reporter.run(),
        ]

    def checks(self) -> list[Callable[[], str]]:
        return [lambda: self.supervisor.problem, lambda: self.rivals.rival]

    async def stop(self) -> None:
        # Polls to a Temporal that is down never end by themselves.
        await asyncio.wait([asyncio.create_task(self._worker.shutdown())], timeout=_LONGEST_SHUTDOWN_SECONDS)
        await asyncio.gather(self.services.events.flush(1), self.reporter.resign())


async def _first_check(supervisor: Supervisor) -> None:
    try:
        await supervisor.ensure()
    except RPCError as error:
        raise UnreachableError(f"Temporal would not start Tenon's workflows ({error}); check its health") from None


def _temporal_worker(services: Services, rivals: OtherController) -> Worker:
    groups = [
        kind(services)
        for kind in (NodeClaimActivities, SchedulingActivities, DisruptionActivities, HousekeepingActivities)
    ]
    return Worker(
        services.workflows.client,
        task_queue=services.workflows.task_queue,
        workflows=WORKFLOWS,
        activities=[getattr(group, name) for group in groups for name in vars(type(group)) if not name.startswith("_")],
        workflow_runner=WORKFLOW_RUNNER,
        interceptors=[ActivitySurroundings(rivals, services.cache)],
        graceful_shutdown_timeout=_GRACE,
        # Every node may be waiting in its opening step at once, and that must not delay a launch.
        max_concurrent_activities=services.options.max_nodes + 100,
        # How long a workflow stays with a worker that has died before another takes it.
        sticky_queue_schedule_to_start_timeout=services.timing.heartbeat / 2,
    )
