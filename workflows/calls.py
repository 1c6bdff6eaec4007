"""How every workflow calls an activity, waits, and keeps its history short."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy

from activities.contract import as_summary
from domain.apis.formatting import literal
from domain.state.timing import Timing

ResultT = TypeVar("ResultT")

# Only a bound on a step that hangs. A worker that dies is noticed much sooner, by its heartbeats.
_LONGEST_STEP = timedelta(minutes=10)
# Well under Temporal's own suggestion, since a worker that takes over must first replay the run.
_LONGEST_HISTORY = 1500
# Temporal takes a timer of zero for no timer at all.
_SHORTEST_WAIT = timedelta(milliseconds=1)


def is_signal_driven() -> bool:
    """False in a standing workflow's run that release 0.1.0 began, which polls until it continues as new."""
    return workflow.patched("signal-driven")


async def call(
    step: Callable[..., Awaitable[ResultT]],
    *arguments: object,
    summary: str,
    timing: Timing,
    at_most: timedelta | None = None,
) -> ResultT:
    """Runs an activity. Unless `at_most` says otherwise it is retried without end, or a machine might go unattended."""
    result: ResultT = await workflow.execute_activity_method(
        step,
        args=arguments,
        summary=as_summary(literal(summary)),
        schedule_to_close_timeout=at_most,
        start_to_close_timeout=_LONGEST_STEP,
        heartbeat_timeout=timing.heartbeat,
        retry_policy=RetryPolicy(initial_interval=timing.poll, maximum_interval=max(timing.poll, timing.slow_poll)),
    )
    return result


async def wait_until(condition: Callable[[], object], *, at_most: timedelta | None, summary: str) -> bool:
    """Waits for the condition, and returns False if the time ran out first."""
    if condition():
        return True
    try:
        await workflow.wait_condition(
            lambda: bool(condition()),
            timeout=None if at_most is None else max(at_most, _SHORTEST_WAIT),
            timeout_summary=as_summary(literal(summary)),
        )
    except TimeoutError:
        return False
    return True


def history_is_long() -> bool:
    info = workflow.info()
    return info.get_current_history_length() > _LONGEST_HISTORY or info.is_continue_as_new_suggested()


def history_is_overdue() -> bool:
    """Whether a run should have continued as new by now, and so must be stuck in a step while signals arrive."""
    return workflow.info().get_current_history_length() > _LONGEST_HISTORY * 4 / 3
