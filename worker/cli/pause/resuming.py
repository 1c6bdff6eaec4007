"""`tenon resume`: lifts one pause, and says what it lifted and what will happen next."""

from collections.abc import Iterator

from rich.console import RenderableType

from activities.clients.kube.errors import KubeError
from domain.apis.formatting import counted, some_of
from domain.apis.meta import Json, format_time
from domain.apis.pause import Pause
from domain.explain.resuming import Outcome, after_resume
from worker.cli.display import heading, plain
from worker.cli.pause.delivery import Request, deliver
from worker.cli.pause.scopes import claims_in, find_scope, leaving_json, outcome_json, pauses_in_force, stoppable
from worker.cli.session import Session, open_session
from worker.errors import UnreachableError


async def resume(request: Request) -> Json:
    async with open_session(temporal="to signal") as session:
        # A pause can outlive the NodePool it names, and must still be lifted.
        scope = await find_scope(session, request, must_exist=False)
        # Before the signal, after which a drain can end at any moment.
        before, stopped = await pauses_in_force(session), await stoppable(session, await claims_in(session, scope))
        expected = await _expected(session, scope)
        delivery = await deliver(session, scope, request, resume=True)
        outcome = await outcome_json(session, scope)
    if not delivery.signalled:
        session.notes.append(
            "Could not confirm that Temporal holds no earlier pause that a worker has yet to save. "
            "Such a pause would still take effect, and `tenon status` would show it."
        )
    after = list(map(Pause.model_validate, outcome["pauses"]))
    if any(each.scope == scope.scope and not each.annotated for each in after):
        raise UnreachableError(f"{scope.scope} is still paused, by a pause that is newer than this resume")
    lifted = [each for each in before if each.scope == scope.scope and not each.annotated]
    freed = [claim for claim in stopped if lifted and not any(each.covers(claim) for each in after)]
    return {
        **outcome,
        "lifted": [each.to_wire() for each in lifted],
        "drainsResumed": list(map(leaving_json, freed)),
        "due": expected and [each.to_wire() for each in expected.due],
        "migrationsResumed": expected and list(expected.migrations),
        "breakersClosed": expected and list(expected.breakers),
        "confirmed": delivery.confirmed,
        "notes": session.notes,
    }


async def _expected(session: Session, scope: Pause) -> Outcome | None:
    try:
        look = await session.look()
    except KubeError as error:
        session.notes.append(f"Could not work out what happens next: {error}")
        return None
    return after_resume(scope, look.cluster, look.state, look.options)


def show_resume(outcome: Json) -> Iterator[RenderableType]:
    scope, left = outcome["scope"], list(map(Pause.model_validate, outcome["pauses"]))
    for pause in map(Pause.model_validate, outcome["lifted"]):
        reason = f" ({pause.reason})" if pause.reason else ""
        since = f", in force since {format_time(pause.since)}" if pause.since else ""
        yield plain(f"Lifted the pause of {scope}{reason}{since}.", "bold")
    if not outcome["lifted"]:
        yield heading(f"Nothing to lift: {_why_nothing(scope, left)}.")
    yield from (
        plain(f"Reset a circuit breaker, so Tenon tries again: {each}") for each in outcome["breakersClosed"] or ()
    )
    if steps := list(_next_steps(outcome)):
        yield plain("What happens next:")
        yield from (plain(f"- {step}") for step in steps)
    elif outcome["lifted"] and outcome["due"] is not None and not outcome["paused"]:
        yield plain("No drain was waiting and no node is due now. Consolidation, drift and expiry go on as usual.")
    if left:
        yield plain("Still in force:")
        yield from (
            plain(f"- {each.with_remedy() if each.annotated else _with_command(each)}", "yellow") for each in left
        )
    yield from map(plain, outcome["notes"])


def _with_command(pause: Pause) -> str:
    flag = f" --node {pause.node_claim}" if pause.node_claim else pause.node_pool and f" --node-pool {pause.node_pool}"
    return f"{pause}. To lift it, run: tenon resume{flag}"


def _why_nothing(scope: str, left: list[Pause]) -> str:
    if any(each.scope == scope and each.annotated for each in left):
        return f"only an annotation pauses {scope}, and a resume does not remove it"
    return f"{scope} has no pause of its own" if left else f"{scope} was not paused"


def _next_steps(outcome: Json) -> Iterator[str]:
    for each in outcome["drainsResumed"]:
        yield f"Draining again nodeclaim/{each['nodeClaim']} ({each['reason']})"
    yield from (f"The migration of LKE pool {each} goes on" for each in outcome["migrationsResumed"] or ())
    groups: dict[tuple[str, str], list[str]] = {}
    for each in outcome["due"] or ():
        groups.setdefault((each["reason"], each["next"]), []).append(each["node"] or each["nodeClaim"])
    for (reason, step), nodes in groups.items():
        yield f"{counted(len(nodes), f'{reason.lower()} node')} ({some_of(nodes, 5)}): {step}"
