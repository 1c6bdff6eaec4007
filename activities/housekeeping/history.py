"""Records for `tenon history` what only the watches see: breakers, failing steps, and pauses that no signal made."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import structlog
from temporalio.service import RPCError

from activities.clients.kube import kinds
from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.client import KubeClient
from activities.clients.kube.errors import KubeError
from activities.clients.kube.state_store import StateStore
from activities.clients.recorder import Recorder
from domain.apis import names
from domain.apis.core import ConfigMap
from domain.apis.meta import Json, KubeObject, ObjectMeta
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodepool import NodePool
from domain.apis.pause import Pause, annotated_pauses
from domain.apis.records import Event
from domain.explain import pauses
from domain.explain.timeline import breaker_events, failure_events
from domain.state.learned import State
from domain.state.timing import Timing

log = structlog.get_logger()

_LONGEST_BACKLOG = 1000


class _ManagedMeta(ObjectMeta):
    managed_fields: tuple[Json, ...] = ()


class _Managed(KubeObject):
    metadata: _ManagedMeta = _ManagedMeta()


@dataclass
class HistoryKeeper:
    _kube: KubeClient
    _cache: ClusterCache
    _store: StateStore
    _recorder: Recorder
    _timing: Timing

    def __post_init__(self) -> None:
        self._leading = False
        self._due = asyncio.Event()
        self._backlog: list[Event] = []
        self._ran_out: set[Pause] = set()
        self._cache.node_pools.on_change(self._on_pool)
        self._cache.node_claims.on_change(self._on_claim)
        self._cache.state_map.on_change(self._on_state)

    async def run(self) -> None:
        self._leading = True
        try:
            while True:
                self._due.clear()
                try:
                    rest = await self._record()
                except (KubeError, RPCError) as error:
                    log.debug("history will be recorded later", error=str(error))
                    await asyncio.sleep(self._timing.slow_poll.total_seconds())
                    continue
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._due.wait(), rest.total_seconds() if rest else None)
        finally:
            self._leading = False

    async def _record(self) -> timedelta | None:
        """Records what is new, and returns how long it is until the next pause runs out."""
        state, now = self._cache.state, datetime.now(UTC)
        on_objects = annotated_pauses(self._cache.node_pools.objects.values(), self._cache.node_claims.objects.values())
        timed = {pause: pause.until for pause in (*state.pauses, *on_objects) if pause.until}
        for pause, until in timed.items():
            if until <= now and pause not in self._ran_out:
                await self._recorder.events([pauses.ran_out(pause, until)])
        self._ran_out = {pause for pause, until in timed.items() if until <= now}
        await self._recorder.events(backlog := self._backlog[:])
        del self._backlog[: len(backlog)]
        annotated = tuple(sorted((each for each in on_objects if each.annotated), key=lambda each: each.subject))
        if annotated != state.annotated_pauses or state.unrecorded:
            # Through the ConfigMap, so that a change is recorded once even if it was made while no worker ran.
            managers = {each: await self._manager(each) for each in annotated if each not in state.annotated_pauses}
            state = await self._store.update(partial(self._noting, annotated, managers, now))
            await self._recorder.events(done := state.unrecorded)
            await self._store.update(lambda it: it.without_unrecorded(done))
        return min((until - now for until in timed.values() if until > now), default=None)

    def _noting(
        self, annotated: tuple[Pause, ...], managers: Mapping[Pause, str], now: datetime, state: State
    ) -> State:
        def changes() -> Iterator[Event]:
            for pause in state.annotated_pauses:
                # A NodeClaim or NodePool that has gone was not resumed.
                if all(each.subject != pause.subject for each in annotated) and self._cache.still_has(pause.subject):
                    yield pauses.unannotated(pause, now)
            for pause in annotated:
                if pause not in state.annotated_pauses:
                    yield pauses.annotated(pause, managers.get(pause, ""), now)

        return state.with_unrecorded(changes()).model_copy(update={"annotated_pauses": annotated})

    async def _manager(self, pause: Pause) -> str:
        """Returns the program that set the annotation, such as `kubectl-annotate`. Kubernetes keeps no user's name."""
        kind: kinds.Kind[Any] = kinds.NODE_CLAIMS if pause.node_claim else kinds.NODE_POOLS
        found = await self._kube.get(replace(kind, model=_Managed), pause.node_claim or pause.node_pool)
        for entry in found.metadata.managed_fields if found else ():
            if f"f:{names.PAUSED}" in entry.get("fieldsV1", {}).get("f:metadata", {}).get("f:annotations", {}):
                return str(entry.get("manager", ""))
        return ""

    def _on_pool(self, old: NodePool | None, new: NodePool | None) -> None:
        self._add(breaker_events(old, new, datetime.now(UTC)) if old and new else iter(()))

    def _on_claim(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        if annotated_pauses((), filter(None, [old])) != annotated_pauses((), filter(None, [new])):
            self._due.set()

    def _on_state(self, old: ConfigMap | None, new: ConfigMap | None) -> None:
        self._add(failure_events(State.from_config_map(old).failures, State.from_config_map(new).failures))

    def _add(self, events: Iterator[Event]) -> None:
        if self._leading and len(self._backlog) < _LONGEST_BACKLOG:
            self._backlog += events
        self._due.set()
