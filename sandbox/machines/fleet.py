"""All the machines that the simulated account pays for."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

from sandbox.kube import Kube, persistently
from sandbox.linode import Instance, Linode, Pool
from sandbox.linode.account import PoolNode
from sandbox.machines.boot import Boot
from sandbox.machines.machine import Machine
from sandbox.machines.plain_machine import PlainMachine
from sandbox.machines.pods import Pods
from sandbox.machines.recycling import Recycler
from sandbox.tasks import Tasks, together


class Machines:
    def __init__(self, kube: Kube, linode: Linode, boot: Boot, kubelet_version: str) -> None:
        self._kubelet_version = kubelet_version
        self._kube = kube
        self._linode = linode
        self._usual_boot = boot
        self._tasks = Tasks()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.boot = self._usual_boot
        self.boot_for: Callable[[Pool | Instance], Boot | None] | None = None
        """Asked with a new machine's pool, or with the machine itself if it is a plain Linode."""
        self.allocatable: dict[str, dict[str, str]] = {}
        """By plan: amounts that new nodes report in place of the usual ones."""
        self.killed_pods: list[str] = []
        """Workload pods that were running, and not terminating, when their machine was deleted."""
        self._machines: dict[str, Machine] = {}
        self._kubelets: dict[str, asyncio.Task[None]] = {}
        self._nodes: set[str] = set()
        self._pods = Pods(self._kube, self._machines, self._nodes, self._tasks)
        self._recycler = Recycler(self._kube, self._linode, lambda name: self._machines[name].ready)

    def start(self) -> None:
        self._linode.datacenter = self
        self._tasks.spawn(self._pods.follow())
        self._tasks.spawn(self._follow_nodes())

    async def stop(self) -> None:
        """Forgets every machine and setting, and leaves Kubernetes as it is."""
        self._linode.datacenter = None
        await self._tasks.cancel()
        self._start_afresh()

    def stop_kubelet(self, node_name: str) -> None:
        """The machine lives on, but its Node turns NotReady and its pods neither start nor finish."""
        machine = self._machines[node_name]
        self._silence(machine)
        self._tasks.spawn(machine.report_silence())

    @property
    def join_errors(self) -> dict[str, str]:
        """By label, why a plain Linode has given up joining."""
        plain = (each for each in self._machines.values() if isinstance(each, PlainMachine))
        return {each.name: each.join_error for each in plain if each.join_error}

    def power_on(self, instance: Instance, pool: Pool | None) -> None:
        plan = self._linode.plans[instance.type]
        kind: Callable[..., Machine] = partial(PlainMachine, plain=instance.plain) if instance.plain else Machine
        machine = kind(
            kube=self._kube,
            instance=instance,
            pool=pool,
            plan=plan,
            region=instance.plain.region if instance.plain else self._linode.cluster.region,
            boot=(self.boot_for(pool or instance) if self.boot_for else None) or self.boot,
            allocatable=dict(self.allocatable.get(plan.id, {})),
            kubelet_version=self._kubelet_version,
            upgraded_version=self._linode.upgraded_kubelet(pool),
            on_ready=self._pods.attend_node,
            enterprise=self._linode.cluster.enterprise,
            taints_uninitialized=self._linode.assume.taints_uninitialized,
        )
        self._machines[machine.name] = machine
        self._kubelets[machine.name] = self._tasks.spawn(machine.run())

    def power_off(self, instance: Instance) -> None:
        machine = self._machines.get(instance.label)
        if machine is None or machine.instance is not instance:
            # It was never booted.
            return
        self.killed_pods.extend(
            f"{pod.namespace}/{pod.name}"
            for pod in self._pods.on(machine.name)
            if pod.phase == "Running" and pod.grace_seconds is None and not pod.is_daemon
        )
        machine.powered = False
        self._silence(machine)
        self._tasks.spawn(self._clear_away(machine))

    def pool_changed(self, pool: Pool) -> None:
        for node in pool.nodes:
            self._tasks.spawn(self._machines[self._linode.instances[node.instance_id].label].follow_pool())

    def recycle(self, nodes: Sequence[tuple[Pool, PoolNode]]) -> None:
        self._tasks.spawn(self._recycler.recycle(nodes))

    def _silence(self, machine: Machine) -> None:
        machine.kubelet_alive = False
        self._end_node_updates(machine.name)
        self._pods.attend_node(machine.name)

    def _end_node_updates(self, name: str) -> None:
        if kubelet := self._kubelets.pop(name, None):
            kubelet.cancel()

    async def _clear_away(self, machine: Machine) -> None:
        # By its UID, since a recycled machine can register under the same name at any moment.
        if node := await persistently(lambda: self._kube.get("Node", machine.name)):
            await machine.report_silence()
            uid = node["metadata"]["uid"]
            await persistently(lambda: self._kube.delete("Node", machine.name, uid=uid))
        # A finalizer may keep the Node. Daemon pods stay until it goes, or they would be made again without end.
        await together(*(self._pods.remove(pod) for pod in self._pods.on(machine.name) if not pod.is_daemon))

    async def _follow_nodes(self) -> None:
        async for change, node in self._kube.watch("Node"):
            name = node["metadata"]["name"]
            if change == "DELETED":
                self._nodes.discard(name)
                if name not in self._machines or self._machines[name].owns(node):
                    self._end_node_updates(name)
                self._pods.attend_node(name)
            elif change == "ADDED":
                self._nodes.add(name)
                # A registration can land just after its machine was deleted.
                if name in self._machines and not self._machines[name].powered:
                    self._tasks.spawn(self._clear_away(self._machines[name]))
