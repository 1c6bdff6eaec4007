"""Evicting a decision's pods one destination at a time. `domain.disruption.steering` says why."""

import asyncio
import time
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from activities.clients.kube import kinds
from activities.cluster import Services
from activities.contract import Progress
from activities.disruption import marks
from activities.drain.drainer import close_node, evict
from activities.drain.surge import remove_pods
from activities.nodeclaim.termination import AWAITING_RESUME
from domain.apis.decision import Decision, is_moving
from domain.apis.formatting import counted
from domain.apis.pause import Pause, pauses_covering
from domain.apis.pod import Pod
from domain.apis.surge_record import handed_over, has_timed_out
from domain.disruption.eviction_order import next_move
from domain.pods.protection import do_not_disrupt
from domain.pods.surge import AWAITING_SURGE_POD
from domain.scheduling.pods.planned import plan_owner

_LOOK_SECONDS = 0.05
# A StatefulSet makes a successor only once the old pod has stopped, and other decisions wait meanwhile.
_LONGEST_STOP_SECONDS = 60


class Mover:
    def __init__(self, services: Services) -> None:
        self._services = services
        # Two open nodes would take each other's pods. Between replicas that can still happen, and costs only money.
        self._turn = asyncio.Lock()

    async def step(self, decision: Decision) -> Progress:
        async with self._turn:
            return await self._step(decision)

    async def _step(self, decision: Decision) -> Progress:
        services = self._services
        cluster, state = await services.fresh_snapshot()
        moving = [claim for claim in cluster.node_claims if marks.belongs_to(claim, decision) and is_moving(claim)]
        known = state.all_pauses(cluster)
        sources = {each.status.node_name: each for each in moving if not pauses_covering(each, known, cluster.now)}
        holding = [pause for each in moving for pause in pauses_covering(each, known, cluster.now)]
        if holding and not sources:
            return await self._paused(holding[0])
        move = await asyncio.to_thread(
            next_move, sources, cluster, services.options, stuck_after=services.timing.stuck_pod
        )
        if not move.remaining:
            return Progress()
        await marks.reserve_only(services, move.reserved)
        # Their twins have places already, and evicting them frees their Deployments' maxSurge.
        surging = [pod for name in sources for pod in cluster.pods_on(name) if pod.active and handed_over(pod)]
        drained = sorted({pod.spec.node_name for pod in (*move.pods, *surging)})
        if drained and (pauses := await services.live_pauses(sources[name] for name in drained)):
            return await self._paused(pauses[0])
        for node in filter(None, map(cluster.node, drained)):
            await close_node(services, node)
        before = self._placed(sources)
        replaced = await self._remove(surging, decision, or_else=None)
        evicted = await self._remove(move.pods, decision, or_else=AWAITING_SURGE_POD)
        await self._await_successors(evicted, before, sources)
        # `tenon pause` looks for these words, also when only one of the nodes is paused.
        also = f", and {AWAITING_RESUME}: {holding[0]}" if holding else ""
        awaited = f"{counted(move.remaining, 'pod')} to move{also}"
        # A surge that is tried again is no progress, or one that always times out would hold up the drain's deadline.
        advanced = sum(not has_timed_out(pod) for pod in evicted)
        return Progress(waiting_for=awaited, evicted=advanced + len(replaced))

    async def _remove(self, watched: Sequence[Pod], decision: Decision, *, or_else: str | None) -> list[Pod]:
        """Those that have gone, or stay only for the reason `or_else`."""
        services = self._services
        pods = [pod for each in watched if (pod := await self._evictable(each))]
        staying = await remove_pods(services, pods, lambda pod: evict(services, pod, decision.summary))
        held = {pod.key for pod, why in staying if why != or_else}
        return [pod for pod in pods if pod.key not in held]

    async def _evictable(self, watched: Pod) -> Pod | None:
        # The watch may not show yet that the pod has gone, or has been protected.
        pod = await self._services.kube.get(kinds.PODS, watched.key)
        if pod is None or pod.metadata.uid != watched.metadata.uid or not pod.active:
            return None
        return None if do_not_disrupt(pod, datetime.now(UTC)) else pod

    async def _paused(self, pause: Pause) -> Progress:
        # A pause may last for days. Any other decision puts back the taints that it needs.
        await marks.reserve_only(self._services, ())
        return Progress(waiting_for=f"{AWAITING_RESUME}: {pause}", paused=True)

    async def _await_successors(self, evicted: Sequence[Pod], before: Counter[str], sources: Collection[str]) -> None:
        stopping = [pod.spec.termination_grace_period_seconds for pod in evicted if pod.owned_by("StatefulSet")]
        patience = self._services.timing.landing.total_seconds() + min(max(stopping, default=0), _LONGEST_STOP_SECONDS)
        expected = Counter(plan_owner(pod) for pod in evicted if pod.controller)
        watched, deadline = self._services.cache.pods, time.monotonic() + patience
        while time.monotonic() < deadline:
            seen = (watched.objects.get(pod.key) for pod in evicted)
            unmoved = any(pod and pod.active and pod.spec.node_name in sources and not handed_over(pod) for pod in seen)
            if not unmoved and expected <= self._placed(sources) - before:
                return
            await asyncio.sleep(_LOOK_SECONDS)

    def _placed(self, sources: Collection[str]) -> Counter[str]:
        """By owner, the pods off these nodes on which kube-scheduler has had its say."""
        return Counter(
            plan_owner(pod)
            for pod in self._services.cache.pods.objects.values()
            if pod.spec.node_name not in sources and pod.active and (pod.spec.node_name or pod.unschedulable)
        )
