"""Starts and stops the pods of every machine, from one shared watch. No container is ever run."""

import asyncio
import itertools
import math
import time
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any

from sandbox.kube import Kube, Object, persistently
from sandbox.machines import objects
from sandbox.machines.machine import Machine
from sandbox.tasks import Tasks

READY_SECONDS = "sandbox.tenon/ready-seconds"
STOP_SECONDS = "sandbox.tenon/stop-seconds"
PARALLEL_WRITES = 16


@dataclass
class Pod:
    """The little that is kept of a pod, since there may be thousands."""

    uid: str
    namespace: str
    name: str
    node: str
    is_daemon: bool
    images: dict[str, str]
    phase: str = "Pending"
    true_conditions: frozenset[str] = frozenset()
    has_finalizers: bool = False
    grace_seconds: int | None = None
    """Set once the pod is terminating."""
    ready_seconds: float = 0
    stop_seconds: float = 0
    terminating_since: float = 0
    started: tuple[float, str, str] | None = None
    """The monotonic time, the timestamp and the IP."""
    has_been_ready: bool = False
    work: tuple[object, asyncio.Task[None]] | None = field(default=None, repr=False)

    def update(self, obj: Object) -> None:
        metadata, status = obj["metadata"], obj.get("status", {})
        if self.grace_seconds is None:
            self.terminating_since = time.monotonic()
        self.grace_seconds = metadata.get("deletionGracePeriodSeconds")
        self.has_finalizers = bool(metadata.get("finalizers"))
        self.ready_seconds = _seconds(metadata, READY_SECONDS)
        self.stop_seconds = _seconds(metadata, STOP_SECONDS)
        self.phase = status.get("phase", "Pending")
        self.true_conditions = frozenset(c["type"] for c in status.get("conditions", []) if c["status"] == "True")
        self.has_been_ready |= "ContainersReady" in self.true_conditions


Step = Callable[[Pod], Coroutine[Any, Any, None]]


class Pods:
    def __init__(self, kube: Kube, machines: Mapping[str, Machine], nodes: set[str], tasks: Tasks) -> None:
        self._kube = kube
        self._machines = machines
        self._nodes = nodes
        self._tasks = tasks
        self._by_uid: dict[str, Pod] = {}
        self._by_node: dict[str, dict[str, Pod]] = {}
        self._writes = asyncio.Semaphore(PARALLEL_WRITES)
        self._addresses = itertools.cycle(range(250 * 250))

    async def follow(self) -> None:
        async for change, obj in self._kube.watch("Pod", fields="spec.nodeName!="):
            if change == "DELETED":
                self._forget(obj["metadata"]["uid"])
                continue
            pod = self._by_uid.get(obj["metadata"]["uid"]) or self._remember(obj)
            pod.update(obj)
            self._attend(pod)

    def on(self, node: str) -> list[Pod]:
        return list(self._by_node.get(node, {}).values())

    def attend_node(self, node: str) -> None:
        for pod in self.on(node):
            self._attend(pod)

    async def remove(self, pod: Pod) -> None:
        if pod.has_finalizers and pod.phase in ("Pending", "Running"):
            # The Job controller keeps its finalizer on a pod until the pod has ended.
            await self._patch_status(pod, {"phase": "Failed"})
        async with self._writes:
            await persistently(lambda: self._kube.delete("Pod", pod.name, pod.namespace, grace_seconds=0, uid=pod.uid))

    def _remember(self, obj: Object) -> Pod:
        metadata, spec = obj["metadata"], obj["spec"]
        pod = Pod(
            uid=metadata["uid"],
            namespace=metadata["namespace"],
            name=metadata["name"],
            node=spec["nodeName"],
            is_daemon=any(owner["kind"] == "DaemonSet" for owner in metadata.get("ownerReferences", [])),
            images={container["name"]: container["image"] for container in spec["containers"]},
        )
        self._by_uid[pod.uid] = self._by_node.setdefault(pod.node, {})[pod.uid] = pod
        return pod

    def _forget(self, uid: str) -> None:
        if pod := self._by_uid.pop(uid, None):
            del self._by_node[pod.node][uid]
            if not self._by_node[pod.node]:
                del self._by_node[pod.node]
            if pod.work:
                pod.work[1].cancel()

    def _attend(self, pod: Pod) -> None:
        step = self._next_step(pod)
        # A step that is waiting starts over when what it waits for has changed.
        purpose = (step, pod.grace_seconds, pod.ready_seconds, pod.stop_seconds)
        if pod.work:
            if pod.work[0] == purpose and not pod.work[1].done():
                return
            pod.work[1].cancel()
        pod.work = (purpose, self._tasks.spawn(step(pod))) if step else None

    def _next_step(self, pod: Pod) -> Step | None:
        machine = self._machines.get(pod.node)
        if machine is None:
            return None
        if not machine.kubelet_alive:
            return self.remove if not machine.powered and pod.node not in self._nodes else None
        if pod.grace_seconds is not None:
            return self._stop
        if not machine.ready or pod.phase not in ("Pending", "Running"):
            return None
        if pod.phase == "Pending":
            return self._start
        # The control plane marks pods unready while it still believes that their node is, and the kubelet
        # puts that right. A pod whose containers a test has marked unready is left so.
        wrongly_unready = "ContainersReady" in pod.true_conditions and "Ready" not in pod.true_conditions
        return self._become_ready if wrongly_unready or not pod.has_been_ready else None

    async def _start(self, pod: Pod) -> None:
        await self._report_running(pod, ready=pod.ready_seconds == 0)

    async def _become_ready(self, pod: Pod) -> None:
        if pod.started and not pod.has_been_ready:
            await asyncio.sleep(pod.started[0] + pod.ready_seconds - time.monotonic())
        await self._report_running(pod, ready=True)

    async def _stop(self, pod: Pod) -> None:
        if pod.phase == "Running":
            await asyncio.sleep(
                pod.terminating_since + min(pod.stop_seconds, pod.grace_seconds or 0) - time.monotonic()
            )
        await self.remove(pod)

    async def _report_running(self, pod: Pod, *, ready: bool) -> None:
        if pod.started is None:
            subnet, host = divmod(next(self._addresses), 250)
            pod.started = time.monotonic(), objects.now(), f"10.2.{subnet}.{host + 2}"
        _, since, ip = pod.started
        host_ip = self._machines[pod.node].instance.private_ip
        await self._patch_status(
            pod, objects.running_pod_status(pod.images, ready=ready, since=since, ip=ip, host_ip=host_ip)
        )

    async def _patch_status(self, pod: Pod, status: Object) -> None:
        # With the UID, a new pod of the same name is refused (as 409 or 422) instead of patched.
        patch = {"metadata": {"uid": pod.uid}, "status": status}
        async with self._writes:
            await persistently(
                lambda: self._kube.patch("Pod", pod.name, patch, pod.namespace, "status", strategic=True),
                ignoring=(404, 409, 422),
            )


def _seconds(metadata: Object, annotation: str) -> float:
    try:
        seconds = float(metadata.get("annotations", {}).get(annotation, 0))
    except ValueError:
        return 0
    return 0 if math.isnan(seconds) else min(max(seconds, 0), 1e9)
