"""Why a node was bought, stays or went."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from temporalio.service import RPCError

from activities.clients.temporal import RPC_TIMEOUT
from activities.contract import NODE_ATTRIBUTE, NODE_CLAIM, claim_workflow_id
from domain.apis import names
from domain.apis.deletion_reason import leaving_because
from domain.apis.duration import format_duration
from domain.apis.formatting import dollars_per_hour
from domain.apis.meta import Json
from domain.apis.nodeclaim import NodeClaim
from domain.explain import notes
from domain.explain.stuck import CONDITION_OF_PHASE
from domain.explain.why_kept import why_kept
from domain.nodeclaim import phases
from worker.cli.session import Look, Session
from worker.cli.why.answer import Answer, failures_of


async def about_node(session: Session, look: Look, name: str) -> Answer | None:
    if claim := look.cluster.claim_of(name):
        return await about_claim(session, look, claim.name)
    if node := look.cluster.node(name):
        if names.NODE_CLASS in node.labels:
            return Answer(
                "Orphaned", ["No NodeClaim names it. Tenon removes a machine that it bought once no pods run there"]
            )
        return Answer("Unmanaged", ["Tenon did not buy this node, and never disrupts it"])
    if session.temporal:
        with suppress(RPCError):
            query = f"WorkflowType = '{NODE_CLAIM}' AND {NODE_ATTRIBUTE.name} = '{name}'"
            async for execution in session.temporal.list_workflows(query, limit=1, rpc_timeout=RPC_TIMEOUT):
                return await about_claim(session, look, execution.id.partition("/")[2])
    return None


async def about_claim(session: Session, look: Look, name: str) -> Answer | None:
    claim, status = look.cluster.node_claim(name), await session.workflow_status(claim_workflow_id(name))
    if claim is None:
        return _gone(name, status) if status else None
    phase, cluster = phases.phase_of(claim), look.cluster
    why, explanation = failures_of(look, claim, cluster.node_of(claim)), (status or {}).get("explanation")
    if phase == phases.SERVING:
        why.append(f"It stays: {why_kept(name, cluster, look.state, look.options)}")
        why += explanation or notes.expiry_time(claim, cluster)
        why += notes.expiry_warnings(claim, cluster)
    elif status and explanation:
        age = format_duration(cluster.now - datetime.fromisoformat(status["phaseSince"]))
        why += [*explanation, f"It has been in the phase {status['phase']} for {age}"]
    else:
        why += _from_conditions(claim, phase, cluster.now)
    why += notes.about_claim(claim, cluster)
    bought_for = claim.annotations.get(names.BOUGHT_FOR, "")
    why.append(_purchase(claim.instance_type, cluster.catalog.hourly_price(claim.instance_type), bought_for))
    return Answer(phase, why, name, (status or {}).get("story", []), (status or {}).get("deadline"))


def _gone(name: str, status: Json) -> Answer:
    # Release 0.1.0 recorded no explanation.
    went = f"It went because: {status['leavingBecause'] or 'its NodeClaim was removed by force'}"
    bought = _purchase(status["instanceType"], status["hourlyPrice"], status["boughtFor"])
    explanation = status.get("explanation") if status["phase"] == phases.DELETED else None
    return Answer(phases.DELETED, [*(explanation or [went]), bought], name, status["story"])


def _from_conditions(claim: NodeClaim, phase: str, now: datetime) -> Iterator[str]:
    if claim.leaving:
        yield f"It is leaving because: {leaving_because(claim)}"
    condition = claim.status.condition(CONDITION_OF_PHASE.get(phase, ""))
    if condition is None or condition.last_transition_time is None:
        yield f"It is {phase.lower()}"
    else:
        age = format_duration(now - condition.last_transition_time)
        yield f"{phase} for {age}: {condition.message or condition.reason}"
    yield "Its workflow did not answer, so the deadline of this wait and any evicted pods are not known"


def _purchase(instance_type: str, price: float | None, bought_for: str) -> str:
    what = f"A {instance_type}" + (f" at {dollars_per_hour(price)}" if price else "") if instance_type else "It was"
    return (
        f"{what}, bought for {bought_for}"
        if bought_for
        else f"{what} requested by a NodeClaim that Tenon did not write"
    )
