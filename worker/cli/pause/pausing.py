"""`tenon pause` and `tenon resume`: send the signal, wait until it is in effect, and say what was under way."""

import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from rich.console import RenderableType
from temporalio.service import RPCError, RPCStatusCode

from activities.clients.kube import kinds
from activities.clients.kube.state_store import StateStore
from activities.clients.temporal import RPC_TIMEOUT
from activities.clients.waiting import poll_until
from activities.contract import PAUSE, RESUME, SCHEDULING, claim_workflow_id, decision_workflow_id
from domain.apis import names
from domain.apis.decision import Decision, decision_of, is_candidate, is_moving
from domain.apis.deletion_reason import DeletionCause, deletion_reason, leaving_because
from domain.apis.duration import parse_period
from domain.apis.formatting import some_of
from domain.apis.launch_record import expected_node_name
from domain.apis.meta import Json
from domain.apis.nodeclaim import NodeClaim
from domain.apis.pause import Pause
from domain.explain.replacements import SENTENCES, replacement_outcome
from domain.nodeclaim.actions import WaitReason
from domain.nodeclaim.drain import AWAITING_RESUME, runs_workloads
from domain.nodeclaim.phases import DELETED
from domain.nodeclaim.termination import works_though_given_up
from worker.cli.display import heading, plain
from worker.cli.session import Session, open_session
from worker.cli.status.report import show_pauses
from worker.errors import NotFoundError, UnreachableError

_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Request:
    node_pool: str
    # A Node's name or a NodeClaim's.
    node: str
    timeout_seconds: float
    reason: str = ""
    duration: str = ""


async def pause(request: Request) -> Json:
    async with open_session(temporal="needed") as session:
        scope = await _scope(session, request, must_exist=True)
        under_way = _decisions(await _claims(session, scope))
        sent_at = datetime.now(UTC)
        await _send(
            session, scope, PAUSE, {"reason": request.reason, "for": request.duration, "nodePool": scope.node_pool}
        )
        await _until(request, "pause", lambda: _is_saved(session, scope), lambda: _is_heeded(session, scope))
        claims, outcome = await _claims(session, scope), await _outcome(session, scope)
        ran_out = request.duration and datetime.now(UTC) >= sent_at + parse_period(request.duration)
        if not outcome["paused"] and not ran_out and (claims or not scope.node_claim):
            raise UnreachableError("the pause is not in force: Temporal lost it, or someone has resumed; pause again")
        draining = _decisions(claims)
        ended = {
            key: await session.workflow_status(decision_workflow_id(key)) for key in under_way.keys() - draining.keys()
        }
        stopped = await _stoppable(session, claims)
        undone = [under_way[key] for key, status in sorted(ended.items()) if not status or status["phase"] != "Done"]
        # By its cause too, since a decision may have been made and undone after the first look.
        needless = {each.claim for decision in undone for each in decision.replacements}
        needless |= {claim.name for claim in claims if _was_undone(claim)}
        needless -= {claim.name for claim in stopped if claim.deleting}
        ahead = [claim for claim in claims if claim.deleting and claim not in stopped and claim.name not in needless]
        return {
            **outcome,
            "rolledBack": [{"id": decision.id, "summary": decision.summary} for decision in undone],
            "replacements": [await _replacement(session, name) for name in sorted(needless)],
            "drainsStopped": list(map(_leaving, stopped)),
            "goingAhead": list(map(_leaving, ahead)),
        }


async def resume(request: Request) -> Json:
    async with open_session(temporal="needed") as session:
        # A pause can outlive the NodePool it names, and must still be lifted.
        scope = await _scope(session, request, must_exist=False)
        # Before the signal, after which a drain can end at any moment.
        stopped = await _stoppable(session, await _claims(session, scope))
        await _send(session, scope, RESUME, {"nodePool": scope.node_pool})
        await _until(request, "resume", lambda: _is_saved(session, scope))
        outcome = await _outcome(session, scope)
    pauses = list(map(Pause.model_validate, outcome["pauses"]))
    freed = [claim for claim in stopped if not any(each.covers(claim) for each in pauses)]
    return {**outcome, "drainsResumed": list(map(_leaving, freed))}


def show_pause(outcome: Json) -> Iterator[RenderableType]:
    yield from show_pauses(outcome["pauses"])
    yield from (plain(f"Rolled back disruption/{each['id']} ({each['summary']})") for each in outcome["rolledBack"])
    for each in outcome["replacements"]:
        yield plain(f"The replacement nodeclaim/{each['nodeClaim']} {SENTENCES[each['outcome']]}")
    yield from _nodes("Stopped draining", outcome["drainsStopped"])
    yield from _nodes("Too late to stop, as it is already deleted:", outcome["goingAhead"])
    if not any(outcome[key] for key in ("rolledBack", "replacements", "drainsStopped", "goingAhead")):
        yield plain("Nothing was under way.")
    yield plain("Nodes are still bought for pending pods.")


def show_resume(outcome: Json) -> Iterator[RenderableType]:
    yield heading(f"Lifted any signalled pause of {outcome['scope']}")
    yield from _nodes("Draining again", outcome["drainsResumed"])
    if outcome["pauses"]:
        yield plain(f"Still in force, until resumed by name or until their {names.PAUSED} annotation is removed:")
        yield from show_pauses(outcome["pauses"])


def _nodes(label: str, nodes: list[Json]) -> Iterator[RenderableType]:
    yield from (plain(f"{label} nodeclaim/{each['nodeClaim']} ({each['reason']})") for each in nodes)


async def _scope(session: Session, request: Request, *, must_exist: bool) -> Pause:
    if request.node:
        for claim in await _claims(session, Pause()):
            if request.node in (claim.name, claim.status.node_name, expected_node_name(claim)):
                return Pause(node_claim=claim.name)
        raise NotFoundError(f"Tenon has no Node or NodeClaim named {request.node!r}; `tenon status` lists them")
    if request.node_pool:
        known = {pool.name for pool in (await session.kube.list(kinds.NODE_POOLS, on_unreadable=lambda _: None)).items}
        if not must_exist:
            known |= {each.node_pool for each in await _pauses(session) if each.node_pool}
        if request.node_pool not in known:
            raise NotFoundError(
                f"there is no NodePool {request.node_pool!r}; there are: {some_of(sorted(known), 10) or 'none'}"
            )
    return Pause(node_pool=request.node_pool)


def _workflow_id(scope: Pause) -> str:
    return claim_workflow_id(scope.node_claim) if scope.node_claim else SCHEDULING


async def _send(session: Session, scope: Pause, signal: str, fields: dict[str, str]) -> None:
    assert session.temporal is not None
    try:
        handle = session.temporal.get_workflow_handle(_workflow_id(scope))
        await handle.signal(signal, {key: text for key, text in fields.items() if text}, rpc_timeout=RPC_TIMEOUT)
    except RPCError as error:
        cause = f"no workflow {handle.id} is running" if error.status == RPCStatusCode.NOT_FOUND else str(error)
        fix = f"check the worker and TEMPORAL_NAMESPACE. Annotating a NodePool with {names.PAUSED} needs neither"
        raise UnreachableError(f"the signal was not taken: {cause}; {fix}") from None


async def _until(request: Request, action: str, *conditions: Callable[[], Awaitable[bool]]) -> None:
    deadline = time.monotonic() + request.timeout_seconds
    for condition in conditions:
        if not await poll_until(condition, seconds=deadline - time.monotonic(), every=_POLL_SECONDS):
            raise UnreachableError(
                f"Temporal has stored the {action}, and workers honour it before they evict, but none has "
                f"confirmed it within {request.timeout_seconds:g} s; check that one is running"
            )


async def _is_saved(session: Session, scope: Pause) -> bool:
    status = await session.workflow_status(_workflow_id(scope))
    return bool(status and (status["saved"] or status.get("phase") == DELETED))


async def _is_heeded(session: Session, scope: Pause) -> bool:
    """Whether every decision has rolled back and every drain has finished the batch that it was in."""
    held = await session.workflow_status(_workflow_id(scope))
    if held and not any(Pause.model_validate(each).scope == scope.scope for each in held["pauses"]):
        # It has run out, or someone has resumed, already.
        return True
    claims = await _claims(session, scope)
    # While a decision steers its pods, it is that workflow that evicts.
    for key in _decisions([claim for claim in claims if is_moving(claim)]):
        if not _awaits_resume(await session.workflow_status(decision_workflow_id(key))):
            return False
    if any(is_candidate(claim) and not claim.leaving for claim in claims):
        return False
    for claim in await _stoppable(session, claims):
        if not _awaits_resume(await session.workflow_status(claim_workflow_id(claim.name))):
            return False
    return True


def _awaits_resume(status: Json | None) -> bool:
    if status and not status.get("waitReason"):
        # A step that release 0.1.0 ran recorded only the sentence.
        return AWAITING_RESUME in status["note" if "note" in status else "waitingFor"]
    return status is not None and status["waitReason"] == WaitReason.PAUSED


async def _stoppable(session: Session, claims: list[NodeClaim]) -> list[NodeClaim]:
    """Returns the claims whose drain a pause would stop."""

    async def is_stoppable(claim: NodeClaim) -> bool:
        if not claim.deleting:
            return bool(claim.retiring)
        name = claim.status.node_name or expected_node_name(claim)
        node = await session.kube.get(kinds.NODES, name) if name and not claim.initialized else None
        return (
            node is not None
            and works_though_given_up(claim, node)
            and runs_workloads(await session.kube.pods_on(node.name))
        )

    return [claim for claim in claims if await is_stoppable(claim)]


async def _claims(session: Session, scope: Pause) -> list[NodeClaim]:
    listing = await session.kube.list(kinds.NODE_CLAIMS, on_unreadable=lambda _: None)
    return [claim for claim in listing.items if claim.ours and scope.covers(claim)]


async def _pauses(session: Session) -> list[Pause]:
    state = await StateStore(session.kube, session.settings.system_namespace).read()
    pools = (await session.kube.list(kinds.NODE_POOLS, on_unreadable=lambda _: None)).items
    return list(state.pauses_in_force(pools, await _claims(session, Pause()), datetime.now(UTC)))


async def _outcome(session: Session, scope: Pause) -> Json:
    pauses = await _pauses(session)
    return {
        "scope": scope.scope,
        "paused": any(each.cluster_wide or each.scope == scope.scope for each in pauses),
        "pauses": [each.to_wire() for each in pauses],
    }


def _decisions(claims: list[NodeClaim]) -> dict[str, Decision]:
    return {decision.id: decision for claim in claims if is_candidate(claim) and (decision := decision_of(claim))}


def _leaving(claim: NodeClaim) -> Json:
    return {"nodeClaim": claim.name, "node": claim.status.node_name, "reason": leaving_because(claim)}


def _was_undone(claim: NodeClaim) -> bool:
    reason = deletion_reason(claim)
    return reason is not None and reason.cause is DeletionCause.DECISION_UNDONE


async def _replacement(session: Session, name: str) -> Json:
    claim = await session.kube.get(kinds.NODE_CLAIMS, name)
    status = None if claim else await session.workflow_status(claim_workflow_id(name))
    return {"nodeClaim": name, "outcome": replacement_outcome(claim, (status or {}).get("createOutcome", "")).value}
