"""The annotations, conditions and taints that a decision leaves on its claims and Nodes, and their removal."""

import asyncio
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime
from functools import partial

from activities.clients.failures import Failures
from activities.clients.kube import kinds
from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.client import KubeClient
from domain.apis import conditions, names
from domain.apis.core import Node
from domain.apis.decision import Decision, Member, belongs_to, is_moving
from domain.apis.meta import Json
from domain.apis.migration import Stage, stage_of
from domain.apis.nodeclaim import DISRUPTION_REASON, NodeClaim
from domain.apis.patches import annotations_patch
from domain.apis.taints import DISRUPTED, RESERVED, reopening_patch, taints_patch
from domain.nodeclaim.actions import SetStatus
from domain.state.failures import Chore


class DecisionMarks:
    def __init__(self, kube: KubeClient, cache: ClusterCache, failures: Failures) -> None:
        self._kube, self._cache, self._failures = kube, cache, failures

    async def members(self, decision: Decision, members: Iterable[Member]) -> list[NodeClaim]:
        """Reads the members that exist and still carry the decision, which is a step's mandate to touch them."""
        claims = [await self._kube.get(kinds.NODE_CLAIMS, member.claim) for member in members]
        return [claim for claim in claims if claim and belongs_to(claim, decision)]

    async def taint(self, claim: NodeClaim, decision: Decision) -> None:
        # The condition first: a taint without it would be taken for a leftover, and cleared.
        await self._set_status(
            claim, SetStatus([conditions.true(DISRUPTION_REASON, decision.reason, decision.summary)])
        )
        await self._patch_node(claim, lambda node: taints_patch(node, add=[DISRUPTED]))

    async def release(self, claim: NodeClaim) -> None:
        """Returns a claim to ordinary life. The record goes last, so that an interrupted release is resumed."""
        if claim.leaving:
            return
        await self._patch_node(claim, reopening_patch)
        if claim.status.condition(DISRUPTION_REASON):
            await self._set_status(claim, SetStatus(without=[DISRUPTION_REASON]))
        await self.forget(claim)

    async def forget(self, claim: NodeClaim) -> None:
        def without_it(current: NodeClaim) -> Json:
            same = current.annotations.get(names.DECISION) == claim.annotations.get(names.DECISION)
            return annotations_patch(current, {names.DECISION: None, names.MOVING: None}) if same else {}

        await self._kube.update(kinds.NODE_CLAIMS, claim, without_it)

    async def reserve_only(self, node_names: Collection[str]) -> None:
        """Puts the reserved taint on these nodes, and takes it off every other."""

        def change(node: Node) -> Json:
            if node.name in node_names:
                return taints_patch(node, add=[RESERVED])
            return taints_patch(node, drop=lambda taint: taint.identity == RESERVED.identity)

        nodes = filter(change, self._cache.nodes.objects.values())
        writes = [(node, partial(self._kube.update, kinds.NODES, node, change)) for node in nodes]
        await asyncio.gather(*(self._failures.attempt(node, Chore.RESERVE, write) for node, write in writes))

    async def lift_idle_reservations(self, *, migration_rests: bool = False) -> None:
        moving = filter(is_moving, self._cache.node_claims.objects.values())
        migrating = any(stage_of(node) is Stage.CLOSED for node in self._cache.nodes.objects.values())
        if (migration_rests or not migrating) and all(self._failures.of(claim, Chore.END_MOVE) for claim in moving):
            await self.reserve_only(())

    async def _patch_node(self, claim: NodeClaim, change: Callable[[Node], Json]) -> None:
        if claim.status.node_name and (node := await self._kube.get(kinds.NODES, claim.status.node_name)):
            await self._kube.update(kinds.NODES, node, change)

    async def _set_status(self, claim: NodeClaim, status: SetStatus) -> None:
        await self._kube.update(kinds.NODE_CLAIMS, claim, lambda it: status.patch(it, datetime.now(UTC)), status=True)
