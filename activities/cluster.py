"""What every activity works with, and the views of the cluster that they share."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from activities.clients.kube import kinds
from activities.clients.kube.bootstrap import Bootstrap
from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.client import KubeClient
from activities.clients.kube.errors import KubeError
from activities.clients.kube.events import EventRecorder
from activities.clients.kube.state_store import StateStore
from activities.clients.linode.instances import InstanceClient
from activities.clients.linode.lke import LkeClient
from activities.clients.linode.models import Member, provider_id
from activities.clients.temporal import WorkflowClient
from activities.cloudprovider.catalog import CatalogSource
from activities.cloudprovider.class_checks import ClassChecks
from activities.contract import SCHEDULING, claim_workflow_id
from domain.apis import names
from domain.apis.core import Node
from domain.apis.nodeclaim import NodeClaim
from domain.apis.pause import Pause, annotated_pauses, pauses_covering
from domain.scheduling.features import prepared
from domain.state.breakers import PoolHealth
from domain.state.cluster import Cluster
from domain.state.gates import Gates
from domain.state.learned import State
from domain.state.options import SchedulingOptions
from domain.state.timing import Timing

_CACHE_PATIENCE_SECONDS = 5


@dataclass(frozen=True)
class Services:
    kube: KubeClient
    cache: ClusterCache
    events: EventRecorder
    state: StateStore
    lke: LkeClient
    instances: InstanceClient
    bootstrap: Bootstrap
    plans: CatalogSource
    class_checks: ClassChecks
    workflows: WorkflowClient
    timing: Timing
    options: SchedulingOptions
    gates: Gates

    async def snapshot(self) -> Cluster:
        """The cluster as the watches have it, which costs no call."""
        cluster = await self.snapshot_as_written()
        return prepared(cluster, self.cache.state)

    async def snapshot_as_written(self) -> Cluster:
        await self._until_watching()
        return self.cache.snapshot(self.plans.catalog, self.gates)

    async def fresh_snapshot(self) -> tuple[Cluster, State]:
        """With the claims and the state read live, so that it holds whatever any replica has decided so far."""
        await self._until_watching()
        claims = await self.live_claims()
        # After the claims: a failed launch records the plan to avoid before it deletes its claim.
        state = await self.state.read()
        cluster = replace(self.cache.snapshot(self.plans.catalog, self.gates), node_claims=claims)
        return prepared(await self._with_nodes_caught_up(cluster), state), state

    async def live_claims(self) -> list[NodeClaim]:
        listing = await self.kube.list(kinds.NODE_CLAIMS, on_unreadable=lambda _: None)
        return [claim for claim in listing.items if claim.ours]

    async def live_nodes_of(self, members: Iterable[Member]) -> list[Node]:
        """By provider ID as well as by name: a Node that was missed would lose its machine undrained."""
        members = list(members)
        providers = {provider_id(member.instance_id) for member in members if member.instance_id}
        await self._until_watching()
        watched = {node.name for node in self.cache.nodes.objects.values() if node.spec.provider_id in providers}
        named = watched.union(member.node_name for member in members)
        nodes = [await self.kube.get(kinds.NODES, name) for name in sorted(named)]
        return [node for node in nodes if node]

    async def live_pauses(self, claims: Iterable[NodeClaim]) -> tuple[Pause, ...]:
        """Every pause that covers one of the claims. Read again before each thing that a pause forbids."""
        claims = list(claims)
        # The workflows first: a pause moves from them into Kubernetes, and must not slip between the two reads.
        workflow_ids = [SCHEDULING, *(claim_workflow_id(claim.name) for claim in claims)]
        pauses = [pause for each in workflow_ids for pause in await self.workflows.unsaved_pauses(each)]
        pauses += (await self.state.read()).pauses
        pools = [await self.kube.get(kinds.NODE_POOLS, name) for name in {claim.pool_name for claim in claims} if name]
        reread = [await self.kube.get(kinds.NODE_CLAIMS, claim.name) for claim in claims]
        pauses += annotated_pauses(filter(None, pools), filter(None, reread))
        now = datetime.now(UTC)
        return tuple(dict.fromkeys(pause for claim in claims for pause in pauses_covering(claim, pauses, now)))

    async def update_health(self, pool_name: str, change: Callable[[PoolHealth], PoolHealth]) -> None:
        cluster = await self.snapshot()
        pool = cluster.node_pool(pool_name)
        if pool is None:
            return

        def updated(state: State) -> State:
            before = state.health_of(pool, cluster)
            after = change(before)
            return state if after == before else state.with_health(pool_name, after)

        await self.state.update(updated)

    async def _until_watching(self) -> None:
        for _ in range(_CACHE_PATIENCE_SECONDS * 20):
            if self.cache.current:
                return
            await asyncio.sleep(0.05)
        raise KubeError(0, "the watches on Kubernetes are interrupted, so nothing is decided until they are back")

    async def _with_nodes_caught_up(self, cluster: Cluster) -> Cluster:
        # An initialized claim beside a stale Node with boot taints would read as a useless node, and be bought again.
        lagging = {
            claim.status.node_name
            for claim in cluster.node_claims
            if claim.initialized
            and not claim.deleting
            and claim.status.node_name
            and ((node := cluster.node_of(claim)) is None or names.INITIALIZED not in node.labels)
        }
        if not lagging:
            return cluster
        live = [await self.kube.get(kinds.NODES, name) for name in sorted(lagging)]
        return replace(
            cluster, nodes=[*(node for node in cluster.nodes if node.name not in lagging), *filter(None, live)]
        )
