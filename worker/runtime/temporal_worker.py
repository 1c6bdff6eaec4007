"""What a replica does while it has the Lease: it polls Temporal, and runs the loops that feed the workflows.

Every lock, counter and rate limit in the worker is local to its process, and is enough because only the leader acts.
"""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import structlog
from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import (
    ActivityInboundInterceptor,
    ExecuteActivityInput,
    Interceptor,
    Worker,
    WorkflowInterceptorClassInput,
)
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from activities.clients.failures import Failures, describe
from activities.clients.kube.errors import KubeError
from activities.clients.kube.informer import Informer
from activities.clients.kube.leader_election import LeaderElector, OtherController
from activities.clients.telemetry import tracing
from activities.clients.telemetry.instruments import STEPS
from activities.clients.telemetry.tracing import lineage_of
from activities.clients.waiting import poll_until
from domain.apis.nodeclaim import NodeClaim
from domain.state.timing import Timing
from worker.errors import UnreachableError
from worker.runtime.connections import connect_temporal
from workflows.disruption import DisruptionWorkflow
from workflows.housekeeping import HousekeepingWorkflow
from workflows.migration import MigrationWorkflow
from workflows.nodeclaim import NodeClaimWorkflow
from workflows.pages import SignalMenu
from workflows.record import RecordWorkflow
from workflows.scheduling import SchedulingWorkflow

log = structlog.get_logger()

WORKFLOWS = (
    SchedulingWorkflow,
    HousekeepingWorkflow,
    NodeClaimWorkflow,
    DisruptionWorkflow,
    MigrationWorkflow,
    RecordWorkflow,
)
# These hold no state, and importing them afresh for every workflow would cost five times its start.
WORKFLOW_RUNNER = SandboxedWorkflowRunner(
    restrictions=SandboxRestrictions.default.with_passthrough_modules(
        "domain", "activities", "pydantic_core", "annotated_types"
    )
)

# Long enough for a create call in flight to be recorded, and within Kubernetes' usual 30 s.
_GRACE = timedelta(seconds=15)
_LONGEST_SHUTDOWN_SECONDS = 20
_SLOW_STEP_SECONDS = 50
_PAUSE_STEPS = ("save_pauses", "save_node_pause")

Loop = Callable[[], Coroutine[None, None, None]]


@dataclass
class StepInterceptor(Interceptor):
    elector: LeaderElector
    other: OtherController
    claims: Informer[NodeClaim]
    failures: Failures
    running: set[asyncio.Task[Any]] = field(default_factory=set)

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Inbound(next, self)

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> type[SignalMenu]:
        return SignalMenu


class _Inbound(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, outer: StepInterceptor) -> None:
        super().__init__(next)
        self._outer = outer

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        info, outcome = activity.info(), "failed"
        beating = asyncio.create_task(
            _heartbeat(info.heartbeat_timeout.total_seconds() / 3 if info.heartbeat_timeout else 3)
        )
        with (
            self._span(info, input.args) as ids,
            structlog.contextvars.bound_contextvars(workflow=info.workflow_id, step=info.activity_type, **ids),
        ):
            try:
                # A pause is the user's word, and must be in force by the time that the other controller stops.
                if info.activity_type not in _PAUSE_STEPS:
                    await self._outer.other.until_gone()
                if not self._outer.elector.is_leader:
                    raise _quiet("this replica is no longer the leader", "NotLeader")
                result = await self._watched(input, info.workflow_id or "", info.activity_type)
                outcome = "done"
                return result
            except asyncio.CancelledError:
                # No workflow cancels a step. Temporal has forgotten this one, or the worker no longer leads.
                outcome = "interrupted"
                raise _quiet("the step was interrupted", "Interrupted") from None
            finally:
                beating.cancel()
                STEPS.labels(info.activity_type, outcome).inc()

    async def _watched(self, input: ExecuteActivityInput, workflow_id: str, name: str) -> Any:
        """Runs the step, and reports it if it fails or takes too long."""
        failures, step = self._outer.failures, asyncio.create_task(self.next.execute_activity(input))
        self._outer.running.add(step)
        step.add_done_callback(self._outer.running.discard)
        slow = f"it has not finished in {_SLOW_STEP_SECONDS} s"
        alarm = asyncio.get_running_loop().call_later(_SLOW_STEP_SECONDS, failures.record, workflow_id, name, slow)
        try:
            result = await step
        except Exception as error:
            failures.record(workflow_id, name, message := describe(error))
            raise _quiet(message, type(error).__name__) from None
        finally:
            alarm.cancel()
        failures.clear(workflow_id, name)
        return result

    def _span(self, info: activity.Info, arguments: Sequence[object]) -> AbstractContextManager[dict[str, str]]:
        if not tracing.enabled():
            return nullcontext({})
        parent, matters = lineage_of(arguments[0] if arguments else None, self._outer.claims.objects)
        attributes: tracing.Attributes = {
            "temporal.workflow.id": info.workflow_id or "",
            "temporal.run.id": info.workflow_run_id or "",
            "temporal.attempt": info.attempt,
        }
        return tracing.step(f"{info.workflow_type}.{info.activity_type}", attributes, parent=parent, matters=matters)


def _quiet(message: str, kind: str) -> ApplicationError:
    return ApplicationError(message, type=kind, category=ApplicationErrorCategory.BENIGN)


async def _heartbeat(seconds: float) -> None:
    while True:
        await asyncio.sleep(seconds)
        activity.heartbeat()


@dataclass
class Leader:
    _interceptor: StepInterceptor
    _catch_up: Loop
    _activities: Sequence[Callable[..., object]]
    _loops: Sequence[Loop]
    _task_queue: str
    _max_nodes: int
    _timing: Timing
    _worker: Worker | None = None
    _stopping: bool = False

    def problem(self) -> str:
        """Says why the replica is not ready, if it has the Lease and does not poll yet."""
        polling = self._worker is not None and self._worker.is_running
        return "starting to lead" if self._interceptor.elector.is_leader and not polling else ""

    async def run(self) -> None:
        while await poll_until(lambda: self._interceptor.elector.is_leader) and not self._stopping:
            try:
                await self._lead()
            except (KubeError, UnreachableError) as error:
                log.warning("cannot lead yet", error=str(error))
                await asyncio.sleep(self._timing.poll.total_seconds())

    async def stop(self) -> None:
        """Lets the running steps end, and only then releases the Lease."""
        self._stopping = True
        await self._stop_polling()
        await self._interceptor.elector.resign()

    async def _lead(self) -> None:
        await self._catch_up()
        worker = self._worker = self._new_worker(await connect_temporal())
        log.info("leading")
        polling, lost = (
            asyncio.create_task(worker.run()),
            poll_until(lambda: not self._interceptor.elector.is_leader, every=0.2),
        )
        others = [asyncio.create_task(each) for each in (lost, *(loop() for loop in self._loops))]
        try:
            ended, _ = await asyncio.wait([polling, *others], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in (*others, *self._interceptor.running):
                task.cancel()
        if polling in ended and polling.exception():
            self._worker = None
            raise UnreachableError(f"could not poll Temporal: {polling.exception()}")
        for task in ended:
            task.result()
        if not self._stopping:
            log.warning("no longer leading, as Kubernetes or Temporal has not answered for too long")
            await self._stop_polling()

    async def _stop_polling(self) -> None:
        if self._worker:
            # Polls to a Temporal that is down never end by themselves.
            await asyncio.wait([asyncio.create_task(self._worker.shutdown())], timeout=_LONGEST_SHUTDOWN_SECONDS)

    def _new_worker(self, client: Client) -> Worker:
        return Worker(
            client,
            task_queue=self._task_queue,
            workflows=WORKFLOWS,
            activities=self._activities,
            workflow_runner=WORKFLOW_RUNNER,
            interceptors=[self._interceptor],
            graceful_shutdown_timeout=_GRACE,
            # Every node may be waiting in its opening step at once, and that must not delay a launch.
            max_concurrent_activities=self._max_nodes + 100,
            # How long a workflow stays with a worker that has died before another takes it.
            sticky_queue_schedule_to_start_timeout=self._timing.heartbeat / 2,
        )
