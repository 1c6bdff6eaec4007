"""The one reader of snapshots and pauses."""

from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime

from activities.clients.kube import kinds
from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.client import KubeClient
from activities.clients.kube.errors import KubeError
from activities.clients.kube.state_store import StateStore
from activities.clients.temporal import WorkflowClient
from activities.clients.waiting import poll_until
from activities.cloudprovider.catalog import CatalogSource
from activities.contract import SCHEDULING, claim_workflow_id, decision_workflow_id
from domain.apis.core import Node
from domain.apis.decision import decision_of, is_candidate, undoable_candidates
from domain.apis.launch_record import expected_node_name
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodepool import NodePool
from domain.apis.pause import Pause, pauses_covering
from domain.cloudprovider.instance_types import Catalog
from domain.cloudprovider.machine import Machine, provider_id
from domain.state.cluster import Cluster
from domain.state.learned import State

_WATCH_PATIENCE_SECONDS = 5


class ClusterReader:
    def __init__(
        self, kube: KubeClient, cache: ClusterCache, source: CatalogSource, store: StateStore, workflows: WorkflowClient
    ) -> None:
        self._kube, self._cache, self._source, self._store, self._workflows = kube, cache, source, store, workflows

    @property
    def state(self) -> State:
        return self._cache.state

    @property
    def catalog(self) -> Catalog:
        return self._source.catalog

    def node_pool_of(self, claim: NodeClaim) -> NodePool | None:
        return self._cache.node_pools.objects.get(claim.pool_name)

    def cached_node_of(self, claim: NodeClaim) -> Node | None:
        return self._cache.nodes.objects.get(claim.status.node_name)

    async def snapshot(self, *, even_if_stale: bool = False) -> Cluster:
        """Returns the cluster as the cache has it, which costs no call and holds all that this process has written."""
        if not even_if_stale:
            await self._until_watching()
        return self._cache.snapshot(self._source.catalog)

    async def update_state(self, change: Callable[[State], State]) -> None:
        await self._store.update(change)

    async def catch_up(self) -> None:
        """Lists the claims and the state, so that a decision to spend also counts what anyone else has written."""
        await self._cache.node_claims.relist()
        # After the claims: a failed launch records the instance type to avoid before it deletes its claim.
        await self._cache.state_map.relist()

    async def pauses(self, claims: Sequence[NodeClaim], *, live: bool = True) -> tuple[Pause, ...]:
        """Returns every pause that covers one of the claims. Read it live before each thing that a pause forbids."""
        state, pools, unsaved = self.state, list(map(self.node_pool_of, claims)), []
        latest: Sequence[NodeClaim | None] = claims
        if live:
            # The workflows first: a pause moves from them into Kubernetes, and must not slip between the two reads.
            deciding = {
                decision_workflow_id(each.id) for each in map(decision_of, filter(is_candidate, claims)) if each
            }
            for workflow_id in (SCHEDULING, *deciding, *(claim_workflow_id(claim.name) for claim in claims)):
                unsaved += await self._workflows.unsaved_pauses(workflow_id)
            state = await self._store.read()
            pools = [await self._kube.get(kinds.NODE_POOLS, name) for name in {c.pool_name for c in claims} if name]
            latest = [await self._kube.get(kinds.NODE_CLAIMS, claim.name) for claim in claims]
        now = datetime.now(UTC)
        known = [*unsaved, *state.pauses_in_force(filter(None, pools), filter(None, latest), now)]
        return tuple(dict.fromkeys(pause for claim in claims for pause in pauses_covering(claim, known, now)))

    async def cluster_pauses(self) -> tuple[Pause, ...]:
        """Reads live the pauses of the whole cluster, which are all that cover a node without a claim."""
        unsaved, now = await self._workflows.unsaved_pauses(SCHEDULING), datetime.now(UTC)
        known = (*unsaved, *(await self._store.read()).pauses)
        return tuple(pause for pause in known if pause.cluster_wide and pause.active(now))

    async def pause_undoing(self, decision_id: str | None) -> Pause | None:
        """Returns a pause that undoes the decision, and so makes its replacements needless."""
        if not decision_id:
            return None
        candidates = undoable_candidates(decision_id, self._cache.node_claims.objects.values())
        return next(iter(await self.pauses(candidates)), None) if candidates else None

    async def node_of(self, claim: NodeClaim) -> Node | None:
        """Reads the claim's Node from the API server."""
        provider, name = claim.status.provider_id, claim.status.node_name or expected_node_name(claim)
        if provider and not claim.status.node_name:
            name = next(iter(self._node_names({provider})), name)
        node = await self._kube.get(kinds.NODES, name) if name else None
        # A name alone does not make another machine's Node ours.
        return None if node and provider and node.spec.provider_id not in ("", provider) else node

    async def nodes_of(self, machine: Machine) -> list[Node]:
        """Reads a machine's Nodes by provider ID and by name. One that was missed would lose its machine undrained."""
        await self._until_watching()
        known = {*self._node_names(set(map(provider_id, machine.instance_ids))), *(node.name for node in machine.nodes)}
        return [node for name in sorted(known) if (node := await self._kube.get(kinds.NODES, name))]

    def _node_names(self, provider_ids: Collection[str]) -> list[str]:
        return [node.name for node in self._cache.nodes.objects.values() if node.spec.provider_id in provider_ids]

    async def _until_watching(self) -> None:
        if not await poll_until(lambda: self._cache.current, seconds=_WATCH_PATIENCE_SECONDS):
            raise KubeError(0, "the watches on Kubernetes are interrupted, so nothing is decided until they are back")
