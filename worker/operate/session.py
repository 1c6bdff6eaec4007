"""One command's connections, and its look at the cluster."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

from temporalio.client import Client, WorkflowExecutionStatus, WorkflowQueryFailedError
from temporalio.service import RPCError

from activities.directory import STATUS
from activities.kube import kinds
from activities.kube.cache import ClusterCache
from activities.kube.client import KubeClient
from activities.kube.errors import KubeError
from domain.catalog.instance_types import Catalog
from domain.catalog.recorded import RECORDED_ON, recorded_plans
from domain.cluster import Cluster
from domain.prose import some_of
from domain.published import PUBLISHED_NAME, Published
from domain.scheduling.options import SchedulingOptions
from domain.state import State
from domain.wire.meta import Json
from worker.connections import connect_kube, connect_temporal_quietly, explain_kube
from worker.errors import UserError
from worker.logs import configure_logs
from worker.settings import ConnectionSettings, load_settings

_QUERY_TIMEOUT = timedelta(seconds=8)


@dataclass(frozen=True)
class Look:
    cluster: Cluster
    state: State
    options: SchedulingOptions


@dataclass
class Session:
    settings: ConnectionSettings
    kube: KubeClient
    # None when Temporal cannot be reached and the command can do without it.
    temporal: Client | None
    notes: list[str] = field(default_factory=list)

    async def look(self) -> Look:
        cache, published = await self.watched()
        cluster = cache.snapshot(published.catalog, frozenset(published.gates))
        return Look(cache.state.informing(cluster), cache.state, published.options)

    async def watched(self) -> tuple[ClusterCache, Published]:
        """One list of everything that the worker watches."""
        published = await self._published()
        cache = ClusterCache(self.kube, self.settings.system_namespace, frozenset(published.gates))
        await cache.load()
        self.notes += [str(error) for watch in cache.watches for error in watch.unreadable.values()]
        return cache, published

    async def _published(self) -> Published:
        settings = self.settings
        stored = await self.kube.get(kinds.CONFIG_MAPS, f"{settings.system_namespace}/{PUBLISHED_NAME}")
        if published := Published.from_config_map(stored):
            return published
        self.notes.append(
            f"No worker has run with SYSTEM_NAMESPACE={settings.system_namespace}, so prices are those of {RECORDED_ON}"
        )
        catalog = Catalog(recorded_plans(), settings.region, settings.vm_memory_overhead_percent)
        return Published.of(catalog, settings.scheduling_options(), settings.gates)

    async def workflow_status(self, workflow_id: str) -> Json | None:
        """None if there is no such workflow, or no worker to answer for it."""
        if self.temporal is None:
            return None
        handle = self.temporal.get_workflow_handle(workflow_id)
        with suppress(RPCError, WorkflowQueryFailedError):
            ended = (await handle.describe(rpc_timeout=_QUERY_TIMEOUT)).status == WorkflowExecutionStatus.COMPLETED
            status: Json = await (handle.result() if ended else handle.query(STATUS, rpc_timeout=_QUERY_TIMEOUT))
            return status
        return None


@asynccontextmanager
async def open_session(*, temporal: Literal["needed", "wanted", "unused"]) -> AsyncIterator[Session]:
    # Unconfigured, a warning would go to standard output, in the middle of `-o json`. The notes say the same.
    configure_logs("error", "stderr")
    settings = load_settings(ConnectionSettings)
    session = Session(settings, await connect_kube(settings), None)
    try:
        try:
            session.temporal = None if temporal == "unused" else await connect_temporal_quietly()
        except UserError as error:
            if temporal == "needed":
                raise
            session.notes.append(f"Read from Kubernetes alone: {error}")
        session.settings = await _with_workers_namespace(settings, session.kube)
        yield session
    except KubeError as error:
        raise explain_kube(error) from None
    finally:
        await session.kube.close()


async def _with_workers_namespace(settings: ConnectionSettings, kube: KubeClient) -> ConnectionSettings:
    """Looks for where the worker keeps its state, unless SYSTEM_NAMESPACE says, or the user may not look."""
    found = []
    if "system_namespace" not in settings.model_fields_set:
        with suppress(KubeError):
            found = (await kube.list(kinds.CONFIG_MAPS, fields=f"metadata.name={PUBLISHED_NAME}")).items
    if len(found) > 1:
        raise UserError(
            f"workers have run in {some_of([each.namespace for each in found])}; set SYSTEM_NAMESPACE to one"
        )
    return settings.model_copy(update={"system_namespace": found[0].namespace}) if found else settings
