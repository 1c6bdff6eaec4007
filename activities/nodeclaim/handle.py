"""One claim and its Node, as one step of their workflow reads and changes them."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from datetime import UTC, datetime, timedelta

import structlog

from activities.clients.kube import kinds
from activities.cluster import Services
from activities.contract import ClaimRef, ClaimView, Step
from activities.nodeclaim.recycling import rebind_if_recycled
from domain.apis import names
from domain.apis.conditions import CLAIM_READY_WHEN
from domain.apis.core import Node
from domain.apis.decision import decision_of
from domain.apis.launch_record import expected_node_name
from domain.apis.meta import Condition, Json
from domain.apis.nodeclaim import DRIFTED, NodeClaim
from domain.apis.patches import annotations_patch, status_patch
from domain.apis.pause import Pause, annotated_pauses, pauses_covering
from domain.scheduling.effective_taints import effective_claim
from domain.state.gates import TAINT_PROPAGATION

log = structlog.get_logger()


class _ClaimGoneError(Exception):
    pass


class ClaimHandle:
    def __init__(self, services: Services, claim: NodeClaim) -> None:
        self.services = services
        self.claim = claim
        self.node: Node | None = None
        # Set by a step that has read them live. Otherwise the watches are good enough for display.
        self.pauses: tuple[Pause, ...] | None = None

    async def effective_claim(self) -> NodeClaim:
        """With the taints that its node should have now, which under propagation are its pool's and its class's."""
        if TAINT_PROPAGATION not in self.services.gates:
            return self.claim
        return effective_claim(self.claim, await self.services.snapshot_as_written()) or self.claim

    async def update(self, change: Callable[[NodeClaim], Json], *, status: bool = False) -> None:
        updated = await self.services.kube.update(kinds.NODE_CLAIMS, self.claim, change, status=status)
        if updated is None:
            raise _ClaimGoneError
        self.claim = updated

    async def update_node(self, change: Callable[[Node], Json]) -> None:
        if self.node is not None:
            self.node = await self.services.kube.update(kinds.NODES, self.node, change)

    async def annotate(self, annotations: Mapping[str, str | None]) -> None:
        await self.update(lambda claim: annotations_patch(claim, annotations))

    async def set_status(self, *changes: Condition, without: Collection[str] = (), **fields: object) -> None:
        await self.update(
            lambda claim: status_patch(
                claim,
                claim.status,
                changes,
                now=datetime.now(UTC),
                ready_when=CLAIM_READY_WHEN,
                without=without,
                fields=fields,
            ),
            status=True,
        )

    async def delete(self, why: str) -> None:
        if not self.claim.deleting:
            await delete_claim(self.services, self.claim, why)
            await self.reread()

    async def give_up(self, reason: str, why: str) -> Step:
        """Deletes a claim that will not become a useful node, so that its pods are planned again."""
        self.services.events.warning(self.claim, reason, why)
        await self.delete(why)
        return self.done()

    async def reread(self) -> None:
        claim = await self.services.kube.get(kinds.NODE_CLAIMS, self.claim.name)
        if claim is None or claim.metadata.uid != self.claim.metadata.uid:
            raise _ClaimGoneError
        self.claim = claim

    def time_left(self, allowed: timedelta, *, after: str) -> timedelta:
        """Of a time allowed from a condition's last change, or else from the claim's creation."""
        now = datetime.now(UTC)
        condition = self.claim.status.condition(after)
        start = (condition and condition.last_transition_time) or self.claim.metadata.creation_timestamp or now
        # Kubernetes cuts timestamps to the second, and no deadline may come early.
        return start + timedelta(seconds=1) + allowed - now

    def done(self, happened: str = "") -> Step:
        return Step(happened=happened, claim=self._view())

    def waiting(
        self, awaited: str, *, recheck: timedelta | None = None, polling: bool = False, happened: str = ""
    ) -> Step:
        return Step(waiting_for=awaited, recheck=recheck, polling=polling, happened=happened, claim=self._view())

    def watched_pauses(self) -> tuple[Pause, ...]:
        cache = self.services.cache
        known = [*cache.state.pauses, *annotated_pauses(cache.node_pools.objects.values(), [self.claim])]
        return pauses_covering(self.claim, known, datetime.now(UTC))

    def _view(self) -> ClaimView:
        claim, pauses = self.claim, self.watched_pauses() if self.pauses is None else self.pauses
        drift, decision = claim.status.condition(DRIFTED), decision_of(claim)
        return ClaimView(
            node_pool=claim.pool_name,
            instance_type=claim.instance_type,
            hourly_price=self.services.plans.catalog.hourly_price(claim.instance_type),
            node=claim.status.node_name or expected_node_name(claim),
            provider_id=claim.status.provider_id,
            bought_for=claim.annotations.get(names.BOUGHT_FOR, "")[:500],
            launched=claim.launched,
            registered=claim.registered,
            initialized=claim.initialized,
            deleting=claim.deleting,
            leaving_because=leaving_because(claim)[:500],
            drift=(drift.message or drift.reason) if drift else "",
            decision=f"disruption/{decision.id} ({decision.summary})" if decision else "",
            expires_at=claim.expires_at,
            pauses=pauses,
        )


def leaving_because(claim: NodeClaim) -> str:
    if claim.deleting:
        return claim.annotations.get(names.DELETION_REASON) or "the NodeClaim or its NodePool was deleted"
    decision = decision_of(claim)
    return decision.summary if decision and decision.reason == claim.retiring else claim.retiring


async def delete_claim(services: Services, claim: NodeClaim, why: str, also: Mapping[str, str] = {}) -> None:
    log.info("deleting NodeClaim", nodeclaim=claim.name, why=why)
    annotations = {names.DELETION_REASON: why, **also}
    await services.kube.update(kinds.NODE_CLAIMS, claim, lambda current: annotations_patch(current, annotations))
    await services.kube.delete(kinds.NODE_CLAIMS, claim)


async def run_step(services: Services, ref: ClaimRef, step: Callable[[ClaimHandle], Awaitable[Step]]) -> Step:
    """Reads the claim and its Node from the API server, and runs the step unless the claim has gone."""
    claim = await services.kube.get(kinds.NODE_CLAIMS, ref.name)
    if claim is None or claim.metadata.uid != ref.uid or not claim.ours:
        return Step()
    handle = ClaimHandle(services, claim)
    try:
        handle.node = await _live_node(services, claim)
        if handle.node.deleting if handle.node else claim.registered:
            if await rebind_if_recycled(services, claim, handle.node):
                handle.node = None
                await handle.reread()
                return handle.done("LKE replaced the machine, so the claim awaits the new one")
            await handle.delete("its Node was deleted")
        return await step(handle)
    except _ClaimGoneError:
        return Step()


async def _live_node(services: Services, claim: NodeClaim) -> Node | None:
    provider_id = claim.status.provider_id
    name = claim.status.node_name or expected_node_name(claim)
    if provider_id and not claim.status.node_name:
        watched = services.cache.nodes.objects.values()
        name = next((node.name for node in watched if node.spec.provider_id == provider_id), name)
    node = await services.kube.get(kinds.NODES, name) if name else None
    # A name alone does not make another machine's Node ours.
    return None if node and provider_id and node.spec.provider_id not in ("", provider_id) else node
