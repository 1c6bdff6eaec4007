"""Confines a failure to its object: records it there, tells the user, and lets every other object go on."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

import structlog
from temporalio.service import RPCError

from activities.clients.kube.bootstrap import NotJoinableError
from activities.clients.kube.errors import KubeError
from activities.clients.kube.events import EventRecorder
from activities.clients.kube.state_store import StateStore
from domain.apis.meta import KubeObject
from domain.cloudprovider.errors import LinodeError
from domain.state.failures import Failure, after_attempt, is_obsolete, subject_of
from domain.state.learned import State
from domain.state.timing import Timing

log = structlog.get_logger()

# The ConfigMap has room for far more, but a person does not.
_MOST_STORED = 100


class Failures:
    def __init__(self, events: EventRecorder, store: StateStore, timing: Timing) -> None:
        self._events, self._store, self._timing = events, store, timing
        self._known: dict[tuple[str, str], Failure] = {}

    @property
    def current(self) -> list[Failure]:
        return list(self._known.values())

    def of(self, about: KubeObject | str, step: str) -> Failure | None:
        return self._known.get((subject_of(about), step))

    def is_due(self, about: KubeObject | str, step: str) -> bool:
        return (failure := self.of(about, step)) is None or datetime.now(UTC) >= failure.retry_at

    def record(self, about: KubeObject | str, step: str, message: str) -> None:
        subject = subject_of(about)
        failure = after_attempt(self.of(about, step), subject, step, message, self._timing, datetime.now(UTC))
        self._known[subject, step] = failure
        if not isinstance(about, str):
            self._events.warning(about, "StepFailed", f"{step} failed, and will be tried again: {failure.message}")

    def clear(self, about: KubeObject | str, step: str) -> None:
        self._known.pop((subject_of(about), step), None)

    @contextmanager
    def isolated(self, about: KubeObject | str, step: str) -> Iterator[None]:
        """Records what goes wrong inside instead of raising it, unless it concerns every object alike."""
        try:
            yield
        except Exception as error:
            if is_outage(error):
                raise
            self.record(about, step, describe(error, about=subject_of(about), failed=str(step)))
        else:
            self.clear(about, step)

    async def attempt(self, about: KubeObject | str, step: str, work: Callable[[], Awaitable[object]]) -> bool:
        """Does the work unless it is backing off from a failure, and returns whether it is done."""
        if self.is_due(about, step):
            with self.isolated(about, step):
                await work()
        return self.of(about, step) is None

    async def keep_stored(self, stored: Callable[[], Sequence[Failure]], exists: Callable[[str], bool]) -> None:
        """Copies the failures into the ConfigMap, for the commands and for the next leader."""
        self._known = {(each.subject, each.step): each for each in stored()}
        while True:
            await asyncio.sleep(self._timing.poll.total_seconds())
            now = datetime.now(UTC)
            kept = (each for each in self.current if exists(each.subject) and not is_obsolete(each, self._timing, now))
            self._known = {(each.subject, each.step): each for each in kept}
            if (wanted := tuple(self.current[:_MOST_STORED])) != tuple(stored()):
                try:
                    await self._store.update(partial(State.model_copy, update={"failures": wanted}))
                except KubeError as error:
                    log.warning("failing steps were not stored", error=str(error))
                    await asyncio.sleep(self._timing.slow_poll.total_seconds())


def is_outage(error: Exception) -> bool:
    """Whether Kubernetes or Temporal is not answering at all, so that no one object is to blame.

    No status says that, since an admission policy or a webhook may refuse one object with any status.
    """
    return isinstance(error, RPCError) or (isinstance(error, KubeError) and error.status == 0)


def describe(error: Exception, **context: str) -> str:
    """Logs the error, and returns the words to show for it."""
    if isinstance(error, KubeError | LinodeError | RPCError | NotJoinableError):
        log.warning("step will be retried", error=str(error), **context)
        return str(error)
    # The text of any other error may quote a request, and so a secret.
    log.error("step crashed", exc_info=error, **context)
    return f"Tenon has a fault ({type(error).__name__}); the worker's log has the traceback"
