"""`tenon pause`: stores the pause, waits until it is in effect, and says what was under way."""

from collections.abc import Iterator

from rich.console import RenderableType

from activities.clients.kube import kinds
from activities.clients.waiting import poll_until
from activities.contract import claim_workflow_id, decision_workflow_id
from domain.apis.decision import Decision, decision_of, is_candidate, is_moving
from domain.apis.deletion_reason import DeletionCause, deletion_reason
from domain.apis.duration import parse_period
from domain.apis.meta import Json
from domain.apis.nodeclaim import NodeClaim
from domain.apis.pause import Pause
from domain.explain.replacements import SENTENCES, replacement_outcome
from domain.nodeclaim.actions import WaitReason
from domain.nodeclaim.drain import AWAITING_RESUME
from worker.cli.display import plain, show_pauses
from worker.cli.pause.delivery import POLL_SECONDS, Delivery, Request, deliver, workflow_of
from worker.cli.pause.scopes import claims_in, find_scope, leaving_json, outcome_json, stoppable
from worker.cli.session import Session, open_session
from worker.errors import UnreachableError

# Without Temporal, a worker's Lease is all that shows that the wait is worth it.
_UNCONFIRMED_SECONDS = 15


async def pause(request: Request) -> Json:
    async with open_session(temporal="to signal") as session:
        scope = await find_scope(session, request, must_exist=True)
        under_way, sent_at = _decisions(await claims_in(session, scope)), session.now()
        delivery = await deliver(session, scope, request, resume=False)
        await _until_heeded(session, scope, request, delivery)
        claims, outcome = await claims_in(session, scope), await outcome_json(session, scope)
        ran_out = request.duration and session.now() >= sent_at + parse_period(request.duration)
        if not outcome["paused"] and not ran_out and (claims or not scope.node_claim):
            raise UnreachableError("the pause is not in force: Temporal lost it, or someone has resumed; pause again")
        undone = await _undone(session, under_way, claims)
        stopped = await stoppable(session, claims)
        # By its cause too, since a decision may have been made and undone after the first look.
        needless = {each.claim for decision in undone for each in decision.replacements}
        needless |= {claim.name for claim in claims if _was_undone(claim)}
        needless -= {claim.name for claim in stopped if claim.deleting}
        ahead = [claim for claim in claims if claim.deleting and claim not in stopped and claim.name not in needless]
        return {
            **outcome,
            "rolledBack": list(map(_decision_json, undone)),
            "toRollBack": list(map(_decision_json, _undoable(claims).values())),
            "replacements": [await _replacement(session, name) for name in sorted(needless)],
            "drainsStopped": list(map(leaving_json, stopped)),
            "goingAhead": list(map(leaving_json, ahead)),
            "confirmed": delivery.confirmed,
            "notes": session.notes,
        }


async def _until_heeded(session: Session, scope: Pause, request: Request, delivery: Delivery) -> None:
    async def is_undone() -> bool:
        return not _undoable(await claims_in(session, scope)) or not await session.has_worker()

    if not delivery.confirmed:
        await poll_until(is_undone, seconds=min(delivery.seconds_left, _UNCONFIRMED_SECONDS), every=POLL_SECONDS)
        session.notes.append(
            "Could not confirm that a worker has seen the pause. "
            "A batch of evictions that has already begun will still finish."
        )
    elif not await poll_until(lambda: _is_heeded(session, scope), seconds=delivery.seconds_left, every=POLL_SECONDS):
        raise UnreachableError(
            "the pause is stored, and workers honour it before they evict, but not all that was under way has "
            f"stopped within {request.timeout_seconds:g} s; `tenon status` shows what is left"
        )


async def _undone(session: Session, under_way: dict[str, Decision], claims: list[NodeClaim]) -> list[Decision]:
    """Returns the decisions that have ended without being carried out."""
    undone, staying = [], {claim.name for claim in claims if not claim.leaving}
    for key in sorted(under_way.keys() - _decisions(claims).keys()):
        status = await session.workflow_status(decision_workflow_id(key))
        if status["phase"] != "Done" if status else any(each.claim in staying for each in under_way[key].candidates):
            undone.append(under_way[key])
    return undone


def _undoable(claims: list[NodeClaim]) -> dict[str, Decision]:
    return _decisions([claim for claim in claims if not claim.leaving])


def _decision_json(decision: Decision) -> Json:
    return {"id": decision.id, "summary": decision.summary}


def show_pause(outcome: Json) -> Iterator[RenderableType]:
    yield from show_pauses(outcome["pauses"])
    for key, label in (("rolledBack", "Rolled back"), ("toRollBack", "A worker will roll back")):
        yield from (plain(f"{label} disruption/{each['id']} ({each['summary']})") for each in outcome[key])
    for each in outcome["replacements"]:
        yield plain(f"The replacement nodeclaim/{each['nodeClaim']} {SENTENCES[each['outcome']]}")
    yield from _nodes("Stopped draining" if outcome["confirmed"] else "Will stop draining", outcome["drainsStopped"])
    yield from _nodes("Too late to stop, as it is already deleted:", outcome["goingAhead"])
    if not any(outcome[key] for key in ("rolledBack", "toRollBack", "replacements", "drainsStopped", "goingAhead")):
        yield plain("Nothing was under way.")
    yield plain("Nodes are still bought for pending pods.")
    yield from map(plain, outcome["notes"])


def _nodes(label: str, nodes: list[Json]) -> Iterator[RenderableType]:
    yield from (plain(f"{label} nodeclaim/{each['nodeClaim']} ({each['reason']})") for each in nodes)


async def _is_heeded(session: Session, scope: Pause) -> bool:
    """Whether every decision has rolled back and every drain has finished the batch that it was in."""
    held = await session.workflow_status(workflow_of(scope))
    if held and not any(Pause.model_validate(each).scope == scope.scope for each in held["pauses"]):
        # It has run out, or someone has resumed, already.
        return True
    claims = await claims_in(session, scope)
    # While a decision steers its pods, it is that workflow that evicts.
    for key in _decisions([claim for claim in claims if is_moving(claim)]):
        if not _awaits_resume(await session.workflow_status(decision_workflow_id(key))):
            return False
    if any(is_candidate(claim) and not claim.leaving for claim in claims):
        return False
    for claim in await stoppable(session, claims):
        if not _awaits_resume(await session.workflow_status(claim_workflow_id(claim.name))):
            return False
    return True


def _awaits_resume(status: Json | None) -> bool:
    if status and not status.get("waitReason"):
        # A step that release 0.1.0 ran recorded only the sentence.
        return AWAITING_RESUME in status["note" if "note" in status else "waitingFor"]
    return status is not None and status["waitReason"] == WaitReason.PAUSED


def _decisions(claims: list[NodeClaim]) -> dict[str, Decision]:
    return {decision.id: decision for claim in claims if is_candidate(claim) and (decision := decision_of(claim))}


def _was_undone(claim: NodeClaim) -> bool:
    reason = deletion_reason(claim)
    return reason is not None and reason.cause is DeletionCause.DECISION_UNDONE


async def _replacement(session: Session, name: str) -> Json:
    claim = await session.kube.get(kinds.NODE_CLAIMS, name)
    status = None if claim else await session.workflow_status(claim_workflow_id(name))
    return {"nodeClaim": name, "outcome": replacement_outcome(claim, (status or {}).get("createOutcome", "")).value}
