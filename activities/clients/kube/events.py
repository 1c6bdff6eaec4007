"""Kubernetes events, written in the background so that none delays or fails the work it describes."""

import asyncio
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import structlog

from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.kube.errors import KubeError
from domain.apis.meta import Json, KubeObject, NamespacedObject, format_time

log = structlog.get_logger()

_KINDS: dict[type, kinds.Kind[Any]] = {
    kind.model: kind for kind in vars(kinds).values() if isinstance(kind, kinds.Kind)
}
_LONGEST_QUEUE = 2000
_LONGEST_MESSAGE = 1024
_QUIET = timedelta(minutes=2)


class EventRecorder:
    def __init__(self, kube: KubeClient) -> None:
        self._kube = kube
        self._queue: asyncio.Queue[Json] = asyncio.Queue(_LONGEST_QUEUE)
        self._quiet_until: dict[tuple[str, str, str], float] = {}
        self._tidy_at = 0.0

    def normal(self, about: KubeObject | None, reason: str, message: str, *, quiet: timedelta = _QUIET) -> None:
        self._record(about, "Normal", reason, message, quiet)

    def warning(self, about: KubeObject | None, reason: str, message: str, *, quiet: timedelta = _QUIET) -> None:
        self._record(about, "Warning", reason, message, quiet)

    @property
    def backlog(self) -> int:
        return self._queue.qsize()

    async def deliver(self) -> None:
        while True:
            event = await self._queue.get()
            try:
                await self._kube.create(kinds.EVENTS, event)
            except KubeError as error:
                log.warning("event not written", reason=event["reason"], error=str(error))
            self._queue.task_done()

    async def flush(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._queue.join(), seconds)

    def _record(self, about: KubeObject | None, severity: str, reason: str, message: str, quiet: timedelta) -> None:
        now = time.monotonic()
        if now > self._tidy_at:
            self._quiet_until = {key: until for key, until in self._quiet_until.items() if until > now}
            self._tidy_at = now + _QUIET.total_seconds()
        if about is None or self._queue.full():
            return
        key = about.metadata.uid, reason, message
        if self._quiet_until.get(key, 0) <= now:
            self._quiet_until[key] = now + quiet.total_seconds()
            self._queue.put_nowait(_event(about, severity, reason, message[:_LONGEST_MESSAGE]))


def _event(about: KubeObject, severity: str, reason: str, message: str) -> Json:
    kind, now = _KINDS[type(about)], format_time(datetime.now(UTC))
    namespace = about.namespace if isinstance(about, NamespacedObject) else ""
    return {
        "metadata": {
            "name": f"{about.name[:200].rstrip('-.')}.{uuid.uuid4().hex[:16]}",
            "namespace": namespace or "default",
        },
        "involvedObject": {
            "apiVersion": kind.api_version,
            "kind": kind.name,
            "namespace": namespace,
            "name": about.name,
            "uid": about.metadata.uid,
        },
        "type": severity,
        "reason": reason,
        "message": message,
        "source": {"component": "karpenter"},
        "reportingComponent": "tenon",
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
