"""Keeps a new node closed until it is registered, then opens it to the pods that were planned for it.

A nomination keeps a pod's room from other pods, but kube-scheduler clears it whenever it tries the pod in vain, and
it tries every waiting pod each time a node joins or opens. So the nodes that are ready open together, at a moment
when kube-scheduler is idle.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import structlog

from activities.clients.failures import Failures
from activities.clients.kube import kinds
from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.client import KubeClient
from activities.clients.kube.errors import KubeError
from activities.clients.kube.informer import Informer
from activities.clients.waiting import poll_until
from activities.cluster import ClusterReader
from domain.apis import names
from domain.apis.core import Node
from domain.apis.formatting import counted
from domain.apis.launch_record import expected_node_name
from domain.apis.meta import Json
from domain.apis.nodeclaim import NodeClaim
from domain.apis.pod import Pod
from domain.nodeclaim import startup_gate as gate
from domain.scheduling.nodes.daemons import daemon_set_key
from domain.state.failures import Chore
from domain.state.options import SchedulingOptions
from domain.state.timing import Timing

log = structlog.get_logger()

# Waiting only saves money, so each wait ends at a share of `opening_hold`, counted from when the node was ready.
_DAEMONS_SHARE = 1 / 3
_GATHERING_SHARE = 1 / 3
_NOMINATING_SHARE = 1 / 2
# kube-scheduler writes to the pods that it tries, so this long without a write means that it is idle.
_IDLE_SECONDS = 0.25
_BINDING_SECONDS = 3
_RENOMINATION_SECONDS = 0.02


@dataclass(eq=False)
class _ReadyNode:
    claim_name: str
    node: Node
    since: float
    nominated: int = 0


class StartupGate:
    def __init__(
        self,
        kube: KubeClient,
        cache: ClusterCache,
        reader: ClusterReader,
        failures: Failures,
        options: SchedulingOptions,
        timing: Timing,
        *,
        nominate: bool,
    ) -> None:
        self._kube, self._cache, self._reader, self._options = kube, cache, reader, options
        self._failures, self._nominate = failures, nominate
        self._longest_seconds = timing.opening_hold.total_seconds()
        self._ready: set[_ReadyNode] = set()
        # By node, the DaemonSets whose pods it still waits for.
        self._awaited: dict[str, set[str]] = {}
        self._lock = asyncio.Lock()
        self._last_attempt_at = 0.0
        self._on_new_node: Callable[[Node], object] | None = None
        cache.pods.on_change(self._note_pod)
        cache.nodes.on_change(self._note_node)

    async def close_new_nodes(self, may_act: Callable[[], bool]) -> None:
        """Gates each Node as it appears. In a burst, its workflow may hear of it only after LKE has opened it."""
        async with asyncio.TaskGroup() as tasks:
            self._on_new_node = lambda node: may_act() and tasks.create_task(self._close(node))
            try:
                await asyncio.Future()
            finally:
                self._on_new_node = None

    async def _close(self, node: Node) -> None:
        try:
            # Several controllers write to a new Node at once, and a compare-and-set would lose to each of them.
            if gate.still_booting(node):
                await self._kube.json_patch(kinds.NODES, node, gate.startup_gate_operations())
            await asyncio.sleep(self._longest_seconds)
            # Opening is the workflow's job, but an outage of Temporal must not keep the node closed.
            if seen := self._cache.nodes.objects.get(node.name):
                await self._kube.update(
                    kinds.NODES,
                    seen,
                    lambda it: {} if names.REGISTERED in it.labels else gate.opening_patch(it),
                )
        except KubeError as error:
            log.warning("the Node is left to its workflow", node=node.name, error=str(error))

    async def open(self, claim: NodeClaim, node: Node) -> str:
        """Nominates the node's pods and opens it, and says what happened. If that fails, the caller opens it."""
        ready = _ReadyNode(claim.name, node, time.monotonic())
        try:
            async with asyncio.timeout(self._longest_seconds):
                cluster = await self._reader.snapshot()
                if gate.is_contested(claim, cluster) and (daemons := gate.daemons_to_come(node, cluster)):
                    await self._admit_daemons(ready, daemons)
                await self._open_with_others(ready)
        except (TimeoutError, KubeError) as error:
            log.warning("opening the node without all its nominations", why=str(error) or "they took too long")
        return f"Opened the node to {counted(ready.nominated, 'waiting pod')}" if ready.nominated else "Opened the node"

    async def _admit_daemons(self, ready: _ReadyNode, awaited: set[str]) -> None:
        self._awaited[ready.node.name] = awaited
        try:
            await self._kube.update(kinds.NODES, ready.node, gate.daemons_only_patch)
            await self._until(lambda: not awaited, [ready], _DAEMONS_SHARE)
        finally:
            self._awaited.pop(ready.node.name, None)

    async def _open_with_others(self, ready: _ReadyNode) -> None:
        """Waits for the lock. Whoever gets it opens every node that is ready."""
        self._ready.add(ready)
        try:
            async with self._lock:
                if ready in self._ready:
                    await self._until(
                        lambda: self._scheduler_is_idle() and not self._awaited, self._ready, _GATHERING_SHARE
                    )
                    await self._open_together(list(self._ready))
        finally:
            self._ready.discard(ready)

    async def _open_together(self, batch: Sequence[_ReadyNode]) -> None:
        pods = await self._pods_to_nominate([each.claim_name for each in batch])
        nominations = [
            _Nomination(self._kube, self._cache.pods, self._failures, pod, each.node.name)
            for each in batch
            for pod in pods[each.claim_name]
        ]
        while due := [each for each in nominations if not each.stands]:
            await asyncio.gather(*(each.make() for each in due))
            if self._seconds_left(batch, _NOMINATING_SHARE) < 0:
                break
            # Nominating again while kube-scheduler is still clearing would keep it from ever coming to rest.
            self._last_attempt_at = time.monotonic()
            await self._until(self._scheduler_is_idle, batch, _NOMINATING_SHARE)
        # The cache's copies, since a write that has to be tried again would open its node after the others.
        nodes = [self._cache.nodes.objects.get(each.node.name, each.node) for each in batch]
        await asyncio.gather(*(self._kube.update(kinds.NODES, node, gate.opening_patch) for node in nodes))
        for each in batch:
            each.nominated = len(pods[each.claim_name])
        self._ready.difference_update(batch)

        async def all_bound() -> bool:
            # An attempt that began just before the node opened still clears its pod's nomination.
            await asyncio.gather(*(each.make() for each in nominations if each.is_due))
            return not any(each.waiting_pod for each in nominations)

        await poll_until(all_bound, seconds=_BINDING_SECONDS, every=_RENOMINATION_SECONDS)

    async def _pods_to_nominate(self, claim_names: Sequence[str]) -> dict[str, list[Pod]]:
        if not self._nominate:
            return {name: [] for name in claim_names}
        return await asyncio.to_thread(gate.pods_to_nominate, claim_names, await self._reader.snapshot(), self._options)

    async def _until(self, condition: Callable[[], bool], nodes: Iterable[_ReadyNode], share: float) -> None:
        await poll_until(condition, seconds=self._seconds_left(nodes, share), every=_IDLE_SECONDS)

    def _seconds_left(self, nodes: Iterable[_ReadyNode], share: float) -> float:
        return min(each.since for each in nodes) + share * self._longest_seconds - time.monotonic()

    def _scheduler_is_idle(self) -> bool:
        return time.monotonic() - self._last_attempt_at > _IDLE_SECONDS

    def _note_node(self, old: Node | None, new: Node | None) -> None:
        if self._on_new_node and new and not old:
            claims = self._cache.node_claims.objects.values()
            if any(each.ours and not each.leaving and expected_node_name(each) == new.name for each in claims):
                self._on_new_node(new)

    def _note_pod(self, old: Pod | None, new: Pod | None) -> None:
        if any(pod and pod.unschedulable for pod in (old, new)):
            self._last_attempt_at = time.monotonic()
        if new and new.spec.node_name in self._awaited:
            self._awaited[new.spec.node_name].discard(daemon_set_key(new) or "")


class _Nomination:
    def __init__(self, kube: KubeClient, pods: Informer[Pod], failures: Failures, pod: Pod, node_name: str) -> None:
        self._failures, self._refused = failures, False
        self._kube, self._pods, self._pod, self._node_name = kube, pods, pod, node_name
        self._answered: Pod | None = None

    @property
    def waiting_pod(self) -> Pod | None:
        """The pod as the cache has it, while it is still ours to nominate."""
        pod = self._pods.objects.get(self._pod.key)
        return pod if pod and self._is_ours(pod) and not self._refused else None

    @property
    def stands(self) -> bool:
        pod = self.waiting_pod
        return pod is None or pod.status.nominated_node_name == self._node_name

    @property
    def is_due(self) -> bool:
        return not self.stands and self.waiting_pod is not self._answered

    async def make(self) -> None:
        if pod := self.waiting_pod:
            self._answered = pod
            write = partial(self._kube.update, kinds.PODS, pod, self._patch, status=True)
            self._refused = not await self._failures.attempt(pod, Chore.NOMINATE, write)

    def _patch(self, pod: Pod) -> Json:
        wanted = self._is_ours(pod) and pod.status.nominated_node_name != self._node_name
        return {"status": {"nominatedNodeName": self._node_name}} if wanted else {}

    def _is_ours(self, pod: Pod) -> bool:
        # A nomination that has appeared since the pod was chosen is a preemption's, and stays.
        known = ("", self._node_name, self._pod.status.nominated_node_name)
        return pod.unschedulable and pod.status.nominated_node_name in known
