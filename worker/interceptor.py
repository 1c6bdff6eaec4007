"""What surrounds every activity: heartbeats, its workflow's ID in the logs, quiet retries, and waiting out a rival."""

import asyncio
from typing import Any

import structlog
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from activities.kube.errors import KubeError
from activities.kube.rival_watch import RivalWatch
from activities.linode.errors import LinodeError

log = structlog.get_logger()


class ActivitySurroundings(Interceptor):
    def __init__(self, rivals: RivalWatch) -> None:
        self._rivals = rivals

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Inbound(next, self._rivals)


class _Inbound(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, rivals: RivalWatch) -> None:
        super().__init__(next)
        self._rivals = rivals

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        info = activity.info()
        beating = asyncio.create_task(
            _heartbeat(info.heartbeat_timeout.total_seconds() / 3 if info.heartbeat_timeout else 3)
        )
        with structlog.contextvars.bound_contextvars(workflow=info.workflow_id, step=info.activity_type):
            try:
                await self._rivals.until_alone()
                return await self.next.execute_activity(input)
            except (KubeError, LinodeError, RPCError) as error:
                # A server's bad moment is expected, and deserves a line rather than a traceback.
                log.warning("step will be retried", attempt=info.attempt, error=str(error))
                raise _quiet(str(error), type(error).__name__) from None
            except asyncio.CancelledError:
                # No workflow cancels a step. Temporal has forgotten this one, or the worker is stopping.
                raise _quiet("the step was interrupted", "Interrupted") from None
            finally:
                beating.cancel()


def _quiet(message: str, kind: str) -> ApplicationError:
    return ApplicationError(message, type=kind, category=ApplicationErrorCategory.BENIGN)


async def _heartbeat(seconds: float) -> None:
    while True:
        await asyncio.sleep(seconds)
        activity.heartbeat()
