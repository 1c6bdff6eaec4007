"""Finds work that has lost its workflow, and marks that have lost their decision."""

from datetime import timedelta

import structlog

from activities.clients.kube import kinds
from activities.cluster import Services
from activities.contract import CHANGED, DisruptionPlan, claim_workflow_id, decision_workflow_id
from activities.disruption import marks
from domain.apis import names
from domain.apis.core import Node
from domain.apis.decision import decision_of
from domain.apis.nodeclaim import DISRUPTION_REASON, NodeClaim

log = structlog.get_logger()

# A decision is recorded just before its workflow starts, and must be left to start with its replacements.
_STARTING = timedelta(seconds=5)


async def nudge_claim(services: Services, name: str) -> None:
    """Wakes the claim's workflow, or starts one."""
    if await services.workflows.signal(claim_workflow_id(name), CHANGED):
        return
    # Live, or the watch's copy of a claim that has just ended would start an empty second run.
    claim = await services.kube.get(kinds.NODE_CLAIMS, name)
    # One that Tenon has released can linger under someone else's finalizer.
    if claim and claim.ours and not (claim.deleting and names.TERMINATION_FINALIZER not in claim.metadata.finalizers):
        await services.workflows.start_claim(claim)


async def resume_work(services: Services) -> None:
    cluster = await services.snapshot()
    running = await services.workflows.running_ids()
    for claim in cluster.node_claims:
        node = cluster.node_of(claim)
        # A serving node has no timer of its own, so one that should be leaving is woken in case a signal was lost.
        if claim_workflow_id(claim.name) not in running or claim.leaving or (node and node.deleting):
            await nudge_claim(services, claim.name)
        if _has_leftover_marks(claim, node):
            await _clear_marks(services, claim, node)
    if any(node.has_taint(names.RESERVED_TAINT) for node in cluster.nodes):
        await marks.lift_idle_reservations(services)
    decisions = {decision.id: decision for claim in cluster.node_claims if (decision := decision_of(claim))}
    for decision in decisions.values():
        lost = decision_workflow_id(decision.id) not in running and cluster.now - decision.decided_at > _STARTING
        if lost and await marks.live_members(services, decision, (*decision.candidates, *decision.replacements)):
            await services.workflows.start_decision(DisruptionPlan(decision=decision))


async def _clear_marks(services: Services, claim: NodeClaim, node: Node | None) -> None:
    live = await services.kube.get(kinds.NODE_CLAIMS, claim.name)
    if live and _has_leftover_marks(live, node):
        log.info("clearing marks that no decision owns", nodeclaim=claim.name)
        await marks.release(services, live)


def _has_leftover_marks(claim: NodeClaim, node: Node | None) -> bool:
    marked = (
        names.DECISION in claim.annotations
        or claim.status.condition(DISRUPTION_REASON) is not None
        or (node is not None and node.has_taint(names.DISRUPTED_TAINT))
    )
    return marked and not claim.leaving and decision_of(claim) is None
