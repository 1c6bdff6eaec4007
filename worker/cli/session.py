"""One command's connections, and its look at the cluster."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal

from temporalio.client import Client, WorkflowExecutionStatus, WorkflowQueryFailedError
from temporalio.service import RPCError

from activities.clients.kube import kinds
from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.client import KubeClient
from activities.clients.kube.errors import KubeError
from activities.clients.kube.leader_election import can_act
from activities.clients.kube.state_store import Installation
from activities.contract import SCHEDULING, STATUS
from domain.apis.core import Lease
from domain.apis.formatting import some_of
from domain.apis.meta import Json, KubeObject
from domain.cloudprovider.instance_types import Catalog
from domain.cloudprovider.linode_types import RECORDED_ON, recorded_types
from domain.state.cluster import Cluster
from domain.state.learned import State
from domain.state.leases import LEADER_LEASE
from domain.state.options import WORKER_CONFIG_NAME, SchedulingOptions, WorkerConfig
from worker.cli import temporal_access
from worker.errors import UserError
from worker.runtime.connections import connect_kube, explain_kube
from worker.settings import ConnectionSettings, load_settings
from worker.telemetry.logs import configure_logs

NO_WORKER = "No worker is running and reaching Temporal"
BRIEF_QUERY = timedelta(seconds=3)
# The API server tells its time in whole seconds.
_ROUNDING = timedelta(seconds=1)


class _SelfReview(KubeObject):
    status: Json


_SELF_REVIEWS = kinds.Kind("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", _SelfReview)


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
    temporal_problem: str = ""
    installation: Installation = field(default_factory=Installation)
    # Why `installation` could not be read, if it could not.
    installation_problem: str = ""
    # The Kubernetes user. Empty if the API server does not tell.
    user: str = ""
    clock_offset: timedelta = timedelta(0)
    query_timeout: timedelta = timedelta(seconds=8)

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

    async def published_config(self) -> WorkerConfig | None:
        stored = await self.kube.get(kinds.CONFIG_MAPS, f"{self.settings.system_namespace}/{WORKER_CONFIG_NAME}")
        self.installation = Installation.from_config_map(stored)
        return WorkerConfig.from_config_map(stored)

    async def _worker_config(self) -> WorkerConfig:
        settings = self.settings
        if worker_config := await self.published_config():
            return worker_config
        self.notes.append(
            f"No worker has run with SYSTEM_NAMESPACE={settings.system_namespace}, so prices are those of {RECORDED_ON}"
        )
        catalog = Catalog(recorded_types(), settings.region, settings.vm_memory_overhead_percent)
        return WorkerConfig.of(catalog, settings.scheduling_options(), settings.gates)

    def now(self) -> datetime:
        """Returns the time by the cluster's clock, which a laptop's may be far from."""
        return datetime.now(UTC) + self.clock_offset

    async def lease(self) -> Lease | None:
        return await self.kube.get(kinds.LEASES, f"{self.settings.system_namespace}/{LEADER_LEASE}")

    async def has_worker(self) -> bool:
        """Whether a worker leads and reaches Temporal, by its Lease. One that has just died still seems to."""
        try:
            lease = await self.lease()
        except KubeError as error:
            if error.status != 403:
                raise
            # A user who may not look must not be told that there is none.
            return True
        if lease is None or lease.spec.renew_time is None or not can_act(lease):
            return False
        if not self.user:
            await self.identify()
        return self.now() - lease.spec.renew_time < timedelta(seconds=lease.spec.lease_duration_seconds) + _ROUNDING

    async def shows_a_worker(self) -> bool:
        """Whether a worker has run or is installed in the session's namespace, so that one will read what is there."""
        with _unless_forbidden():
            if await self.kube.get(kinds.CONFIG_MAPS, f"{self.settings.system_namespace}/{WORKER_CONFIG_NAME}"):
                return True
        with _unless_forbidden():
            if await self.lease():
                return True
        with _unless_forbidden():
            return self.settings.system_namespace in await temporal_access.installed_workers(self.kube)
        return False

    async def workflow_status(self, workflow_id: str, patience: timedelta | None = None) -> Json | None:
        """None if there is no such workflow, or no worker to answer for it."""
        if self.temporal is None:
            return None
        handle, patience = self.temporal.get_workflow_handle(workflow_id), patience or self.query_timeout
        with suppress(RPCError, WorkflowQueryFailedError, TimeoutError):
            async with asyncio.timeout(patience.total_seconds()):
                ended = (await handle.describe(rpc_timeout=patience)).status == WorkflowExecutionStatus.COMPLETED
                status: Json = await (handle.result() if ended else handle.query(STATUS, rpc_timeout=patience))
                return status
        return None

    async def notes_on_workers(self, unconfirmed: str) -> list[str]:
        """Says what is not known without Temporal, and whether the Lease shows that no worker is acting."""
        if self.temporal:
            return []
        alone = f"Read from Kubernetes alone ({self.temporal_problem}). Could not confirm {unconfirmed}"
        return [alone] if await self.has_worker() else [alone, f"{NO_WORKER}, so nothing is being bought or disrupted"]

    async def how_to_reach_temporal(self) -> list[str]:
        return await temporal_access.how_to_reach(self.kube, self.installation, self.settings.system_namespace)

    async def read_installation(self) -> None:
        try:
            await self.published_config()
        except KubeError as error:
            self.installation_problem = str(error)

    async def identify(self) -> None:
        """Asks the API server who the user is. Its reply also tells its time."""
        with suppress(KubeError):
            if review := await self.kube.create(_SELF_REVIEWS, {"metadata": {}}):
                self.user, now = review.status.get("userInfo", {}).get("username", ""), datetime.now(UTC)
                offset = (review.metadata.creation_timestamp or now) - now
                self.clock_offset = timedelta(0) if -_ROUNDING < offset <= timedelta(0) else offset

    async def try_temporal(self, *, to_signal: bool) -> None:
        """Connects if it can. A signal cannot be taken back, so `to_signal` refuses a Temporal that is in doubt."""
        named = temporal_access.has_address()
        try:
            client = await temporal_access.connect(self.installation, 5 if named else 2, self.user)
            if await temporal_access.check_cluster(client, self.installation):
                self.temporal = client
            elif not named:
                self.temporal_problem = "nothing shows that the Temporal on localhost serves this cluster"
            elif to_signal and (doubt := await self._doubt_about(client)):
                address = client.service_client.config.target_host
                self.temporal_problem = f"could not tell whether Temporal at {address} serves this cluster, as {doubt}"
            else:
                self.temporal = client
        except UserError as error:
            # Without its remedy, since a laptop that has no Temporal is nothing to put right.
            self.temporal_problem = str(error).partition("; ")[0]
        if self.temporal and not await self.has_worker():
            # It is still asked, since a worker of release 0.1.0 holds no Lease.
            self.query_timeout = BRIEF_QUERY

    async def _doubt_about(self, client: Client) -> str:
        """Returns what speaks against a Temporal that `check_cluster` could neither confirm nor rule out."""
        if self.installation_problem:
            return f"ConfigMap {WORKER_CONFIG_NAME} could not be read ({self.installation_problem})"
        if self.installation.cluster:
            return f"it did not describe the workflow {SCHEDULING}"
        # A worker of release 0.1.0 publishes no cluster.
        claims = (await self.kube.list(kinds.NODE_CLAIMS, on_unreadable=lambda _: None)).items
        if await temporal_access.lacks_node_claims(client, claims):
            return "it showed no workflow for this cluster's NodeClaims"
        return ""


@asynccontextmanager
async def open_session(*, temporal: Literal["to signal", "wanted", "unused"]) -> AsyncIterator[Session]:
    # Unconfigured, a warning would go to standard output, in the middle of `-o json`. The notes say the same.
    configure_logs("error", "stderr")
    settings = load_settings(ConnectionSettings)
    session = Session(settings, await connect_kube(settings), None)
    try:
        session.settings = await _with_workers_namespace(settings, session.kube)
        if temporal != "unused":
            await asyncio.gather(session.read_installation(), session.identify())
            await session.try_temporal(to_signal=temporal == "to signal")
        yield session
    except KubeError as error:
        raise explain_kube(error) from None
    finally:
        await session.kube.close()


@contextmanager
def _unless_forbidden() -> Iterator[None]:
    """Skips what the user may not read. Any other error says nothing of what is there, and is raised."""
    try:
        yield
    except KubeError as error:
        if error.status != 403:
            raise


async def _with_workers_namespace(settings: ConnectionSettings, kube: KubeClient) -> ConnectionSettings:
    """Looks for where the worker keeps its state, unless SYSTEM_NAMESPACE says, or the user may not look."""
    found = []
    if "system_namespace" not in settings.model_fields_set:
        with _unless_forbidden():
            published = await kube.list(kinds.CONFIG_MAPS, fields=f"metadata.name={WORKER_CONFIG_NAME}")
            # A worker that has never reached Temporal has published nothing.
            found = [each.namespace for each in published.items] or list(await temporal_access.installed_workers(kube))
    if len(found) > 1:
        raise UserError(f"workers have run in {some_of(found)}; set SYSTEM_NAMESPACE to one")
    return settings.model_copy(update={"system_namespace": found[0]}) if found else settings
