"""Taking the pods off a Node, one batch at a time, through the Eviction API."""

from collections.abc import Sequence
from datetime import UTC, datetime

import structlog

from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.kube.errors import KubeError
from activities.clients.telemetry.instruments import DRAINED_PODS, EVICTIONS, SURGES
from activities.cluster import Services
from activities.drain.surge import remove_pods
from domain.apis import names
from domain.apis.core import Node
from domain.apis.decision import decision_of
from domain.apis.meta import Json, format_time
from domain.apis.pod import Pod
from domain.apis.surge_record import handed_over
from domain.apis.taints import DISRUPTED, taints_patch
from domain.nodeclaim.drain import next_batch
from domain.pods.surge import AWAITING_SURGE_POD

log = structlog.get_logger()

_OUR_EXCLUSION = "karpenter"
# Karpenter's word for every drain that no decision began.
_INVOLUNTARY = "Forceful Termination"


async def drain_batch(services: Services, node: Node, why: str) -> str:
    """Closes the node and evicts what may go now. Returns what is still awaited, or nothing once it is drained."""
    return await evict_batch(services, node, await close_and_list(services, node), why, deadline=None)


async def close_and_list(services: Services, node: Node) -> tuple[Pod, ...]:
    await close_node(services, node)
    return await services.kube.pods_on(node.name)


async def evict_batch(services: Services, node: Node, pods: Sequence[Pod], why: str, deadline: datetime | None) -> str:
    batch = next_batch(pods, now=datetime.now(UTC), deadline=deadline, stuck_after=services.timing.stuck_pod)
    for pod, grace in batch.delete:
        log.info("deleting pod at the deadline", pod=pod.key, node=node.name)
        await services.kube.delete(kinds.PODS, pod, grace_seconds=grace)
        if not pod.deleting:
            _count_drained(services, pod)
        message = (
            f"Deleting the pod to meet the node's termination time of {format_time(deadline or datetime.now(UTC))}"
        )
        services.events.normal(pod, "Disrupted", f"{message}, which bypasses its PDB and do-not-disrupt annotation")
    refusals = await remove_pods(services, batch.evict, lambda pod: evict(services, pod, why))
    awaited = batch.explain(refusals)
    if batch.protected or any(refusal != AWAITING_SURGE_POD for _, refusal in refusals):
        services.events.warning(node, "FailedDraining", f"Failed to drain node, waiting for {awaited}")
    return awaited


async def runs_workloads(kube: KubeClient, node: Node) -> bool:
    return any(pod.reschedulable for pod in await kube.pods_on(node.name))


async def close_node(services: Services, node: Node) -> None:
    await services.kube.update(kinds.NODES, node, _closing_patch)


def reopening_patch(node: Node) -> Json:
    patch = taints_patch(node, drop=lambda taint: taint.identity == DISRUPTED.identity)
    if node.labels.get(names.EXCLUDE_FROM_LOAD_BALANCERS) == _OUR_EXCLUSION:
        patch["metadata"] = {"labels": {names.EXCLUDE_FROM_LOAD_BALANCERS: None}}
    return patch


def _closing_patch(node: Node) -> Json:
    patch = taints_patch(node, add=[DISRUPTED])
    if names.EXCLUDE_FROM_LOAD_BALANCERS not in node.labels:
        patch["metadata"] = {"labels": {names.EXCLUDE_FROM_LOAD_BALANCERS: _OUR_EXCLUSION}}
    return patch


async def evict(services: Services, pod: Pod, why: str) -> str | None:
    """Returns the refusal, if there is one."""
    surging = handed_over(pod) is not None
    try:
        # Had it just been handed back, its ReplicaSet would be removing the twin.
        evicted = await services.kube.evict(pod, if_unchanged=surging)
    except KubeError as error:
        if error.status == 0:
            raise
        EVICTIONS.labels(error.status).inc()
        # 429 is a spent PDB and 500 several PDBs. A webhook may say anything, and must not hold up other pods.
        return str(error)
    EVICTIONS.labels(200 if evicted else 404).inc()
    if evicted:
        SURGES.labels("moved").inc(surging)
        _count_drained(services, pod)
        log.info("evicted pod", pod=pod.key, node=pod.spec.node_name)
        services.events.normal(pod, "Evicted", f"Evicted pod from Node {pod.spec.node_name}: {why}")
    return None


def _count_drained(services: Services, pod: Pod) -> None:
    claims = (
        claim for claim in services.cache.node_claims.objects.values() if claim.status.node_name == pod.spec.node_name
    )
    decision = next(filter(None, map(decision_of, claims)), None)
    DRAINED_PODS.labels(decision.reason if decision else _INVOLUNTARY).inc()
