"""One machine's Node, from registration to removal. Each stage has its own writer on LKE, and its own clock here."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field

from sandbox.kube import Kube, KubeError, Object, persistently
from sandbox.linode import Instance, Plan, Pool
from sandbox.machines import hardware, objects
from sandbox.machines.boot import Boot

LKE_TAINT = {"key": "lke.linode.com/labels-taints", "value": "waiting", "effect": "NoSchedule"}
CLOUD_TAINT = {"key": "node.cloudprovider.kubernetes.io/uninitialized", "value": "true", "effect": "NoSchedule"}
NETWORK_TAINT = {"key": "node.kubernetes.io/network-unavailable", "effect": "NoSchedule"}
ENTERPRISE_TAINTS = (
    {"key": "node.cilium.io/agent-not-ready", "value": "true", "effect": "NoSchedule"},
    {"key": "node.cluster.x-k8s.io/uninitialized", "effect": "NoSchedule"},
)
# A real kubelet renews every 10 s. The control plane allows 50, and this halves the idle traffic.
LEASE_SECONDS = 20

Taints = Iterable[Mapping[str, str]]


@dataclass
class Machine:
    kube: Kube
    instance: Instance
    pool: Pool | None
    plan: Plan
    region: str
    boot: Boot
    allocatable: Mapping[str, str]
    """What it reports in place of the usual amounts."""
    on_ready: Callable[[str], None]
    enterprise: bool
    taints_uninitialized: bool
    kubelet_version: str
    """That of the real API server."""
    upgraded_version: str | None = None
    """What it reports instead, once the stand-in's cluster has been upgraded and the real API server has not."""
    kubelet_alive: bool = True
    ready: bool = False
    powered: bool = True
    _node_uid: str = ""
    _applied: tuple[dict[str, str], list[dict[str, str]]] | None = None
    """The pool's labels and taints as last put on the Node."""
    _applying: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def name(self) -> str:
        return self.instance.label

    @property
    def _lke_taints(self) -> Taints:
        return (LKE_TAINT, *ENTERPRISE_TAINTS) if self.enterprise else (LKE_TAINT,)

    def owns(self, node: Object) -> bool:
        return bool(node["metadata"]["uid"] == self._node_uid)

    async def run(self) -> None:
        if self.boot.join_seconds is None:
            return
        await asyncio.sleep(self.boot.join_seconds)
        self.instance.status = "running"
        if await self._register():
            await asyncio.gather(self._settle(), self._renew_lease())

    async def follow_pool(self) -> None:
        if self._applied is not None:
            await self._apply_pool()

    async def report_silence(self) -> None:
        """What the control plane would write about a minute after the kubelet's last sign of life."""
        await self._patch_status({"conditions": [objects.node_condition("Ready", "Unknown", "NodeStatusUnknown")]})

    async def _register(self) -> bool:
        cloud = [CLOUD_TAINT] if self.taints_uninitialized else []
        taints = [dict(taint) for taint in (*self._lke_taints, *cloud, NETWORK_TAINT, *self.boot.extra_taints)]
        allocatable = {**hardware.allocatable(self.plan), **self.allocatable}
        version = self.upgraded_version or self.kubelet_version
        node = objects.new_node(self.name, taints, hardware.capacity(self.plan), allocatable, version)
        # A recycled machine can have the name of one whose Node is still on its way out.
        while (old := await self._node()) and old["spec"].get("providerID"):
            await asyncio.sleep(0.2)
        created = await persistently(lambda: self.kube.create(node), ignoring=(409,)) or await self._node()
        self._node_uid = created["metadata"]["uid"] if created else ""
        return True

    async def _settle(self) -> None:
        stages: list[tuple[float | None, Callable[[], Awaitable[None]]]] = [
            (self.boot.provider_id_seconds, self._initialize_in_cloud),
            (self.boot.ready_seconds, self._become_ready),
            (self.boot.boot_taint_seconds, self._apply_pool),
        ]
        if self.boot.extra_taints:
            stages.append((self.boot.extra_taint_seconds, lambda: self._edit(lift=self.boot.extra_taints)))
        if self.boot.extended_resources:
            stages.append((self.boot.extended_resource_seconds, lambda: self._advertise(self.boot.extended_resources)))
        if self.plan.gpus:
            stages.append((self.boot.gpu_plugin_seconds, lambda: self._advertise({"nvidia.com/gpu": self.plan.gpus})))
            stages.append((self.boot.gpu_slice_seconds, self._publish_gpus))
        appeared = time.monotonic()
        due = [(seconds, stage) for seconds, stage in stages if seconds is not None]
        for seconds, stage in sorted(due, key=lambda timed: timed[0]):
            await asyncio.sleep(appeared + seconds - time.monotonic())
            await stage()

    async def _renew_lease(self) -> None:
        while self._node_uid:
            await persistently(lambda: self.kube.apply(objects.lease(self.name, self._node_uid)))
            await asyncio.sleep(LEASE_SECONDS)

    async def _initialize_in_cloud(self) -> None:
        labels = {
            "node.kubernetes.io/instance-type": self.plan.id,
            "beta.kubernetes.io/instance-type": self.plan.id,
            "topology.kubernetes.io/region": self.region,
            "failure-domain.beta.kubernetes.io/region": self.region,
            "node.k8s.linode.com/host-uuid": self.instance.host_uuid,
        }
        await self._edit(labels=labels, spec={"providerID": f"linode://{self.instance.id}"}, lift=[CLOUD_TAINT])
        addresses = {
            "Hostname": self.name,
            "ExternalIP": self.instance.public_ip,
            "InternalIP": self.instance.private_ip,
        }
        await self._patch_status({"addresses": [{"type": kind, "address": at} for kind, at in addresses.items()]})

    async def _become_ready(self) -> None:
        volumes = hardware.attachable_volumes(self.plan, len(self.instance.plain.disks) if self.instance.plain else 1)
        await persistently(
            lambda: self.kube.apply(objects.csi_node(self.name, self._node_uid, self.instance.id, volumes))
        )
        # The control plane lifts the not-ready and network taints when it sees these.
        conditions = [
            objects.node_condition("Ready", "True", "KubeletReady"),
            objects.node_condition("NetworkUnavailable", "False", "CalicoIsUp"),
        ]
        await self._patch_status({"conditions": conditions})
        self.ready = True
        self.on_ready(self.name)
        await self._edit(labels={"topology.linode.com/region": self.region})

    async def _publish_gpus(self) -> None:
        await persistently(lambda: self.kube.apply(objects.gpu_slice(self.name, self._node_uid, self.plan.gpus)))

    async def _advertise(self, resources: Mapping[str, str | int]) -> None:
        amounts = {name: str(amount) for name, amount in resources.items()}
        await self._patch_status({"capacity": amounts, "allocatable": amounts})

    async def _apply_pool(self) -> None:
        if self.pool is None:
            return
        async with self._applying:
            old_labels, old_taints = self._applied or ({}, [])
            labels, taints = self._applied = dict(self.pool.labels), list(self.pool.taints)
            await self._edit(
                labels={**dict.fromkeys(old_labels), **labels, "lke.linode.com/pool-id": str(self.pool.id)},
                lift=[*self._lke_taints, *old_taints],
                add=taints,
            )

    async def _edit(
        self,
        *,
        labels: Mapping[str, str | None] | None = None,
        spec: Object | None = None,
        lift: Taints = (),
        add: Taints = (),
    ) -> None:
        added = {_identity(taint): taint for taint in add}
        replaced = {*map(_identity, lift), *added}

        async def attempt() -> None:
            # Taints are one list, so without the version this would undo another writer's change.
            while node := await self.kube.get("Node", self.name):
                kept = [taint for taint in node["spec"].get("taints", []) if _identity(taint) not in replaced]
                patch = {
                    "metadata": {"resourceVersion": node["metadata"]["resourceVersion"], "labels": labels or {}},
                    "spec": {**(spec or {}), "taints": [*kept, *added.values()]},
                }
                try:
                    await self.kube.patch("Node", self.name, patch)
                    return
                except KubeError as error:
                    if error.status != 409:
                        raise

        await persistently(attempt, ignoring=(404,))

    async def _patch_status(self, status: Object) -> None:
        await persistently(
            lambda: self.kube.patch("Node", self.name, {"status": status}, subresource="status", strategic=True),
            ignoring=(404,),
        )

    async def _node(self) -> Object | None:
        return await persistently(lambda: self.kube.get("Node", self.name))


def _identity(taint: Mapping[str, str]) -> tuple[str, str]:
    return taint["key"], taint["effect"]
