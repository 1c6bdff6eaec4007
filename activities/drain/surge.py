"""Carries out moves by surge. Drains hand pods over and evict them, and housekeeping alone hands them back."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import structlog

from activities.clients.failures import Failures
from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.kube.errors import KubeError
from activities.clients.kube.events import EventRecorder
from activities.clients.telemetry.instruments import SURGES
from activities.cluster import ClusterReader
from domain.apis.meta import format_time
from domain.apis.names import MOVE
from domain.apis.nodeclaim import NodeClaim
from domain.apis.pod import Pod
from domain.apis.surge_record import (
    deletion_cost_patch,
    hand_back_patch,
    hand_over_patch,
    handed_over,
    has_undo_cost,
    replica_set_uid,
)
from domain.pods.surge import AWAITING_SURGE_POD, HandOver, Wait, next_steps, why_hand_back
from domain.pods.surge_eligibility import Surges, asks_for_surge
from domain.pods.surge_undo import plan_undo
from domain.state.cluster import Cluster
from domain.state.failures import Chore

log = structlog.get_logger()


class Surge:
    def __init__(self, kube: KubeClient, reader: ClusterReader, events: EventRecorder, failures: Failures) -> None:
        self._kube, self._reader, self._events, self._failures = kube, reader, events, failures
        # Drains of two nodes share one maxSurge.
        self._lock = asyncio.Lock()

    async def remove(
        self, pods: Sequence[Pod], claim: NodeClaim | None, evict: Callable[[Pod], Awaitable[str | None]]
    ) -> dict[str, Wait]:
        """Evicts the pods, or takes their moves a step further. Returns, by key, why each of the others stays."""
        pool = self._reader.node_pool_of(claim) if claim else None
        if not any(asks_for_surge(pod, pool) for pod in pods):
            return {pod.key: Wait(refusal) for pod in pods if (refusal := await evict(pod))}
        async with self._lock:
            cluster = await self._reader.snapshot()
            surges, steps, staying = Surges(cluster), next_steps(pods, cluster), {}
            for pod in pods:
                step = steps.get(pod.key)
                if step is None and surges.asked(pod) and (why := surges.refusal(pod)):
                    message = f"{MOVE}: surge is refused, as {why}. It is evicted like any other pod"
                    self._events.warning(pod, "SurgeRefused", message)
                if isinstance(step, HandOver | Wait):
                    staying[pod.key] = step if isinstance(step, Wait) else await self._hand_over(pod, step)
                elif refusal := await evict(pod):
                    staying[pod.key] = Wait(refusal)
            return staying

    async def hand_back(self, cluster: Cluster) -> bool:
        """Undoes the moves that have timed out or been stopped, and returns whether any move or undo was under way.

        It needs nothing but the pods, so it also finds what a crash or a wiped Temporal has left.
        """
        involved = [pod for pod in cluster.pods if pod.active and (handed_over(pod) or has_undo_cost(pod))]
        due = {pod.key: why for pod in involved if (why := await self._why_hand_back(pod, cluster))}
        involved_now = [pod for pod in involved if pod.key in due or has_undo_cost(pod)]
        for namespace in {pod.namespace for pod in involved_now}:
            pods = [pod for pod in involved_now if pod.namespace == namespace]
            if not any(self._failures.is_due(pod, Chore.UNDO_SURGE) for pod in pods):
                continue
            # No drain may evict a pod meanwhile, counting on a surge pod that is about to go.
            async with self._lock:
                with self._reporting_refusals(pods):
                    await self._undo(pods, due, cluster)
        return bool(involved)

    async def _why_hand_back(self, pod: Pod, cluster: Cluster) -> str | None:
        if (record := handed_over(pod)) is None:
            return None
        # Live, since the watch may not show yet that the node is leaving.
        cached = cluster.claim_of(pod.spec.node_name)
        if cached is None and pod.spec.node_name in cluster.migrating:
            return why_hand_back(record, None, await self._reader.cluster_pauses(), datetime.now(UTC), migrating=True)
        claim = await self._kube.get(kinds.NODE_CLAIMS, cached.name) if cached else None
        return why_hand_back(record, claim, await self._reader.pauses([claim] if claim else []), datetime.now(UTC))

    async def _undo(self, pods: Sequence[Pod], due: Mapping[str, str], cluster: Cluster) -> None:
        """Takes the undos of one namespace a step further."""
        one_of_each = {replica_set_uid(pod): pod for pod in pods}
        replicas = {uid: await self._replicas(pod) for uid, pod in one_of_each.items()}
        # Live, since the watch may not show yet that a surge pod is Ready, or that another pod has gone.
        listing = await self._kube.list(kinds.PODS, namespace=pods[0].namespace, on_unreadable=lambda _: None)
        for undo in plan_undo(due, replicas, replace(cluster, pods=listing.items, now=datetime.now(UTC))):
            for pod, why in undo.waiting:
                self._events.normal(pod, "SurgeUndoWaiting", f"Not returned to its ReplicaSet yet, as {why}")
            with self._reporting_refusals(undo.hand_back or [pod for pod, _ in undo.costs]):
                for pod, cost in undo.costs:
                    if not await self._kube.update(kinds.PODS, pod, partial(deletion_cost_patch, cost=cost)):
                        break
                else:
                    for pod in undo.hand_back:
                        await self._hand_back(pod, due[pod.key])

    async def _replicas(self, pod: Pod) -> int:
        """Reads how many pods the pod's ReplicaSet wants, which in a rollout is not what the Deployment says."""
        record, owner = handed_over(pod), pod.controller
        name = record.replica_set if record else owner.name if owner else ""
        found = await self._kube.get(kinds.SCALABLE_REPLICA_SETS, f"{pod.namespace}/{name}") if name else None
        return (found.spec.replicas or 0) if found and found.metadata.uid == replica_set_uid(pod) else 0

    async def _hand_over(self, pod: Pod, step: HandOver) -> Wait:
        try:
            written = await self._kube.update(
                kinds.PODS, pod, lambda it: hand_over_patch(it, step.deployment, step.record)
            )
        except KubeError as error:
            if error.status == 0:
                raise
            return Wait(f"it could not be handed over to its Deployment for {MOVE}: surge: {error}")
        if written and handed_over(written):
            log.info("awaiting a twin", pod=pod.key, node=pod.spec.node_name)
            message = (
                f"Starting a surge pod. This pod is evicted if the surge pod is Ready "
                f"by {format_time(step.record.until)}"
            )
            self._events.normal(pod, "SurgeStarted", message)
        return Wait(AWAITING_SURGE_POD, expected=True)

    async def _hand_back(self, pod: Pod, why: str) -> None:
        timed_out = (record := handed_over(pod)) is not None and datetime.now(UTC) >= record.until
        # Compare-and-set without a retry: a pod that has changed is judged again in the next round.
        if record and await self._kube.patch(kinds.PODS, pod, hand_back_patch(pod, timed_out=timed_out)):
            self._failures.clear(pod, Chore.UNDO_SURGE)
            log.info("handed a pod back", pod=pod.key, why=why)
            SURGES.labels("timed_out" if timed_out else "called_off").inc()
            tell = self._events.warning if timed_out else self._events.normal
            tell(pod, "SurgeUndone", f"Returned to its ReplicaSet: {why}")

    @contextmanager
    def _reporting_refusals(self, pods: Sequence[Pod]) -> Iterator[None]:
        try:
            yield
        except KubeError as error:
            if error.status == 0:
                raise
            for pod in pods:
                self._failures.record(pod, Chore.UNDO_SURGE, str(error))
                self._events.warning(pod, "SurgeUndoFailed", f"Could not undo a move by surge: {error}")
