"""Runs every check that can be run. One that fails never hides those that do not depend on it."""

from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta

from rich.console import RenderableType
from temporalio.client import Client
from temporalio.service import RPCError

from activities.clients.kube import kinds
from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.errors import KubeError
from activities.clients.linode.client import LinodeClient
from activities.clients.linode.instances import InstanceClient, try_token
from activities.clients.linode.lke import LkeClient, list_clusters
from activities.cloudprovider.catalog import CatalogSource, ClassChecks
from domain.apis.formatting import counted
from domain.apis.launch_record import launched_as_pool
from domain.apis.meta import Json
from domain.cloudprovider.errors import AccountError, LinodeError
from domain.cloudprovider.instance_types import Catalog
from domain.explain.upgrades import version_skew
from domain.state.cluster import Cluster
from worker.cli.display import plain
from worker.cli.doctor import account, autoscalers, matching
from worker.cli.doctor.classes import check_classes
from worker.cli.doctor.definitions import check_definitions
from worker.cli.doctor.findings import Finding, Role, failed, from_error, ok, skipped, unless_any, warning
from worker.cli.doctor.permissions import check_permissions
from worker.cli.doctor.protection import compare_protection
from worker.cli.doctor.temporal import check_temporal
from worker.cli.doctor.terraform import check_terraform
from worker.cli.session import Session, open_session
from worker.errors import UserError
from worker.runtime import discovery
from worker.runtime.connections import connect_temporal_quietly, explain_kube
from worker.settings import WorkerSettings, load_settings

CHECKS = (
    "settings",
    "token",
    "cluster",
    "kubernetes",
    "crds",
    "permissions",
    "temporal",
    "names",
    "classes",
    "nodepools",
    "rivals",
    "protection",
    "terraform",
    "nodes",
    "machines",
    "workflows",
)
_STYLES = {"ok": "green", "warning": "yellow", "failed": "red", "skipped": "dim"}


async def examine(terraform: list[Json] | None) -> Json:
    examination = _Examination()
    async with AsyncExitStack() as stack:
        await examination.run(stack, terraform)
    unreached = [skipped("it depends on an earlier check that failed")]
    checks = [
        {"check": name, **vars(finding)} for name in CHECKS for finding in examination.findings.get(name) or unreached
    ]
    return {"healthy": all(each["status"] != "failed" for each in checks), "checks": checks}


def show_examination(report: Json) -> Iterator[RenderableType]:
    for each in report["checks"]:
        yield plain(f"{each['status']:8}{each['check']:13}{each['message']}", _STYLES[each["status"]])
        if each["fix"]:
            yield plain(f"{'':21}Fix: {each['fix']}")


class _Examination:
    def __init__(self) -> None:
        self.findings: dict[str, list[Finding]] = {}
        self._role = load_settings(Role)
        self._settings: WorkerSettings | None = None
        self._linode: LinodeClient | None = None
        self._lke: LkeClient | None = None
        self._source: CatalogSource | None = None
        self._instances: InstanceClient | None = None
        self._session: Session | None = None
        self._cluster: Cluster | None = None

    async def run(self, stack: AsyncExitStack, terraform: list[Json] | None) -> None:
        async with self._check("settings") as found:
            self._settings = load_settings(WorkerSettings)
            found.append(ok("the worker's settings are valid"))
        if self._settings:
            await self._ask_linode(self._settings, stack)
            self.findings["terraform"] = check_terraform(terraform, self._settings.cluster_name)
        async with self._check("kubernetes") as found:
            session = await stack.enter_async_context(open_session(temporal="unused"))
            found.append(ok(f"{session.kube.host} answers"))
            self._role = self._role.model_copy(update={"system_namespace": session.settings.system_namespace})
            self.findings["permissions"] = await check_permissions(self._role, session.kube)
            self._session = session
        if self._session:
            await self._ask_kubernetes(self._session)
            await self._look_for_autoscalers(self._session)
            await self._match_machines(self._session)
        await self._compare_protection()
        await self._ask_temporal()

    async def _ask_linode(self, settings: WorkerSettings, stack: AsyncExitStack) -> None:
        linode = discovery.open_linode(settings, stack)
        async with self._check("token") as found:
            await (list_clusters if settings.karpenter_mode == "lke" else try_token)(linode)
            found += account.check_scopes(
                linode.scopes, observe_only=settings.observe_only, mode=settings.karpenter_mode
            )
            self._linode = linode
        if self._linode:
            async with self._check("cluster") as found:
                self._lke, self._source = await discovery.discover(linode, settings)
                cluster = self._lke.cluster
                kind = f"LKE cluster {cluster.id}" if cluster.id else "a cluster that is not LKE's,"
                found.append(ok(f"{cluster.label} is {kind} in {cluster.region}"))

    async def _ask_kubernetes(self, session: Session) -> None:
        async with self._check("crds") as found:
            found += await check_definitions(session.kube, session.settings.gates)
        async with self._check("classes") as found:
            found += check_classes((await session.kube.list(kinds.NODE_CLASSES)).items, self._role.karpenter_mode)
        async with self._check("nodepools") as found:
            cache, worker_config = await session.watched()
            catalog = await self._checked_catalog(session, cache) or worker_config.catalog
            if self._linode and self._settings:
                self._instances = discovery.instances_for(self._linode, self._settings.cluster_name, cache)
            cache.gates |= session.settings.gates
            cluster = self._cluster = cache.snapshot(catalog)
            unreadable = [str(error) for informer in cache.informers for error in informer.unreadable.values()]
            found += matching.check_pools(cluster, cache.state, unreadable)
            self.findings["names"] = matching.check_names(cluster)
            self.findings["nodes"] = [
                *unless_any(matching.claims_and_nodes(cluster), "Nodes and NodeClaims match"),
                account.check_fixed_nodes(cluster.nodes),
                *(warning(skew, "see docs/guides/upgrade-kubernetes.md") for skew in version_skew(cluster)),
            ]
        if self._lke and self._cluster and self._instances:
            lke, self._lke = self._lke, None
            async with self._check("cluster"):
                await discovery.check_same_cluster(lke, self._cluster.nodes, self._instances)
                discovery.check_pools_in_reach(lke, self._cluster.node_claims)
                self._lke = lke
        await self._check_instance_mode(session)

    async def _checked_catalog(self, session: Session, cache: ClusterCache) -> Catalog | None:
        """In instance mode, with what the classes name looked up now, whether or not a worker has ever run."""
        if not (self._linode and self._settings and self._source and self._source.mode == "instance"):
            return None
        bootstrap = discovery.bootstrap_for(session.kube, self._settings)
        await ClassChecks(self._linode, bootstrap, self._source, cache.node_classes).refresh(timedelta(0))
        return self._source.catalog

    async def _check_instance_mode(self, session: Session) -> None:
        if self._settings is None or self._settings.karpenter_mode != "instance":
            return
        async with self._check("cluster") as found:
            found.append(await account.check_joining(discovery.bootstrap_for(session.kube, self._settings)))
        if self._linode and self._cluster and not self._settings.observe_only:
            self.findings["token"] += account.check_scope_for_pools(self._linode.scopes, self._cluster.node_claims)
        if self._cluster and not any(map(launched_as_pool, self._cluster.node_claims)):
            self.findings["terraform"] = [skipped("instance mode buys no LKE pools, which Terraform could delete")]

    async def _look_for_autoscalers(self, session: Session) -> None:
        async with self._check("rivals") as found:
            found += await autoscalers.autoscalers_in_kubernetes(self._role, session.kube)
            if self._linode and self._lke and self._lke.cluster.id:
                cluster = self._lke.cluster
                pools = await self._linode.list(f"/lke/clusters/{cluster.id}/pools")
                found += autoscalers.autoscalers_in_lke(cluster.id, cluster.label, pools)
            _conclude(found, "no other autoscaler was found")

    async def _compare_protection(self) -> None:
        if self._linode and self._lke:
            async with self._check("protection") as found:
                cluster = self._lke.cluster
                pools = await self._linode.list(f"/lke/clusters/{cluster.id}/pools") if cluster.id else []
                found += compare_protection(cluster, pools, buys_pools=self._role.karpenter_mode == "lke")
                _conclude(found, "no LKE pool of Tenon's lacks the firewall or the encryption of the fixed LKE pools")

    async def _match_machines(self, session: Session) -> None:
        if self._lke and self._instances:
            async with self._check("machines") as found:
                found += [each async for each in matching.claims_and_machines(self._lke, self._instances, session.kube)]
                _conclude(found, "Linode's machines and the NodeClaims match")

    async def _ask_temporal(self) -> None:
        session = self._session
        if self._role.observe_only:
            self.findings["temporal"] = self.findings["workflows"] = [skipped("OBSERVE_ONLY does not use Temporal")]
            return
        client: Client | None = None
        async with self._check("temporal") as found:
            reached = await connect_temporal_quietly()
            if session:
                session.temporal = reached
                found += await check_temporal(session, reached, self._settings.cluster_name if self._settings else "")
            _conclude(found, "Temporal answers")
            client = reached
        if client and session and self._cluster:
            async with self._check("workflows") as found:
                found += [each async for each in matching.claims_and_workflows(client, session.kube, self._cluster)]
                _conclude(found, f"{counted(len(self._cluster.node_claims), 'NodeClaim')}, each with its workflow")

    @asynccontextmanager
    async def _check(self, name: str) -> AsyncIterator[list[Finding]]:
        """Collects the check's findings. An error ends the check, and takes the place of its good news."""
        found = self.findings.setdefault(name, [])
        try:
            yield found
        except (UserError, KubeError, LinodeError, RPCError) as error:
            found[:] = [*(each for each in found if each.status != "ok"), _explained(error)]


def _conclude(found: list[Finding], all_is_well: str) -> None:
    found[:] = unless_any(found, all_is_well)


def _explained(error: UserError | KubeError | LinodeError | RPCError) -> Finding:
    if isinstance(error, AccountError):
        return failed(
            str(error), "set LINODE_TOKEN to a token with linodes:read_write, and for LKE pools lke:read_write"
        )
    if isinstance(error, LinodeError):
        return failed(str(error), "check the network, LINODE_URL and LINODE_API_VERSION")
    if isinstance(error, RPCError):
        return failed(f"Temporal answered: {error}", "check its health, and what this identity may do there")
    return from_error(explain_kube(error) if isinstance(error, KubeError) else error)
