"""Carries out moves by surge. Drains hand pods over and evict them, and housekeeping alone hands them back."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime

import structlog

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
from domain.apis.surge_record import hand_back_patch, hand_over_patch, handed_over
from domain.pods.surge import AWAITING_SURGE_POD, HandOver, Wait, next_steps, why_hand_back
from domain.pods.surge_eligibility import Surges, asks_for_surge
from domain.state.cluster import Cluster

log = structlog.get_logger()


class Surge:
    def __init__(self, kube: KubeClient, reader: ClusterReader, events: EventRecorder) -> None:
        self._kube, self._reader, self._events = kube, reader, events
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
        """Undoes the moves that have timed out or been stopped, and returns whether any was under way.

        It needs nothing but the pods, so it also finds what a crash or a wiped Temporal has left.
        """
        moves = [(pod, record) for pod in cluster.pods if (record := handed_over(pod)) and pod.active]
        for pod, record in moves:
            # Live, since the watch may not show yet that the node is leaving.
            cached = cluster.claim_of(pod.spec.node_name)
            claim = await self._kube.get(kinds.NODE_CLAIMS, cached.name) if cached else None
            pauses, now = await self._reader.pauses([claim] if claim else []), datetime.now(UTC)
            if why := why_hand_back(record, claim, pauses, now):
                await self._hand_back(pod, why, timed_out=now >= record.until)
        return bool(moves)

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
            message = f"Getting a twin made. This pod is evicted if that is Ready by {format_time(step.record.until)}"
            self._events.normal(pod, "SurgeStarted", message)
        return Wait(AWAITING_SURGE_POD, expected=True)

    async def _hand_back(self, pod: Pod, why: str, *, timed_out: bool) -> None:
        try:
            # Compare-and-set without a retry: a pod that has changed is judged again in the next round.
            written = await self._kube.patch(kinds.PODS, pod, hand_back_patch(pod, timed_out=timed_out))
        except KubeError as error:
            if error.status == 0:
                raise
            self._events.warning(pod, "SurgeUndoFailed", f"Could not hand the pod back to its ReplicaSet: {error}")
            return
        if written:
            log.info("handed a pod back", pod=pod.key, why=why)
            SURGES.labels("timed_out" if timed_out else "called_off").inc()
            record = self._events.warning if timed_out else self._events.normal
            record(pod, "SurgeUndone", f"Handed back to its ReplicaSet: {why}")
