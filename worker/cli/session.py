"""One command's connections, and its look at the cluster."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

from temporalio.client import Client, WorkflowExecutionStatus, WorkflowQueryFailedError
from temporalio.service import RPCError

from activities.clients.kube import kinds
from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.client import KubeClient
from activities.clients.kube.errors import KubeError
from activities.contract import STATUS
from domain.apis.formatting import some_of
from domain.apis.meta import Json
from domain.cloudprovider.instance_types import Catalog
from domain.cloudprovider.linode_types import RECORDED_ON, recorded_types
from domain.state.cluster import Cluster
from domain.state.learned import State
from domain.state.options import WORKER_CONFIG_NAME, SchedulingOptions, WorkerConfig
from worker.errors import UserError
from worker.runtime.connections import connect_kube, connect_temporal_quietly, explain_kube
from worker.settings import ConnectionSettings, load_settings
from worker.telemetry.logs import configure_logs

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
        cache, worker_config = await self.watched()
        return Look(cache.snapshot(worker_config.catalog), cache.state, worker_config.options)

    async def watched(self) -> tuple[ClusterCache, WorkerConfig]:
        """One list of everything that the worker watches."""
        worker_config = await self._worker_config()
        cache = ClusterCache(self.kube, self.settings.system_namespace, frozenset(worker_config.gates))
        await cache.load()
        self.notes += cache.notes
        return cache, worker_config

    async def _worker_config(self) -> WorkerConfig:
        settings = self.settings
        stored = await self.kube.get(kinds.CONFIG_MAPS, f"{settings.system_namespace}/{WORKER_CONFIG_NAME}")
        if worker_config := WorkerConfig.from_config_map(stored):
            return worker_config
        self.notes.append(
            f"No worker has run with SYSTEM_NAMESPACE={settings.system_namespace}, so prices are those of {RECORDED_ON}"
        )
        catalog = Catalog(recorded_types(), settings.region, settings.vm_memory_overhead_percent)
        return WorkerConfig.of(catalog, settings.scheduling_options(), settings.gates)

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
            found = (await kube.list(kinds.CONFIG_MAPS, fields=f"metadata.name={WORKER_CONFIG_NAME}")).items
    if len(found) > 1:
        raise UserError(
            f"workers have run in {some_of([each.namespace for each in found])}; set SYSTEM_NAMESPACE to one"
        )
    return settings.model_copy(update={"system_namespace": found[0].namespace}) if found else settings
