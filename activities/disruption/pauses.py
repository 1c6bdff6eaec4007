"""Saves in Kubernetes the pauses and resumes that the `scheduling` workflow has received."""

from dataclasses import dataclass
from datetime import UTC, datetime

from temporalio import activity

from activities.clients.kube.state_store import StateStore
from activities.clients.recorder import Recorder
from activities.cluster import ClusterReader
from domain.apis.pause import Pause, PauseRequest


@dataclass
class PauseSaver:
    _reader: ClusterReader
    _store: StateStore
    _recorder: Recorder

    @activity.defn(name="save_pauses")
    async def save_pauses(self, requests: tuple[PauseRequest, ...]) -> tuple[Pause, ...]:
        """Saves and records them, and returns every pause in force."""
        sent = await self._recorder.as_sent(requests)
        state = await self._store.update(lambda state: state.after_pause_requests(sent, datetime.now(UTC)))
        await self._recorder.signalled(sent)
        return state.all_pauses(await self._reader.snapshot(even_if_stale=True))
