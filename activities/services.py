"""What every activity works with, and the views of the cluster that they share."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from activities.class_checks import ClassChecks
from activities.directory import SCHEDULING, Directory, claim_workflow_id
from activities.kube import kinds
from activities.kube.bootstrap import Bootstrap
from activities.kube.cache import ClusterCache
from activities.kube.client import KubeClient
from activities.kube.errors import KubeError
from activities.kube.events import EventRecorder
from activities.kube.state_store import StateStore
from activities.linode.catalog import CatalogSource
from activities.linode.instances import Instances
from activities.linode.lke import Lke
from activities.linode.models import Member, provider_id
from domain import names
from domain.cluster import Cluster
from domain.disruption.pause import Pause, annotated_pauses, pauses_covering
from domain.gates import Gates
from domain.pool_health import PoolHealth
from domain.scheduling.options import SchedulingOptions
from domain.state import State
from domain.timing import Timing
from domain.wire.node import Node
from domain.wire.nodeclaim import NodeClaim

_CACHE_PATIENCE_SECONDS = 5


@dataclass(frozen=True)
class Services:
    kube: KubeClient
    cache: ClusterCache
    events: EventRecorder
    state: StateStore
    lke: Lke
    instances: Instances
    bootstrap: Bootstrap
    plans: CatalogSource
    class_checks: ClassChecks
    workflows: Directory
    timing: Timing
    options: SchedulingOptions
    gates: Gates

    async def snapshot(self) -> Cluster:
        """The cluster as the watches have it, which costs no call."""
        cluster = await self.snapshot_as_written()
        return self.cache.state.informing(cluster)

    async def snapshot_as_written(self) -> Cluster:
        await self._until_watching()
        return self.cache.snapshot(self.plans.catalog, self.gates)

    async def fresh_snapshot(self) -> tuple[Cluster, State]:
        """With the claims and the state read live, so that it holds whatever any replica has decided so far."""
        await self._until_watching()
        claims = await self.live_claims()
        # After the claims: a failed launch records the plan to avoid before it deletes its claim.
        state = await self.state.read()
        cluster = replace(self.cache.snapshot(self.plans.catalog, self.gates), claims=claims)
        return state.informing(await self._with_nodes_caught_up(cluster)), state

    async def live_claims(self) -> list[NodeClaim]:
        listing = await self.kube.list(kinds.CLAIMS, on_unreadable=lambda _: None)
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
        pools = [await self.kube.get(kinds.POOLS, name) for name in {claim.pool_name for claim in claims} if name]
        reread = [await self.kube.get(kinds.CLAIMS, claim.name) for claim in claims]
        pauses += annotated_pauses(filter(None, pools), filter(None, reread))
        now = datetime.now(UTC)
        return tuple(dict.fromkeys(pause for claim in claims for pause in pauses_covering(claim, pauses, now)))

    async def update_health(self, pool_name: str, change: Callable[[PoolHealth], PoolHealth]) -> None:
        cluster = await self.snapshot()
        pool = cluster.pool(pool_name)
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
            for claim in cluster.claims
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
