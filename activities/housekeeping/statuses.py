"""Keeps the status of classes, pools, overlays and claims true, and tells VerticalPodAutoscalers what was taken up."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

import structlog

from activities.clients.failures import Failures
from activities.clients.kube import kinds
from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.client import KubeClient
from activities.clients.kube.events import EventRecorder
from activities.clients.kube.state_store import StateStore
from domain.apis import conditions, names
from domain.apis.formatting import some_of
from domain.apis.meta import Json, KubeObject, format_time
from domain.apis.nodeclaim import CONSOLIDATABLE, DRIFTED, NodeClaim
from domain.apis.nodeclass import LinodeNodeClass, instance_settings
from domain.apis.nodepool import NODES, NodeOverlay, NodePool, PoolOutline
from domain.apis.patches import annotations_patch, finalizer_patch, status_patch
from domain.apis.quantity import format_resources
from domain.cloudprovider.capacity import still_of_use
from domain.cloudprovider.facts import Reference
from domain.disruption.candidates import last_pod_event
from domain.disruption.deadlines import POD_EVENT_RESOLUTION
from domain.disruption.drift import restamped_hashes
from domain.explain.statuses import claim_conditions, pool_conditions
from domain.nodeclaim.actions import SetStatus
from domain.scheduling.limits import pool_usage
from domain.scheduling.waste import after_judging
from domain.state.cluster import Cluster
from domain.state.failures import Chore
from domain.state.hashes import class_hash_annotations, pool_hash_annotations
from domain.state.learned import STATE_NAME, State
from domain.state.predictions import Prediction, Workload
from domain.state.timing import Timing
from domain.validation.node_class import PENDING, class_problem
from domain.validation.overlays import Resolution, resolve_overlays

log = structlog.get_logger()
_UNREADABLE_POOLS = kinds.Kind(
    kinds.NODE_POOLS.api_version, kinds.NODE_POOLS.name, kinds.NODE_POOLS.plural, PoolOutline
)


@dataclass
class StatusWriter:
    _kube: KubeClient
    _cache: ClusterCache
    _store: StateStore
    _events: EventRecorder
    _failures: Failures
    _timing: Timing

    async def write(self, cluster: Cluster) -> None:
        resolution, attempt = resolve_overlays(cluster), self._failures.attempt
        await attempt(f"ConfigMap {STATE_NAME}", Chore.REMEMBER, partial(self._remember, cluster))
        writes: list[tuple[KubeObject | str, Callable[[], Awaitable[None]]]] = []
        writes += [(each, partial(self._refresh_class, each, cluster)) for each in cluster.node_classes]
        writes += [(each, partial(self._refresh_pool, each, cluster)) for each in cluster.node_pools]
        for name, error in self._cache.node_pools.unreadable.items():
            writes.append((f"nodepool/{name}", partial(self._refuse_pool, name, error.fault)))
        writes += [(each, partial(self._refresh_overlay, each, resolution)) for each in cluster.overlays]
        claims = [claim for claim in cluster.node_claims if claim.launched and not claim.deleting]
        writes += [(claim, partial(self._refresh_claim, claim, cluster)) for claim in claims]
        for about, write in writes:
            await attempt(about, Chore.UPDATE_STATUS, write)

    async def _remember(self, cluster: Cluster) -> None:
        pools = {pool.name for pool in cluster.node_pools}
        existing = pools.union(self._cache.node_pools.unreadable)

        def learned(state: State) -> State:
            state = after_judging(state.observing(cluster), cluster, self._timing)
            health = {name: each for name, each in state.pool_health.items() if name in pools}
            observed = still_of_use(state.observed, cluster.node_classes)
            disruptions = {name: each for name, each in state.disruptions.items() if name in existing}
            return state.model_copy(update={"observed": observed, "pool_health": health, "disruptions": disruptions})

        if learned(self._cache.state).changed_data(self._cache.state):
            await self._store.update(learned)

    async def _refresh_class(self, node_class: LinodeNodeClass, cluster: Cluster) -> None:
        if node_class.deleting:
            # Live, since a claim that the watch has not shown yet would lose its class.
            await self._cache.node_claims.relist()
            claims = self._cache.node_claims.objects.values()
            users = [claim.name for claim in claims if claim.ours and claim.spec.node_class_ref.name == node_class.name]
            if users:
                self._events.normal(
                    node_class, "WaitingOnNodeClaimTermination", f"Waiting on NodeClaims {some_of(users)}"
                )
            else:
                await self._kube.update(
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
                self._events.warning(current, problem.reason, problem.message, quiet=timedelta(minutes=15))
            images = {"linodeImages": [] if problem else _images(current, cluster)}
            return status_patch(
                current, current.status, [validation], conditions.CLASS_READY_WHEN, datetime.now(UTC), fields=images
            )

        if current := await self._kube.update(kinds.NODE_CLASSES, node_class, metadata):
            await self._kube.update(kinds.NODE_CLASSES, current, status, status=True)

    async def _refresh_pool(self, pool: NodePool, cluster: Cluster) -> None:
        changes = pool_conditions(pool, cluster, self._cache.state)
        for condition in changes:
            if condition.status == "False" and condition.type in (
                conditions.DISRUPTION_HEALTHY,
                conditions.LAUNCHES_HEALTHY,
            ):
                self._events.warning(pool, condition.reason, condition.message, quiet=timedelta(minutes=15))
        usage, node_class = pool_usage(pool.name, cluster), cluster.node_class(pool.class_name)
        fields = {
            "nodes": usage[NODES],
            # A merge patch keeps what it does not name, so a resource that has gone is written as 0.
            "resources": format_resources({**dict.fromkeys(pool.status.resources, 0), **usage}),
            "nodeClassObservedGeneration": node_class.metadata.generation if node_class else 0,
        }
        # Compare-and-set without a retry: if the pool has changed, so has what should be said of it.
        if patch := status_patch(
            pool, pool.status, changes, conditions.POOL_READY_WHEN, datetime.now(UTC), fields=fields
        ):
            pool = await self._kube.patch(kinds.NODE_POOLS, pool, patch, status=True) or pool
        await self._kube.update(
            kinds.NODE_POOLS,
            pool,
            lambda current: annotations_patch(current, pool_hash_annotations(current, cluster.gates)),
        )

    async def _refuse_pool(self, name: str, fault: str) -> None:
        pool = await self._kube.get(_UNREADABLE_POOLS, name)
        if pool and pool.node_class_ref.is_linode:
            invalid = conditions.false(conditions.VALIDATION_SUCCEEDED, "NodePoolValidationFailed", fault)
            if patch := status_patch(pool, pool.status, [invalid], conditions.POOL_READY_WHEN, datetime.now(UTC)):
                await self._kube.patch(_UNREADABLE_POOLS, pool, patch, status=True)

    async def _refresh_overlay(self, overlay: NodeOverlay, resolution: Resolution) -> None:
        if other := resolution.conflicts_with.get(overlay.name):
            message = (
                f"NodeOverlay {other} has the same weight and sets the same field of an instance type, "
                "so this one is not used"
            )
            self._events.warning(overlay, "Conflict", message, quiet=timedelta(minutes=15))
        validation = conditions.unless(conditions.VALIDATION_SUCCEEDED, resolution.problems.get(overlay.name))
        if patch := status_patch(
            overlay, overlay.status, [validation], conditions.OVERLAY_READY_WHEN, datetime.now(UTC)
        ):
            await self._kube.patch(kinds.OVERLAYS, overlay, patch, status=True)

    async def _refresh_claim(self, claim: NodeClaim, cluster: Cluster) -> None:
        if stamps := restamped_hashes(claim, cluster):
            await self._kube.patch(kinds.NODE_CLAIMS, claim, annotations_patch(claim, stamps))
            return
        changes = claim_conditions(claim, cluster)
        for condition in changes:
            if condition.status == "False":
                self._events.warning(claim, "FailedConsistencyCheck", condition.message, quiet=timedelta(minutes=10))
        fields = {}
        latest, written = last_pod_event(claim, cluster), claim.status.last_pod_event_time
        if latest and (written is None or cluster.now - written >= POD_EVENT_RESOLUTION):
            fields["lastPodEventTime"] = format_time(latest)
        ended = {CONSOLIDATABLE, DRIFTED} - {condition.type for condition in changes}
        if patch := SetStatus(changes, ended, fields).patch(claim, datetime.now(UTC)):
            await self._kube.patch(kinds.NODE_CLAIMS, claim, patch, status=True)


def _images(node_class: LinodeNodeClass, cluster: Cluster) -> list[Json]:
    facts = cluster.catalog.instances
    if facts is None:
        return []
    image = instance_settings(node_class).image
    found = facts.of(Reference("image", image))
    return [{"id": image, **({"label": found.label, "deprecated": found.deprecated} if found else {})}]


class PredictionAnnouncer:
    def __init__(self, events: EventRecorder) -> None:
        self._events = events
        self._told: Mapping[str, str] = {}

    def announce(self, cluster: Cluster) -> None:
        told = {}
        for workload, prediction in cluster.predictions.in_use(cluster.pods, cluster.daemon_sets).items():
            uid = prediction.source.metadata.uid
            told[uid] = _message(workload, prediction)
            if told[uid] != self._told.get(uid):
                self._events.normal(prediction.source, "PredictionStored", told[uid], quiet=timedelta(0))
        self._told = told


def _message(workload: Workload, prediction: Prediction) -> str:
    containers = (
        f"{container}: {', '.join(f'{name} {amount}' for name, amount in sorted(format_resources(requests).items()))}"
        for container, requests in sorted(prediction.requests.items())
    )
    return f"New pods of {workload.kind} {workload.name} are expected to request {'; '.join(containers)}"
