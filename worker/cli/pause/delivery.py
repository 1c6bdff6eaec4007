"""Gets a pause or resume into Kubernetes: by a signal if a worker saves it, and otherwise by writing it there."""

import time
from dataclasses import dataclass

from temporalio.service import RPCError, RPCStatusCode

from activities.clients.kube import kinds
from activities.clients.kube.errors import KubeError
from activities.clients.kube.state_store import StateStore
from activities.clients.waiting import poll_until
from activities.contract import PAUSE, RESUME, SCHEDULING, claim_workflow_id
from domain.apis import names
from domain.apis.meta import Json
from domain.apis.nodeclaim import NodeClaim
from domain.apis.patches import annotations_patch
from domain.apis.pause import Pause, PauseRequest, after_requests, read_signal, signalled_pause
from domain.explain.pauses import requested
from domain.nodeclaim.phases import DELETED
from domain.state.learned import State
from worker.cli.session import BRIEF_QUERY, NO_WORKER, Session
from worker.errors import UnreachableError

POLL_SECONDS = 0.25


class NoWorkerError(UnreachableError):
    """No worker would read what is written to the namespace."""


@dataclass(frozen=True)
class Request:
    node_pool: str
    # A Node's name or a NodeClaim's.
    node: str
    timeout_seconds: float
    reason: str = ""
    duration: str = ""


@dataclass(frozen=True)
class Delivery:
    # Whether Temporal has the signal, and whether a worker has said that it is saved.
    signalled: bool
    confirmed: bool
    # By `time.monotonic`, when the command's timeout ends.
    deadline: float

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()


def workflow_of(scope: Pause) -> str:
    return claim_workflow_id(scope.node_claim) if scope.node_claim else SCHEDULING


async def deliver(session: Session, scope: Pause, request: Request, *, resume: bool) -> Delivery:
    deadline = time.monotonic() + request.timeout_seconds
    given = {"reason": request.reason, "for": request.duration, "nodePool": scope.node_pool}
    fields = {key: text for key, text in given.items() if text}
    # Even with no worker to read it, since only a signal is sure to come after those that Temporal holds already.
    problem = await _signal(session, scope, RESUME if resume else PAUSE, fields)
    asked = read_signal([fields], session.now(), resume=resume, node_claim=scope.node_claim)
    saved = False

    async def is_saved() -> bool:
        nonlocal saved
        status = await session.workflow_status(workflow_of(scope), BRIEF_QUERY)
        saved = bool(status and (status["saved"] or status.get("phase") == DELETED))
        return saved

    async def is_saved_or_hopeless() -> bool:
        return await is_saved() or not await session.has_worker()

    if problem:
        await _store(session, asked, signalled=False)
    elif not await poll_until(is_saved, seconds=BRIEF_QUERY.total_seconds(), every=POLL_SECONDS):
        refusal = None
        try:
            await _store(session, asked, signalled=True)
        except (KubeError, NoWorkerError) as error:
            refusal = error
        if await session.has_worker():
            await poll_until(is_saved_or_hopeless, seconds=deadline - time.monotonic(), every=POLL_SECONDS)
        if refusal and not saved:
            raise UnreachableError(
                "Temporal has stored the signal, and workers honour it before they evict, but none has confirmed it "
                f"and it could not be written to Kubernetes ({refusal}); check that a worker is running"
            )
    if not saved:
        await _note_unconfirmed(session, problem or "no worker has answered for the signal")
    return Delivery(signalled=not problem, confirmed=saved, deadline=deadline)


async def _signal(session: Session, scope: Pause, signal: str, fields: dict[str, str]) -> str:
    """Returns why the signal was not taken, if it was not."""
    if session.temporal is None:
        return session.temporal_problem
    handle = session.temporal.get_workflow_handle(workflow_of(scope))
    try:
        await handle.signal(signal, fields, rpc_timeout=session.query_timeout)
    except RPCError as error:
        missing = error.status == RPCStatusCode.NOT_FOUND
        return f"no workflow {handle.id} is running" if missing else f"Temporal did not take the signal: {error}"
    return ""


async def _store(session: Session, asked: PauseRequest, *, signalled: bool) -> None:
    """Writes what a worker would write for the signal."""
    namespace = session.settings.system_namespace
    if not await session.shows_a_worker():
        raise NoWorkerError(
            f"nothing was written, as namespace {namespace} shows no sign of a worker that would read it; "
            "set SYSTEM_NAMESPACE to the namespace that Tenon runs in"
        )
    now, store = session.now(), StateStore(session.kube, namespace)
    # The worker records a signal in the history itself.
    events = [] if signalled else [requested(asked, session.user, now)]
    # A signal has its place in the order already, and a worker may just have saved a later one.
    dated = asked if signalled else asked.model_copy(update={"pause": asked.pause.model_copy(update={"since": now})})

    def in_state(state: State) -> State:
        return state.after_pause_requests([dated], now).with_unrecorded(events)

    def on_claim(claim: NodeClaim) -> Json:
        after = after_requests(filter(None, [signalled_pause(claim)]), [dated], now)
        text = after[0].model_dump_json(by_alias=True) if after else None
        return annotations_patch(claim, {names.SIGNALLED_PAUSE: text})

    if not asked.pause.node_claim:
        await store.update(in_state)
    elif claim := await session.kube.get(kinds.NODE_CLAIMS, asked.pause.node_claim):
        await session.kube.update(kinds.NODE_CLAIMS, claim, on_claim)
        of_pool = [each.model_copy(update={"node_pools": (claim.pool_name,)}) for each in events]
        await store.update(lambda state: state.with_unrecorded(of_pool))


async def _note_unconfirmed(session: Session, cause: str) -> None:
    session.notes.append(f"Written straight to Kubernetes, where every worker reads it: {cause}.")
    if not await session.has_worker():
        namespace = session.settings.system_namespace
        session.notes.append(f"{NO_WORKER} in namespace {namespace}, so nothing is bought or disrupted until one is.")
