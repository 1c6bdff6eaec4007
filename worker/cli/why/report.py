"""`tenon why`: why a pod waits, and why a node was bought, stays or went."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime

from rich.console import RenderableType
from temporalio.service import RPCError

from activities.clients.kube import kinds
from activities.clients.temporal import RPC_TIMEOUT
from activities.contract import NODE_ATTRIBUTE, SCHEDULING, claim_workflow_id
from domain.apis import names
from domain.apis.deletion_reason import leaving_because
from domain.apis.duration import format_duration
from domain.apis.formatting import dollars_per_hour
from domain.apis.meta import Json, KubeObject, format_time
from domain.apis.nodeclaim import DRAINED, INITIALIZED, LAUNCHED, REGISTERED, VOLUMES_DETACHED, NodeClaim
from domain.apis.pod import Pod
from domain.explain import notes
from domain.explain.why_kept import why_kept
from domain.nodeclaim import phases
from domain.scheduling.culprits import without
from domain.scheduling.scheduler import plan_provisioning
from domain.state.failures import Chore, subject_of
from worker.cli.display import heading, plain
from worker.cli.session import Look, Session, open_session
from worker.errors import NotFoundError, UserError

_KINDS = {"pod": "pod", "pods": "pod", "po": "pod", "node": "node", "nodes": "node", "no": "node"}
# Also what keeps a name from being read as part of a selector or a query.
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_CONDITION_OF_PHASE = {
    phases.LAUNCHING: LAUNCHED,
    phases.REGISTERING: REGISTERED,
    phases.INITIALIZING: INITIALIZED,
    phases.DRAINING: DRAINED,
    phases.DETACHING: VOLUMES_DETACHED,
}
_KINDS |= {"nodeclaim": "nodeclaim", "nodeclaims": "nodeclaim"}


@dataclass(frozen=True)
class Answer:
    state: str
    # Sentences, the most telling first.
    why: list[str]
    node_claim: str = ""
    story: list[Json] = field(default_factory=list)


async def gather_why(target: str, namespace: str) -> Json:
    spelt, _, name = target.partition("/")
    kind = _KINDS.get(spelt.lower().removesuffix(f".{names.KARPENTER}"))
    if kind is None or not name:
        raise UserError(f"{target!r} is not something to ask about; write pod/NAME, node/NAME or nodeclaim/NAME")
    for text in (name, namespace):
        if not _NAME.fullmatch(text):
            raise UserError(f"{text!r} is not a Kubernetes name; check its spelling")
    async with open_session(temporal="wanted") as session:
        look = await session.look()
        if kind == "pod":
            answer = await _about_pod(session, look, f"{namespace}/{name}")
        else:
            answer = await (_about_node if kind == "node" else _about_claim)(session, look, name)
    if answer is None:
        where = f" in namespace {namespace}" if kind == "pod" else ""
        caveats = "".join(f" ({note})" for note in session.notes)
        raise NotFoundError(f"there is no {kind}/{name}{where}, and no record of one; check the name{caveats}")
    return {
        "kind": kind,
        "name": name,
        "state": answer.state,
        "why": answer.why,
        "nodeClaim": answer.node_claim,
        "story": answer.story,
        "notes": session.notes,
    }


def show_why(answer: Json) -> Iterator[RenderableType]:
    yield heading(f"{answer['kind']}/{answer['name']}: {answer['state']}")
    yield from (plain(f"- {sentence}") for sentence in answer["why"])
    if answer["story"]:
        yield heading(f"\nThe story of nodeclaim/{answer['nodeClaim']}")
        yield from (plain(f"{line['at']}  {line['text']}") for line in answer["story"])
    yield from (plain(note, "dim") for note in answer["notes"])


async def _about_node(session: Session, look: Look, name: str) -> Answer | None:
    if claim := look.cluster.claim_of(name):
        return await _about_claim(session, look, claim.name)
    if node := look.cluster.node(name):
        if names.NODE_CLASS in node.labels:
            return Answer(
                "Orphaned", ["No NodeClaim names it. Tenon removes a machine that it bought once no pods run there"]
            )
        return Answer("Unmanaged", ["Tenon did not buy this node, and never disrupts it"])
    if session.temporal:
        with suppress(RPCError):
            query = f"{NODE_ATTRIBUTE.name} = '{name}'"
            async for execution in session.temporal.list_workflows(query, limit=1, rpc_timeout=RPC_TIMEOUT):
                return await _about_claim(session, look, execution.id.partition("/")[2])
    return None


async def _about_claim(session: Session, look: Look, name: str) -> Answer | None:
    claim, status = look.cluster.node_claim(name), await session.workflow_status(claim_workflow_id(name))
    if claim is None:
        if status is None:
            return None
        went = f"It went because: {status['leavingBecause'] or 'its NodeClaim was removed by force'}"
        return Answer(
            phases.DELETED,
            [went, _purchase(status["instanceType"], status["hourlyPrice"], status["boughtFor"])],
            name,
            status["story"],
        )
    phase, cluster = phases.phase_of(claim), look.cluster
    why = _failures(look, claim, cluster.node_of(claim))
    why += [f"It is leaving because: {leaving_because(claim)}"] if claim.leaving else []
    if phase == phases.SERVING:
        why.append(f"It stays: {why_kept(name, cluster, look.state, look.options)}")
        why += notes.about_expiry(claim, cluster)
    else:
        why.append(_progress(claim, phase, status, cluster.now))
    why += notes.about_claim(claim, cluster)
    bought_for = claim.annotations.get(names.BOUGHT_FOR, "")
    why.append(_purchase(claim.instance_type, cluster.catalog.hourly_price(claim.instance_type), bought_for))
    return Answer(phase, why, name, status["story"] if status else [])


def _failures(look: Look, *about: KubeObject | str | None) -> list[str]:
    subjects = {subject_of(each) for each in about if each}
    return [str(each) for each in look.state.failures if each.subject in subjects]


def _progress(claim: NodeClaim, phase: str, status: Json | None, now: datetime) -> str:
    if status and status["waitingFor"]:
        age = format_duration(now - datetime.fromisoformat(status["phaseSince"]))
        return f"{status['phase']} for {age}, waiting for {status['waitingFor']}"
    condition = claim.status.condition(_CONDITION_OF_PHASE.get(phase, ""))
    if condition is None or condition.last_transition_time is None:
        return f"It is {phase.lower()}"
    return (
        f"{phase} for {format_duration(now - condition.last_transition_time)}: {condition.message or condition.reason}"
    )


def _purchase(plan: str, price: float | None, bought_for: str) -> str:
    what = f"A {plan}" + (f" at {dollars_per_hour(price)}" if price else "") if plan else "It was"
    return (
        f"{what}, bought for {bought_for}"
        if bought_for
        else f"{what} requested by a NodeClaim that Tenon did not write"
    )


async def _about_pod(session: Session, look: Look, key: str) -> Answer | None:
    pod = next((each for each in look.cluster.pods if each.key == key), None)
    if set_aside := [
        str(each) for each in look.state.failures if (each.subject, each.step) == (f"pod/{key}", Chore.PLAN)
    ]:
        return Answer("Pending", ["It is set aside, so that the other pods can be planned", *set_aside])
    if pod is None or pod.deleting:
        removals = await _removals(session, key, pod)
        if pod is None:
            return Answer("Gone", removals) if removals else None
        return Answer("Terminating", removals or ["It was not Tenon that removed it"])
    moves = list(notes.about_pod(pod, look.cluster))
    if not pod.spec.node_name:
        waiting = await _about_waiting_pod(session, look, pod)
        return replace(waiting, why=[*waiting.why, *moves])
    node = await _about_node(session, look, pod.spec.node_name)
    if node is None:
        return Answer(pod.status.phase, [f"Its Node {pod.spec.node_name} no longer exists"])
    place = f"It is on Node {pod.spec.node_name} ({node.state})"
    return Answer(pod.status.phase, [place, *moves, *node.why], node.node_claim)


async def _about_waiting_pod(session: Session, look: Look, pod: Pod) -> Answer:
    broken = {each.subject for each in look.state.failures if each.step == Chore.PLAN}
    pools = [pool for pool in look.cluster.node_pools if subject_of(pool) in broken]
    result = plan_provisioning(without(look.cluster, pools), look.options)
    for refusal in result.unschedulable:
        if refusal.pod.key == pod.key:
            return Answer("Pending", [f"No node can be bought for it: {refusal.reason}", *_failures(look, *pools)])
    for launch in result.launches:
        if pod in launch.pods:
            wanted = f"a {launch.instance_type.name} in NodePool {launch.pool.name}"
            if failing := _failures(look, launch.pool, SCHEDULING):
                return Answer("Pending", [f"It needs {wanted}, but a step keeps failing", *failing])
            return Answer("Pending", [f"The next round buys it {wanted}"])
    for placement in result.existing:
        if pod in placement.pods:
            node = await _about_claim(session, look, placement.claim) if placement.claim else None
            if node is None or node.state == phases.SERVING:
                return Answer(
                    "Pending", [f"Node {placement.node} has room for it, so nothing is bought", *_verdict(pod)]
                )
            return Answer(
                "Pending", [f"It waits for nodeclaim/{placement.claim}", *node.why], node.node_claim, node.story
            )
    return Answer("Pending", [_not_provisioned_for(pod), *_verdict(pod)])


def _not_provisioned_for(pod: Pod) -> str:
    if pod.spec.scheduling_gates:
        return f"It has the scheduling gate {pod.spec.scheduling_gates[0].name}, and nothing is bought until that goes"
    if pod.belongs_to_node:
        return "It belongs to one node, and no node is bought for a DaemonSet's pod"
    if pod.status.nominated_node_name:
        return f"kube-scheduler is making room for it on Node {pod.status.nominated_node_name}"
    if not pod.unschedulable:
        return "kube-scheduler has not found it unschedulable, and nothing is bought until it does"
    return "It asks for a node that no NodePool manages"


def _verdict(pod: Pod) -> list[str]:
    scheduled = pod.status.condition("PodScheduled")
    return [f"kube-scheduler says: {scheduled.message}"] if scheduled and scheduled.message else []


async def _removals(session: Session, key: str, pod: Pod | None) -> list[str]:
    """From events, which Kubernetes keeps for about an hour."""
    namespace, _, name = key.partition("/")
    fields = f"involvedObject.kind=Pod,involvedObject.name={name},reportingComponent=tenon"
    fields += f",involvedObject.uid={pod.metadata.uid}" if pod else ""
    events = (await session.kube.list(kinds.EVENTS, namespace=namespace, fields=fields)).items
    told = [each for each in events if each.reason in ("Evicted", "Disrupted")]
    return sorted(
        (f"{format_time(each.last_timestamp)} {each.message}" for each in told if each.last_timestamp), reverse=True
    )
