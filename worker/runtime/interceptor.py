"""What surrounds every activity: heartbeats, a span, IDs in the logs, quiet retries, and waiting out a rival."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import structlog
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.errors import KubeError
from activities.clients.kube.leases import OtherController
from activities.clients.linode.errors import LinodeError
from activities.clients.telemetry import tracing
from activities.clients.telemetry.instruments import STEPS
from activities.clients.telemetry.lineage import lineage_of

log = structlog.get_logger()


class ActivitySurroundings(Interceptor):
    def __init__(self, rivals: OtherController, cache: ClusterCache) -> None:
        self._rivals, self._cache = rivals, cache

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Inbound(next, self._rivals, self._cache)


class _Inbound(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, rivals: OtherController, cache: ClusterCache) -> None:
        super().__init__(next)
        self._rivals, self._cache = rivals, cache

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
                await self._rivals.until_alone()
                result = await self.next.execute_activity(input)
                outcome = "done"
                return result
            except (KubeError, LinodeError, RPCError) as error:
                # A server's bad moment is expected, and deserves a line rather than a traceback.
                log.warning("step will be retried", attempt=info.attempt, error=str(error))
                raise _quiet(str(error), type(error).__name__) from None
            except asyncio.CancelledError:
                # No workflow cancels a step. Temporal has forgotten this one, or the worker is stopping.
                outcome = "interrupted"
                raise _quiet("the step was interrupted", "Interrupted") from None
            finally:
                beating.cancel()
                STEPS.labels(info.activity_type, outcome).inc()

    def _span(self, info: activity.Info, arguments: Sequence[object]) -> AbstractContextManager[dict[str, str]]:
        if not tracing.enabled():
            return nullcontext({})
        parent, matters = lineage_of(arguments[0] if arguments else None, self._cache.node_claims.objects)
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
