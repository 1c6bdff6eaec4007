"""Opening held nodes so that kube-scheduler puts on them the pods that were planned for them.

A nomination keeps a pod's room from other pods, but kube-scheduler clears it whenever it tries the pod in vain, and
it tries every waiting pod each time a node joins or opens. So the nodes that are ready open together, in a lull.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import structlog

from activities.clients.kube import kinds
from activities.clients.kube.errors import KubeError
from activities.cluster import Services
from activities.nodeclaim.handle import ClaimHandle
from domain.apis.core import Node
from domain.apis.formatting import counted
from domain.apis.meta import Json
from domain.apis.pod import Pod
from domain.nodeclaim.startup_gate import (
    daemons_only_patch,
    daemons_to_come,
    is_contested,
    opening_patch,
    pods_to_nominate,
)
from domain.scheduling.nodes.daemons import daemon_set_key

log = structlog.get_logger()

# Waiting only saves money, so each wait ends at a share of `opening_hold`, counted from when the node was ready.
_DAEMONS_SHARE = 1 / 3
_GATHERING_SHARE = 1 / 3
_NOMINATING_SHARE = 1 / 2
# kube-scheduler writes to the pods that it tries, so this long without a write means that it is idle.
_LULL_SECONDS = 0.25
_BINDING_SECONDS = 3
_LOOK_SECONDS = 0.02


@dataclass(eq=False)
class _Ready:
    claim: str
    node: Node
    since: float
    nominated: int = 0


class GateOpener:
    """One for a worker. Replicas do not take turns with each other, which can cost money and nothing else."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._hold = services.timing.opening_hold.total_seconds()
        self._ready: set[_Ready] = set()
        # By node, the DaemonSets whose pods it still waits for.
        self._awaited: dict[str, set[str]] = {}
        self._turn = asyncio.Lock()
        self._last_stir = 0.0
        services.cache.pods.on_change(self._note_pod)

    async def open(self, handle: ClaimHandle, node: Node) -> str:
        ready = _Ready(handle.claim.name, node, time.monotonic())
        try:
            async with asyncio.timeout(self._hold):
                cluster = await self._services.snapshot()
                if is_contested(handle.claim, cluster):
                    await self._admit_daemons(handle, ready, daemons_to_come(node, cluster))
                await self._take_turn(ready)
        except (TimeoutError, KubeError) as error:
            log.warning("opening the node without all its nominations", why=str(error) or "they took too long")
        await handle.update_node(opening_patch)
        return f"Opened the node to {counted(ready.nominated, 'waiting pod')}" if ready.nominated else "Opened the node"

    async def _admit_daemons(self, handle: ClaimHandle, ready: _Ready, awaited: set[str]) -> None:
        if not awaited:
            return
        self._awaited[ready.node.name] = awaited
        try:
            await handle.update_node(daemons_only_patch)
            await _until(lambda: not awaited, self._deadline([ready], _DAEMONS_SHARE))
        finally:
            self._awaited.pop(ready.node.name, None)

    async def _take_turn(self, ready: _Ready) -> None:
        """Whoever's turn it is opens every node that is ready."""
        self._ready.add(ready)
        try:
            async with self._turn:
                if ready in self._ready:
                    deadline = self._deadline(self._ready, _GATHERING_SHARE)
                    await _until(lambda: self._in_lull() and not self._awaited, deadline)
                    await self._open_together(list(self._ready))
        finally:
            self._ready.discard(ready)

    async def _open_together(self, batch: Sequence[_Ready]) -> None:
        services = self._services
        cluster = await services.snapshot()
        pods = await asyncio.to_thread(pods_to_nominate, [each.claim for each in batch], cluster, services.options)
        nominations = [_Nomination(services, pod, each.node.name) for each in batch for pod in pods[each.claim]]
        deadline = self._deadline(batch, _NOMINATING_SHARE)
        while due := [each for each in nominations if not each.stands]:
            await asyncio.gather(*(each.make() for each in due))
            if time.monotonic() > deadline:
                break
            # Nominating again while kube-scheduler is still clearing would keep it from ever coming to rest.
            self._last_stir = time.monotonic()
            await _until(self._in_lull, deadline)
        # The watch's copies, since a write that has to be tried again would open its node after the others.
        nodes = [services.cache.nodes.objects.get(each.node.name, each.node) for each in batch]
        await asyncio.gather(*(services.kube.update(kinds.NODES, node, opening_patch) for node in nodes))
        for each in batch:
            each.nominated = len(pods[each.claim])
        self._ready.difference_update(batch)
        await _uphold_until_bound(nominations, time.monotonic() + _BINDING_SECONDS)

    def _deadline(self, nodes: Iterable[_Ready], share: float) -> float:
        return min(each.since for each in nodes) + share * self._hold

    def _in_lull(self) -> bool:
        return time.monotonic() - self._last_stir > _LULL_SECONDS

    def _note_pod(self, old: Pod | None, new: Pod | None) -> None:
        if any(pod and pod.unschedulable for pod in (old, new)):
            self._last_stir = time.monotonic()
        if new and new.spec.node_name in self._awaited:
            self._awaited[new.spec.node_name].discard(daemon_set_key(new) or "")


class _Nomination:
    def __init__(self, services: Services, pod: Pod, node_name: str) -> None:
        self._services = services
        self._pod = pod
        self._node_name = node_name
        self._answered: Pod | None = None

    @property
    def waiting_pod(self) -> Pod | None:
        """The pod as the watch has it, while it is still ours to nominate."""
        pod = self._services.cache.pods.objects.get(self._pod.key)
        return pod if pod and self._is_ours(pod) else None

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
            await self._services.kube.update(kinds.PODS, pod, self._patch, status=True)

    def _patch(self, pod: Pod) -> Json:
        wanted = self._is_ours(pod) and pod.status.nominated_node_name != self._node_name
        return {"status": {"nominatedNodeName": self._node_name}} if wanted else {}

    def _is_ours(self, pod: Pod) -> bool:
        # A nomination that has appeared since the pod was chosen is a preemption's, and stays.
        known = ("", self._node_name, self._pod.status.nominated_node_name)
        return pod.unschedulable and pod.status.nominated_node_name in known


async def _uphold_until_bound(nominations: Sequence[_Nomination], deadline: float) -> None:
    """An attempt that began just before the node opened still clears its pod's nomination."""
    while any(each.waiting_pod for each in nominations) and time.monotonic() < deadline:
        await asyncio.gather(*(each.make() for each in nominations if each.is_due))
        await asyncio.sleep(_LOOK_SECONDS)


async def _until(condition: Callable[[], bool], deadline: float) -> None:
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(_LULL_SECONDS)


async def pods_waiting_for(handle: ClaimHandle) -> list[Pod]:
    cluster, name = await handle.services.snapshot(), handle.claim.name
    return (await asyncio.to_thread(pods_to_nominate, [name], cluster, handle.services.options))[name]
