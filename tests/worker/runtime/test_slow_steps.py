"""A step that hangs is reported, although it goes on sending heartbeats."""

import asyncio
from unittest.mock import AsyncMock, Mock

from temporalio.testing import ActivityEnvironment

from activities.clients.failures import Failures
from domain.state.timing import Timing
from tests.support.waiting import eventually
from worker.runtime import temporal_worker


async def test_it_is_reported_within_a_minute_and_until_it_ends(monkeypatch):
    assert temporal_worker._SLOW_STEP_SECONDS < 60
    monkeypatch.setattr(temporal_worker, "_SLOW_STEP_SECONDS", 0.01)
    failures, released = Failures(Mock(), Mock(), Timing()), asyncio.Event()
    interceptor = temporal_worker.StepInterceptor(Mock(is_leader=True), AsyncMock(), Mock(), failures)
    hanging = interceptor.intercept_activity(Mock(execute_activity=lambda _: released.wait()))

    step = asyncio.create_task(ActivityEnvironment().run(hanging.execute_activity, Mock(args=())))
    [failure] = await eventually(lambda: failures.current)
    released.set()
    await step

    assert ("has not finished" in failure.message, failures.current) == (True, [])
