"""Carrying out moves by surge. Drains hand pods over and evict them, and housekeeping alone hands them back."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import structlog

from activities.clients.kube import kinds
from activities.clients.kube.errors import KubeError
from activities.clients.telemetry.instruments import SURGES
from activities.cluster import Services
from domain.apis.launch_record import expected_node_name
from domain.apis.meta import format_time
from domain.apis.names import MOVE, SURGE_RECORD
from domain.apis.nodeclaim import NodeClaim
from domain.apis.pod import Pod
from domain.apis.surge_record import hand_back_patch, hand_over_patch, handed_over
from domain.pods.surge import AWAITING_SURGE_POD, Evict, HandOver, Wait, next_steps, why_hand_back
from domain.pods.surge_eligibility import Surges, asks_for_surge

log = structlog.get_logger()

_WATCH_PATIENCE_SECONDS = 2
# Drains of two nodes share one maxSurge. Between replicas it can still be passed, which costs only room.
_TURN = asyncio.Lock()

Evictor = Callable[[Pod], Awaitable[str | None]]


async def remove_pods(services: Services, pods: Sequence[Pod], evict: Evictor) -> list[tuple[Pod, str]]:
    """Evicts the pods, which were just read, or takes their moves a step further. Returns those that stay, and why."""
    if not _any_asks(services, pods):
        return [(pod, refusal) for pod in pods if (refusal := await evict(pod))]
    async with _TURN:
        cluster = await services.snapshot()
        cluster = replace(cluster, pods=list({pod.key: pod for pod in (*cluster.pods, *pods)}.values()))
        surges, steps, staying = Surges(cluster), next_steps(pods, cluster), []
        for pod in pods:
            why: str | None
            match steps.get(pod.key):
                case HandOver() as step:
                    why = await _hand_over(services, pod, step)
                case Wait(why=reason):
                    why = reason
                case Evict():
                    why = await evict(pod)
                case None:
                    if surges.asked(pod) and (refusal := surges.refusal(pod)):
                        message = f"{MOVE}: surge is refused, as {refusal}. It is evicted like any other pod"
                        services.events.warning(pod, "SurgeRefused", message)
                    why = await evict(pod)
            staying += [(pod, why)] if why else []
        await _until_watched(services, [pod for pod, _ in staying if isinstance(steps.get(pod.key), HandOver)])
        return staying


async def hand_back_pods(services: Services) -> None:
    """Needs nothing but the pods, so it also finds what a crash or a wiped Temporal has left."""
    for pod in [each for each in services.cache.pods.objects.values() if SURGE_RECORD in each.annotations]:
        if (record := handed_over(pod)) is None or not pod.active:
            continue
        # Live, since the watch may not show yet that the node is leaving.
        watched = _claim_of(services, pod)
        claim = await services.kube.get(kinds.NODE_CLAIMS, watched.name) if watched else None
        pauses, now = await services.live_pauses([claim] if claim else []), datetime.now(UTC)
        if why := why_hand_back(record, claim, pauses, now):
            await _hand_back(services, pod, why, timed_out=now >= record.until)


def _any_asks(services: Services, pods: Sequence[Pod]) -> bool:
    claims = [_claim_of(services, pod) for pod in {pod.spec.node_name: pod for pod in pods}.values()]
    pools = [services.cache.node_pools.objects.get(claim.pool_name) for claim in claims if claim]
    return any(asks_for_surge(pod, pool) for pool in pools for pod in pods)


def _claim_of(services: Services, pod: Pod) -> NodeClaim | None:
    claims = services.cache.node_claims.objects.values()
    # One that was restored from a backup in mid-drain never gets a status.
    found = (each for each in claims if (each.status.node_name or expected_node_name(each)) == pod.spec.node_name)
    return next(found, None)


async def _hand_over(services: Services, pod: Pod, step: HandOver) -> str:
    try:
        written = await services.kube.update(
            kinds.PODS, pod, lambda current: hand_over_patch(current, step.deployment, step.record)
        )
    except KubeError as error:
        if error.status == 0:
            raise
        return f"it could not be handed over to its Deployment for {MOVE}: surge: {error}"
    if written and handed_over(written):
        log.info("awaiting a twin", pod=pod.key, node=pod.spec.node_name)
        message = f"Getting a twin made. This pod is evicted if that is Ready by {format_time(step.record.until)}"
        services.events.normal(pod, "SurgeStarted", message)
    return AWAITING_SURGE_POD


async def _hand_back(services: Services, pod: Pod, why: str, *, timed_out: bool) -> None:
    try:
        # Compare-and-set without a retry: a pod that has changed is judged again in the next round.
        written = await services.kube.patch(kinds.PODS, pod, hand_back_patch(pod, timed_out=timed_out))
    except KubeError as error:
        if error.status == 0:
            raise
        services.events.warning(pod, "SurgeUndoFailed", f"Could not hand the pod back to its ReplicaSet: {error}")
        return
    if written:
        log.info("handed a pod back", pod=pod.key, why=why)
        SURGES.labels("timed_out" if timed_out else "called_off").inc()
        record = services.events.warning if timed_out else services.events.normal
        record(pod, "SurgeUndone", f"Handed back to its ReplicaSet: {why}")


async def _until_watched(services: Services, pods: Sequence[Pod]) -> None:
    """The next drain counts the moves under way from the watch."""
    watched, deadline = services.cache.pods, time.monotonic() + _WATCH_PATIENCE_SECONDS
    while time.monotonic() < deadline:
        if all((seen := watched.objects.get(pod.key)) is None or handed_over(seen) for pod in pods):
            return
        await asyncio.sleep(0.05)
