"""Keeps the status of classes, pools, overlays and claims true, writing only what has changed."""

from collections.abc import Awaitable
from datetime import UTC, datetime, timedelta

import structlog

from activities.clients.kube import kinds
from activities.clients.kube.errors import KubeError
from activities.cluster import Services
from domain.apis import conditions, names
from domain.apis.formatting import some_of
from domain.apis.instance_settings import instance_settings
from domain.apis.meta import Json, format_time
from domain.apis.nodeclaim import CONSOLIDATABLE, DRIFTED, NodeClaim
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.nodepool import NODES, NodeOverlay, NodePool, PoolOutline
from domain.apis.patches import annotations_patch, finalizer_patch, status_patch
from domain.apis.quantity import format_resources
from domain.cloudprovider.facts import Reference
from domain.cloudprovider.observations import observe, still_of_use
from domain.disruption.candidates import last_pod_event
from domain.disruption.drift import restamped_hashes
from domain.explain.statuses import claim_conditions, pool_conditions
from domain.scheduling.limits import pool_usage
from domain.state.cluster import Cluster
from domain.state.hashes import class_hash_annotations, pool_hash_annotations
from domain.state.learned import State
from domain.validation.instance_class import PENDING
from domain.validation.node_class import class_problem
from domain.validation.overlays import Resolution, resolve_overlays

log = structlog.get_logger()

_POD_EVENT_RESOLUTION = timedelta(seconds=10)
_UNREADABLE_POOLS = kinds.Kind(
    kinds.NODE_POOLS.api_version, kinds.NODE_POOLS.name, kinds.NODE_POOLS.plural, PoolOutline
)


async def refresh_statuses(services: Services) -> None:
    cluster = await services.snapshot()
    await _remember(services, cluster)
    for node_class in cluster.node_classes:
        await _alone(_refresh_class(services, node_class, cluster))
    for pool in cluster.node_pools:
        await _alone(_refresh_pool(services, pool, cluster))
    for name, error in list(services.cache.node_pools.unreadable.items()):
        await _alone(_refuse_pool(services, name, error.fault))
    resolution = resolve_overlays(cluster)
    for overlay in cluster.overlays:
        await _alone(_refresh_overlay(services, overlay, resolution))
    for claim in cluster.node_claims:
        if claim.launched and not claim.deleting:
            await _alone(_refresh_claim(services, claim, cluster))


async def _alone(refresh: Awaitable[object]) -> None:
    """One object that the API server refuses must not hold up the others."""
    try:
        await refresh
    except KubeError as error:
        if error.status == 0:
            raise
        log.warning("status not written", error=str(error))


async def _remember(services: Services, cluster: Cluster) -> None:
    pools = {pool.name for pool in cluster.node_pools}

    def learned(state: State) -> State:
        health = {name: each for name, each in state.pool_health.items() if name in pools}
        observed = still_of_use(observe(state.observed, cluster.nodes), cluster.node_classes)
        return state.model_copy(update={"observed": observed, "pool_health": health})

    if learned(services.cache.state).changed_data(services.cache.state):
        await _alone(services.state.update(learned))


async def _refresh_class(services: Services, node_class: LinodeNodeClass, cluster: Cluster) -> None:
    kube = services.kube
    if node_class.deleting:
        # Live, since a claim that the watch has not shown yet would lose its class.
        users = [
            claim.name for claim in await services.live_claims() if claim.spec.node_class_ref.name == node_class.name
        ]
        if users:
            services.events.normal(
                node_class, "WaitingOnNodeClaimTermination", f"Waiting on NodeClaims {some_of(users)}"
            )
        else:
            await kube.update(
                kinds.NODE_CLASSES, node_class, lambda c: finalizer_patch(c, names.CLASS_FINALIZER, present=False)
            )
        return

    def metadata(current: LinodeNodeClass) -> Json:
        patches = (
            finalizer_patch(current, names.CLASS_FINALIZER, present=True),
            annotations_patch(current, class_hash_annotations(current)),
        )
        changes = {key: value for patch in patches for key, value in patch.get("metadata", {}).items()}
        return {"metadata": changes} if changes else {}

    def status(current: LinodeNodeClass) -> Json:
        problem = class_problem(current, cluster)
        validation = conditions.unless(conditions.VALIDATION_SUCCEEDED, problem)
        if problem and problem.reason == PENDING:
            validation = conditions.unknown(validation.type, problem.reason, problem.message)
        elif problem:
            services.events.warning(current, problem.reason, problem.message, quiet=timedelta(minutes=15))
        images = {"linodeImages": [] if problem else _images(current, cluster)}
        return status_patch(
            current,
            current.status,
            [validation],
            now=datetime.now(UTC),
            ready_when=conditions.CLASS_READY_WHEN,
            fields=images,
        )

    if current := await kube.update(kinds.NODE_CLASSES, node_class, metadata):
        await kube.update(kinds.NODE_CLASSES, current, status, status=True)


def _images(node_class: LinodeNodeClass, cluster: Cluster) -> list[Json]:
    facts = cluster.catalog.instances
    if facts is None:
        return []
    image = instance_settings(node_class).image
    found = facts.of(Reference("image", image))
    return [{"id": image, **({"label": found.label, "deprecated": found.deprecated} if found else {})}]


async def _refresh_pool(services: Services, pool: NodePool, cluster: Cluster) -> None:
    changes = pool_conditions(pool, cluster, services.cache.state)
    for condition in changes:
        if condition.status == "False" and condition.type in (
            conditions.DISRUPTION_HEALTHY,
            conditions.LAUNCHES_HEALTHY,
        ):
            services.events.warning(pool, condition.reason, condition.message, quiet=timedelta(minutes=15))
    usage, node_class = pool_usage(pool.name, cluster), cluster.node_class(pool.class_name)
    fields = {
        "nodes": usage[NODES],
        # A merge patch keeps what it does not name, so a resource that has gone is written as 0.
        "resources": format_resources({**dict.fromkeys(pool.status.resources, 0), **usage}),
        "nodeClassObservedGeneration": node_class.metadata.generation if node_class else 0,
    }
    # Compare-and-set without a retry: if the pool has changed, so has what should be said of it.
    if patch := status_patch(
        pool, pool.status, changes, now=datetime.now(UTC), ready_when=conditions.POOL_READY_WHEN, fields=fields
    ):
        pool = await services.kube.patch(kinds.NODE_POOLS, pool, patch, status=True) or pool
    await services.kube.update(
        kinds.NODE_POOLS,
        pool,
        lambda current: annotations_patch(current, pool_hash_annotations(current, cluster.gates)),
    )


async def _refuse_pool(services: Services, name: str, fault: str) -> None:
    pool = await services.kube.get(_UNREADABLE_POOLS, name)
    if pool and pool.node_class_ref.is_linode:
        invalid = conditions.false(conditions.VALIDATION_SUCCEEDED, "NodePoolValidationFailed", fault)
        if patch := status_patch(
            pool, pool.status, [invalid], now=datetime.now(UTC), ready_when=conditions.POOL_READY_WHEN
        ):
            await services.kube.patch(_UNREADABLE_POOLS, pool, patch, status=True)


async def _refresh_overlay(services: Services, overlay: NodeOverlay, resolution: Resolution) -> None:
    if rival := resolution.rivals.get(overlay.name):
        message = f"NodeOverlay {rival} has the same weight and sets the same field of a plan, so this one is not used"
        services.events.warning(overlay, "Conflict", message, quiet=timedelta(minutes=15))
    validation = conditions.unless(conditions.VALIDATION_SUCCEEDED, resolution.problems.get(overlay.name))
    if patch := status_patch(
        overlay, overlay.status, [validation], now=datetime.now(UTC), ready_when=conditions.OVERLAY_READY_WHEN
    ):
        await services.kube.patch(kinds.OVERLAYS, overlay, patch, status=True)


async def _refresh_claim(services: Services, claim: NodeClaim, cluster: Cluster) -> None:
    if stamps := restamped_hashes(claim, cluster):
        await services.kube.patch(kinds.NODE_CLAIMS, claim, annotations_patch(claim, stamps))
        return
    changes = claim_conditions(claim, cluster)
    for condition in changes:
        if condition.status == "False":
            services.events.warning(claim, "FailedConsistencyCheck", condition.message, quiet=timedelta(minutes=10))
    fields = {}
    latest, written = last_pod_event(claim, cluster), claim.status.last_pod_event_time
    if latest and (written is None or cluster.now - written >= _POD_EVENT_RESOLUTION):
        fields["lastPodEventTime"] = format_time(latest)
    ended = {CONSOLIDATABLE, DRIFTED} - {condition.type for condition in changes}
    if patch := status_patch(
        claim,
        claim.status,
        changes,
        now=datetime.now(UTC),
        ready_when=conditions.CLAIM_READY_WHEN,
        without=ended,
        fields=fields,
    ):
        await services.kube.patch(kinds.NODE_CLAIMS, claim, patch, status=True)
