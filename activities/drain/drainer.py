"""Takes one batch of pods off a node. Every drain goes through here, and so through the same check of the pause."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus

import structlog

from activities.clients.failures import Failures
from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.kube.errors import KubeError, ThrottledError
from activities.clients.kube.events import EventRecorder
from activities.clients.recorder import Recorder
from activities.clients.telemetry.instruments import DRAINED_PODS, EVICTIONS, SURGES
from activities.cluster import ClusterReader
from activities.drain.surge import Surge
from domain.apis.decision import decision_of
from domain.apis.meta import format_time
from domain.apis.migration import stage_of
from domain.apis.pause import Pause
from domain.apis.pod import Pod
from domain.apis.surge_record import handed_over
from domain.apis.taints import closing_patch
from domain.explain.timeline import eviction_event
from domain.nodeclaim.drain import CloseNode, Drain, DrainBatch, DrainKind, DrainResult, awaiting_pods, decide_drain
from domain.state.failures import Chore
from domain.state.timing import Timing

log = structlog.get_logger()

# Karpenter's word for every drain that no decision began.
_INVOLUNTARY = "Forceful Termination"


@dataclass
class _Removed:
    evicted: list[Pod] = field(default_factory=list)
    deleted: list[Pod] = field(default_factory=list)


@dataclass
class Drainer:
    _kube: KubeClient
    _reader: ClusterReader
    _events: EventRecorder
    _surge: Surge
    _failures: Failures
    _recorder: Recorder
    _timing: Timing

    async def drain(self, drain: Drain) -> DrainResult:
        pods = await self._kube.pods_on(drain.node.name)
        pauses = await self._pauses(drain) if drain.heeds_pauses(pods) else ()
        match decide_drain(drain, pods, pauses, self._timing, datetime.now(UTC)):
            case CloseNode():
                await self._kube.update(kinds.NODES, drain.node, closing_patch)
                return await self.drain(drain.after_closing(self._timing, datetime.now(UTC)))
            case DrainBatch() as batch:
                return await self._apply(drain, batch)
            case result:
                return result

    async def _pauses(self, drain: Drain) -> tuple[Pause, ...]:
        if drain.claim:
            return await self._reader.pauses([drain.claim])
        return await self._reader.cluster_pauses() if drain.kind is DrainKind.VOLUNTARY else ()

    async def _apply(self, drain: Drain, batch: DrainBatch) -> DrainResult:
        removed = _Removed()
        try:
            for pod, grace in batch.delete:
                await self._failures.attempt(pod, Chore.DELETE_POD, partial(self._delete, drain, pod, grace, removed))
            staying = await self._surge.remove(batch.evict, drain.claim, lambda pod: self._evict(drain, pod, removed))
        finally:
            # Also when the batch breaks off, since its retry no longer finds these pods.
            for pods, forced in ((removed.deleted, True), (removed.evicted, False)):
                if pods:
                    await self._recorder.evictions(eviction_event(drain, pods, forced, datetime.now(UTC)))
        refusals = [(pod, staying[pod.key].why) for pod in batch.evict if pod.key in staying]
        refusals += [(pod, it.message) for pod, _ in batch.delete if (it := self._failures.of(pod, Chore.DELETE_POD))]
        awaited = batch.explain(refusals)
        if drain.only is None and (batch.protected or not all(each.expected for each in staying.values())):
            self._events.warning(drain.node, "FailedDraining", f"Failed to drain node, waiting for {awaited}")
        evicted = tuple(pod for pod in batch.evict if pod.key not in staying)
        surged = (pod for pod in batch.evict if pod.key in staying and staying[pod.key].expected)
        wait = awaiting_pods(drain, awaited)
        return DrainResult(wait, evicted=evicted, surged=tuple(pod for pod in surged if not handed_over(pod)))

    async def _delete(self, drain: Drain, pod: Pod, grace_seconds: int, removed: _Removed) -> None:
        log.info("deleting pod at the deadline", pod=pod.key, node=drain.node.name)
        await self._kube.delete(kinds.PODS, pod, grace_seconds=grace_seconds)
        if not pod.deleting:
            removed.deleted.append(pod)
            _count_drained(drain)
        deadline = format_time(drain.deadline or datetime.now(UTC))
        message = f"Deleting the pod to meet the node's termination time of {deadline}"
        self._events.normal(pod, "Disrupted", f"{message}, which bypasses its PDB and do-not-disrupt annotation")

    async def _evict(self, drain: Drain, pod: Pod, removed: _Removed) -> str | None:
        """Evicts the pod, or returns the refusal."""
        if (failure := self._failures.of(pod, Chore.EVICT)) and not self._failures.is_due(pod, Chore.EVICT):
            return failure.message
        surging = handed_over(pod) is not None
        try:
            # Had it just been handed back, its ReplicaSet would be removing the surge pod.
            evicted = await self._kube.evict(pod, if_unchanged=surging)
        except ThrottledError as error:
            # Not counted: it may never have been sent, and a 429 in that metric is read as a PDB.
            return str(error)
        except KubeError as error:
            if error.status == 0:
                raise
            EVICTIONS.labels(error.status).inc()
            # 429 means "not yet", as from a spent PDB. 500 is several PDBs, and a webhook may say anything.
            if error.status == HTTPStatus.TOO_MANY_REQUESTS:
                self._failures.clear(pod, Chore.EVICT)
            else:
                self._failures.record(pod, Chore.EVICT, str(error))
            return str(error)
        self._failures.clear(pod, Chore.EVICT)
        EVICTIONS.labels(200 if evicted else 404).inc()
        if evicted:
            removed.evicted.append(pod)
            SURGES.labels("moved").inc(surging)
            _count_drained(drain)
            log.info("evicted pod", pod=pod.key, node=pod.spec.node_name)
            self._events.normal(pod, "Evicted", f"Evicted pod from Node {pod.spec.node_name}: {drain.why}")
        return None


def _count_drained(drain: Drain) -> None:
    decision = decision_of(drain.claim) if drain.claim and drain.claim.status.node_name == drain.node.name else None
    DRAINED_PODS.labels(decision.reason if decision else "Migration" if stage_of(drain.node) else _INVOLUNTARY).inc()
