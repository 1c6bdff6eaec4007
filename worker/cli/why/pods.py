"""Why a pod waits, where it runs, or why it was evicted."""

from dataclasses import replace

from activities.clients.kube import kinds
from activities.contract import SCHEDULING
from domain.apis.meta import format_time
from domain.apis.pod import Pod
from domain.apis.records import Event
from domain.explain import notes
from domain.nodeclaim import phases
from domain.scheduling.culprits import without
from domain.scheduling.scheduler import plan_provisioning
from domain.state.failures import Chore, subject_of
from worker.cli.session import Look, Session
from worker.cli.why.answer import Answer, failures_of
from worker.cli.why.nodes import about_claim, about_node
from worker.cli.why.recorded import latest_events


async def about_pod(session: Session, look: Look, key: str) -> Answer | None:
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
    node = await about_node(session, look, pod.spec.node_name)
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
            return Answer("Pending", [f"No node can be bought for it: {refusal.reason}", *failures_of(look, *pools)])
    for launch in result.launches:
        if pod in launch.pods:
            wanted = f"a {launch.instance_type.name} in NodePool {launch.pool.name}"
            if failing := failures_of(look, launch.pool, SCHEDULING):
                return Answer("Pending", [f"It needs {wanted}, but a step keeps failing", *failing])
            return Answer("Pending", [f"Tenon is about to buy it {wanted}"])
    for placement in result.existing:
        if pod in placement.pods:
            node = await about_claim(session, look, placement.claim) if placement.claim else None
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
    """Returns its evictions from the nodes' records, or else from events, which Kubernetes keeps for about an hour."""
    # A StatefulSet gives each pod the name of the one before.
    since = pod.metadata.creation_timestamp if pod else None
    if recorded := await latest_events(session, lambda each: key in each.pods, since):
        return [f"{format_time(each.time)} {_removal(each)}" for each in recorded]
    namespace, _, name = key.partition("/")
    fields = f"involvedObject.kind=Pod,involvedObject.name={name},reportingComponent=tenon"
    fields += f",involvedObject.uid={pod.metadata.uid}" if pod else ""
    events = (await session.kube.list(kinds.EVENTS, namespace=namespace, fields=fields)).items
    told = [each for each in events if each.reason in ("Evicted", "Disrupted")]
    return sorted(
        (f"{format_time(each.last_timestamp)} {each.message}" for each in told if each.last_timestamp), reverse=True
    )


def _removal(event: Event) -> str:
    if event.forced:
        return f"Deleted pod from Node {event.nodes[-1]} at its deadline, past any PodDisruptionBudget: {event.message}"
    return f"Evicted pod from Node {event.nodes[-1]}: {event.message}"
