"""One round of provisioning: plan, tell the pods, and create the claims."""

import asyncio
import json
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import structlog

from activities.clients.kube import kinds
from activities.clients.kube.errors import KubeError
from activities.clients.telemetry import tracing
from activities.clients.telemetry.instruments import PLANNING_SECONDS, POD_DECISION_SECONDS, UNFINISHED_PLANNING
from activities.cluster import Services
from activities.contract import ADMITTED, Admission, ProvisioningRound, decision_workflow_id
from activities.provisioning.capacity_buffers import write_buffer_statuses
from activities.provisioning.drafts import annotated, draft, name_launches
from domain.apis import names
from domain.apis.decision import decision_of
from domain.apis.meta import Json
from domain.apis.nodeclaim import NodeClaim
from domain.apis.patches import annotations_patch
from domain.apis.pause import pauses_covering
from domain.apis.pod import Pod
from domain.scheduling.limits import over_limit
from domain.scheduling.results import Results
from domain.scheduling.scheduler import plan_provisioning
from domain.state.cluster import Cluster

log = structlog.get_logger()

SCALED_DOWN = "ScaledDown"

# Temporal warns at 512 KiB a payload.
_LARGEST_ADMISSION_BYTES = 400_000
# A plan that waited out a worker's death describes pods that may have gone.
_OLDEST_PLAN = timedelta(seconds=30)
# `Nominated` events are a courtesy, and must not crowd out the others in a burst.
_LONGEST_BACKLOG_FOR_NOMINATIONS = 100


async def plan_round(services: Services) -> ProvisioningRound:
    cluster = await services.snapshot()
    if not _might_need_nodes(cluster):
        return ProvisioningRound(pauses=(await services.state.read()).all_pauses(cluster))
    cluster, state = await services.fresh_snapshot()
    result = await _plan(services, cluster)
    pauses = state.all_pauses(cluster)
    for claim in filter(None, map(cluster.node_claim, result.surplus_claims)):
        if not pauses_covering(claim, pauses, cluster.now):
            await services.kube.patch(kinds.NODE_CLAIMS, claim, annotations_patch(claim, {names.RETIRING: SCALED_DOWN}))
    manifests = _drafts(services, result, cluster)
    _report(services, result, cluster)
    await write_buffer_statuses(services, result, cluster)
    admission = None
    if manifests:
        tracing.keep({"tenon.launches": len(manifests), "tenon.unschedulable_pods": len(result.unschedulable)})
        admission = Admission(manifests=manifests, planned_at=datetime.now(UTC), trace=tracing.hand_on())
    return ProvisioningRound(
        admission=admission,
        more=len(manifests) < len(result.launches),
        unschedulable_pods=len(result.unschedulable),
        pauses=pauses,
    )


async def admit(services: Services, admission: Admission) -> list[str]:
    """Creates the claims that the limits allow, and returns the names of those that now exist."""
    cluster, _ = await services.fresh_snapshot()
    if admission.decision and not any(
        each.id == admission.decision for each in filter(None, map(decision_of, cluster.node_claims))
    ):
        # Undone since it asked.
        return []
    admitted = []
    for manifest, wanted in _readable(admission.manifests):
        if cluster.node_claim(wanted.name) is None:
            if refusal := _refusal(admission, wanted, cluster, services) or await _create(services, manifest):
                log.warning("NodeClaim not created", nodeclaim=wanted.name, why=refusal)
                services.events.warning(cluster.node_pool(wanted.pool_name), "NodeClaimNotCreated", refusal)
                continue
            log.info("created NodeClaim", nodeclaim=wanted.name, plan=wanted.instance_type)
            cluster = replace(cluster, node_claims=[*cluster.node_claims, wanted])
        admitted.append(wanted.name)
    if admission.decision:
        await services.workflows.signal(decision_workflow_id(admission.decision), ADMITTED)
    return admitted


async def _plan(services: Services, cluster: Cluster) -> Results:
    began = time.monotonic()
    UNFINISHED_PLANNING.set_function(lambda: time.monotonic() - began)
    try:
        with PLANNING_SECONDS.time():
            return await asyncio.to_thread(plan_provisioning, cluster, services.options)
    finally:
        UNFINISHED_PLANNING.set_function(lambda: 0)


def _readable(manifests: Iterable[Json]) -> Iterator[tuple[Json, NodeClaim]]:
    """They can come in a signal, and one that raised would be retried for ever with all spending locked."""
    for manifest in manifests:
        with suppress(ValueError):
            if (claim := NodeClaim.model_validate(manifest)).name:
                yield manifest, claim


def _might_need_nodes(cluster: Cluster) -> bool:
    return (
        any(pod.unschedulable for pod in cluster.pods)
        or any(claim.leaving for claim in cluster.node_claims)
        or any(node.deleting for node in cluster.nodes)
        or any(pool.static for pool in cluster.node_pools)
        or bool(cluster.buffers)
    )


def _drafts(services: Services, result: Results, cluster: Cluster) -> tuple[Json, ...]:
    manifests: list[Json] = []
    size = 0
    for name, launch in name_launches(result.launches, cluster).items():
        manifest = draft(name, launch, cluster)
        size += len(json.dumps(manifest))
        if manifests and size > _LARGEST_ADMISSION_BYTES:
            break
        manifests.append(manifest)
        _tell_nominated(services, launch.pods, f"nodeclaim/{name}")
        _time_decisions(launch.pods)
    return tuple(manifests)


def _time_decisions(pods: Iterable[Pod]) -> None:
    now = datetime.now(UTC)
    for pod in pods:
        if pod.unschedulable and (tried := pod.status.condition("PodScheduled")) and tried.last_transition_time:
            POD_DECISION_SECONDS.observe(max(0, (now - tried.last_transition_time).total_seconds()))


def _report(services: Services, result: Results, cluster: Cluster) -> None:
    for refusal in result.unschedulable:
        message = f"Failed to schedule pod: {refusal.reason}"
        services.events.warning(refusal.pod, "FailedScheduling", message, quiet=timedelta(minutes=5))
    for name in result.pools_without_instance_types:
        message = "No available plan meets the NodePool's requirements"
        services.events.warning(
            cluster.node_pool(name), "NoCompatibleInstanceTypes", message, quiet=timedelta(minutes=1)
        )
    for placement in result.existing:
        place = f"nodeclaim/{placement.claim}" if placement.claim else f"node/{placement.node}"
        _tell_nominated(services, placement.pods, place)


def _tell_nominated(services: Services, pods: Iterable[Pod], place: str) -> None:
    for pod in pods:
        if pod.unschedulable and services.events.backlog < _LONGEST_BACKLOG_FOR_NOMINATIONS:
            services.events.normal(pod, "Nominated", f"Pod should schedule on: {place}")


def _refusal(admission: Admission, wanted: NodeClaim, cluster: Cluster, services: Services) -> str | None:
    # Replacements hold for as long as their decision does, which rechecks the fit before it evicts.
    if not admission.decision and datetime.now(UTC) - admission.planned_at > _OLDEST_PLAN:
        return "the plan is out of date, and will be made again"
    pool = cluster.node_pool(wanted.pool_name)
    if pool is None or pool.deleting:
        return f"NodePool {wanted.pool_name} has been deleted"
    return over_limit(wanted, cluster, services.options)


async def _create(services: Services, manifest: Json) -> str | None:
    # A watch starts the claim's workflow, perhaps on another replica, and finds the trace there.
    if trace := tracing.hand_on():
        manifest = annotated(manifest, {names.TRACE: trace})
    try:
        await services.kube.create(kinds.NODE_CLAIMS, manifest)
    except KubeError as error:
        if error.is_transient:
            raise
        # One pool whose claims the API server or a webhook refuses must not hold up the others.
        return f"Kubernetes refused the NodeClaim: {error}"
    return None
