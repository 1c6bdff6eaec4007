"""Evicts a decision's pods one destination at a time. `domain.disruption.steering` says why."""

import asyncio
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from temporalio import activity

from activities.clients.failures import Failures
from activities.clients.kube.informer import Informer
from activities.clients.waiting import poll_until
from activities.cluster import ClusterReader
from activities.contract import Progress
from activities.disruption.marks import DecisionMarks
from activities.drain.drainer import Drainer
from domain.apis.decision import Decision, belongs_to, is_moving
from domain.apis.deletion_reason import leaving_because
from domain.apis.formatting import counted
from domain.apis.pause import Pause, pauses_covering
from domain.apis.pod import Pod
from domain.apis.surge_record import handed_over, has_timed_out
from domain.disruption.steering import next_move
from domain.nodeclaim.drain import AWAITING_RESUME, Drain, DrainKind
from domain.scheduling.pods.waiting import planned_pod_owner
from domain.state.cluster import Cluster
from domain.state.failures import Chore
from domain.state.options import SchedulingOptions
from domain.state.timing import Timing

# A StatefulSet makes a successor only once the old pod has stopped, and other decisions wait meanwhile.
_LONGEST_STOP_SECONDS = 60


@dataclass
class PodMover:
    _pods: Informer[Pod]
    _reader: ClusterReader
    _marks: DecisionMarks
    _drainer: Drainer
    _failures: Failures
    _options: SchedulingOptions
    _timing: Timing
    # Two open nodes would take each other's pods.
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @activity.defn(name="move_pods")
    async def move_pods(self, decision: Decision) -> Progress:
        async with self._lock:
            await self._reader.catch_up()
            cluster = await self._reader.snapshot()
            moving = [claim for claim in cluster.node_claims if belongs_to(claim, decision) and is_moving(claim)]
            pauses = await self._reader.pauses(moving, live=False)
            sources = {
                node.name: Drain(node, DrainKind.VOLUNTARY, leaving_because(claim), claim)
                for claim in moving
                if (node := cluster.node_of(claim)) and not pauses_covering(claim, pauses, cluster.now)
            }
            return (
                await self._paused(pauses[0]) if pauses and not sources else await self._move(sources, cluster, pauses)
            )

    async def steer(self, drain: Drain) -> Progress:
        """Moves some pods off a node that no decision owns. With nothing to wait for, a plain drain does the rest."""
        async with self._lock:
            return await self._move({drain.node.name: drain}, await self._reader.snapshot(), ())

    async def _move(self, sources: Mapping[str, Drain], cluster: Cluster, pauses: Sequence[Pause]) -> Progress:
        move = await asyncio.to_thread(next_move, sources, cluster, self._options, stuck_after=self._timing.stuck_pod)
        if not move.remaining:
            return Progress()
        await self._marks.reserve_only(move.reserved)
        # Their surge pods have places already, and evicting them frees their Deployments' maxSurge.
        surging = [pod for name in sources for pod in cluster.pods_on(name) if pod.active and handed_over(pod)]
        due, before, moved = (*surging, *move.pods), self._placed(sources), list[Pod]()
        for name in dict.fromkeys(pod.spec.node_name for pod in due):
            drain = replace(sources[name], only=frozenset(pod.key for pod in due))
            with self._failures.isolated(drain.claim or drain.node, Chore.STEER):
                if (result := await self._drainer.drain(drain)).pauses:
                    return await self._paused(result.pauses[0])
                moved += [*result.evicted, *result.surged]
        await self._await_successors([pod for pod in moved if not handed_over(pod)], before, sources)
        also = f", and {AWAITING_RESUME}: {pauses[0]}" if pauses else ""
        # A surge that is tried again is no progress, or one that always times out would hold up the drain's deadline.
        advanced = sum(not has_timed_out(pod) for pod in moved)
        return Progress(
            waiting_for=f"{counted(move.remaining, 'pod')} to move{also}", evicted=advanced, any_paused=bool(pauses)
        )

    async def _paused(self, pause: Pause) -> Progress:
        # A pause may last for days. Any other decision puts back the taints that it needs.
        await self._marks.reserve_only(())
        return Progress(waiting_for=f"{AWAITING_RESUME}: {pause}", paused=True, any_paused=True)

    async def _await_successors(self, evicted: Sequence[Pod], before: Counter[str], sources: Collection[str]) -> None:
        stopping = [pod.spec.termination_grace_period_seconds for pod in evicted if pod.owned_by("StatefulSet")]
        expected = Counter(planned_pod_owner(pod) for pod in evicted if pod.controller and not pod.belongs_to_node)

        def have_landed() -> bool:
            seen = (self._pods.objects.get(pod.key) for pod in evicted)
            unmoved = any(pod and pod.active and pod.spec.node_name in sources and not handed_over(pod) for pod in seen)
            return not unmoved and expected <= self._placed(sources) - before

        stop_seconds = min(max(stopping, default=0), _LONGEST_STOP_SECONDS)
        await poll_until(have_landed, seconds=self._timing.landing.total_seconds() + stop_seconds)

    def _placed(self, sources: Collection[str]) -> Counter[str]:
        """Counts, by owner, the pods off these nodes that kube-scheduler has bound or found unschedulable."""
        return Counter(
            planned_pod_owner(pod)
            for pod in self._pods.objects.values()
            if pod.spec.node_name not in sources and pod.active and (pod.spec.node_name or pod.unschedulable)
        )
