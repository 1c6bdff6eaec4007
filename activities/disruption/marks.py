"""The marks that a decision leaves on its claims and Nodes, and their removal."""

import asyncio
from collections.abc import Collection, Iterable
from datetime import UTC, datetime

from activities.clients.kube import kinds
from activities.cluster import Services
from activities.drain.drainer import reopening_patch
from domain.apis import conditions, names
from domain.apis.core import Node
from domain.apis.decision import Decision, Member, decision_of, is_moving
from domain.apis.meta import Condition, Json
from domain.apis.nodeclaim import DISRUPTION_REASON, NodeClaim
from domain.apis.patches import annotations_patch, status_patch
from domain.apis.taints import DISRUPTED, RESERVED, taints_patch


def belongs_to(claim: NodeClaim, decision: Decision) -> bool:
    recorded = decision_of(claim)
    return recorded is not None and recorded.id == decision.id


async def live_members(services: Services, decision: Decision, members: Iterable[Member]) -> list[NodeClaim]:
    """Those that exist and still carry the decision, which is a step's mandate to touch them."""
    claims = [await services.kube.get(kinds.NODE_CLAIMS, member.claim) for member in members]
    return [claim for claim in claims if claim and belongs_to(claim, decision)]


async def hold(services: Services, claim: NodeClaim, decision: Decision) -> None:
    # The condition first: a taint without it would be taken for a leftover, and cleared.
    await _set_reason(services, claim, [conditions.true(DISRUPTION_REASON, decision.reason, decision.summary)])
    if claim.status.node_name and (node := await services.kube.get(kinds.NODES, claim.status.node_name)):
        await services.kube.update(kinds.NODES, node, lambda current: taints_patch(current, add=[DISRUPTED]))


async def release(services: Services, claim: NodeClaim) -> None:
    """Returns a claim to ordinary life. The record goes last, so that an interrupted release is resumed."""
    if claim.leaving:
        return
    if claim.status.node_name and (node := await services.kube.get(kinds.NODES, claim.status.node_name)):
        await services.kube.update(kinds.NODES, node, reopening_patch)
    if claim.status.condition(DISRUPTION_REASON):
        await _set_reason(services, claim, [])
    await forget(services, claim)


async def forget(services: Services, claim: NodeClaim) -> None:
    recorded = claim.annotations.get(names.DECISION)

    def without_it(current: NodeClaim) -> Json:
        same = current.annotations.get(names.DECISION) == recorded
        return annotations_patch(current, {names.DECISION: None, names.MOVING: None}) if same else {}

    await services.kube.update(kinds.NODE_CLAIMS, claim, without_it)


async def reserve_only(services: Services, node_names: Collection[str]) -> None:
    """Puts the reserved taint on these nodes, and takes it off every other."""

    def change(node: Node) -> Json:
        if node.name in node_names:
            return taints_patch(node, add=[RESERVED])
        return taints_patch(node, drop=lambda taint: taint.identity == RESERVED.identity)

    # Live, since the watch may not show the last step's taints yet.
    nodes = (await services.kube.list(kinds.NODES, on_unreadable=lambda _: None)).items
    await asyncio.gather(*(services.kube.update(kinds.NODES, node, change) for node in nodes if change(node)))


async def lift_idle_reservations(services: Services) -> None:
    if not any(map(is_moving, await services.live_claims())):
        await reserve_only(services, ())


async def _set_reason(services: Services, claim: NodeClaim, reason: list[Condition]) -> None:
    def change(current: NodeClaim) -> Json:
        without = () if reason else (DISRUPTION_REASON,)
        return status_patch(
            current,
            current.status,
            reason,
            now=datetime.now(UTC),
            ready_when=conditions.CLAIM_READY_WHEN,
            without=without,
        )

    await services.kube.update(kinds.NODE_CLAIMS, claim, change, status=True)
