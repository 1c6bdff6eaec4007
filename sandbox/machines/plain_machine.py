"""A plain Linode, which becomes a Node only by what its user data says."""

import logging
from dataclasses import dataclass

from sandbox.kube import Object
from sandbox.linode.plain import Plain
from sandbox.machines import hardware, objects
from sandbox.machines.kubeadm import Kubeadm
from sandbox.machines.machine import CLOUD_TAINT, NETWORK_TAINT, Machine
from sandbox.machines.user_data import Join, JoinError, read_user_data

logger = logging.getLogger("sandbox")


@dataclass(kw_only=True)
class PlainMachine(Machine):
    plain: Plain
    join_error: str = ""
    _has_cloud_controller: bool = False

    async def _register(self) -> bool:
        try:
            await self._join(read_user_data(self.plain.user_data))
        except JoinError as error:
            self.join_error = str(error)
            logger.warning("Linode %s does not join: %s", self.name, error)
        return not self.join_error

    async def _join(self, join: Join) -> None:
        if join.version.split(".")[:2] != self.kubelet_version.removeprefix("v").split(".")[:2]:
            raise JoinError(f"kubeadm {join.version} cannot join a cluster of {self.kubelet_version}")
        if join.node_name != self.name:
            raise JoinError(f"the cloud controller knows no Linode labelled {join.node_name}")
        kubeadm = Kubeadm(join, self.kube.url, self.boot.kubeadm_seconds)
        own_identity, configuration = await kubeadm.join()
        has_swap = any(disk.filesystem == "swap" for disk in self.plain.disks)
        if has_swap and configuration.get("failSwapOn", True):
            raise JoinError("the kubelet does not start while swap is on")
        node = self._new_node(join, configuration)
        created = await kubeadm.patiently(lambda: own_identity.call("POST", "/api/v1/nodes", node))
        self._node_uid, self._has_cloud_controller = created["metadata"]["uid"], join.external_cloud

    def _new_node(self, join: Join, configuration: Object) -> Object:
        root = self.plain.disk_at("sda")
        capacity, allocatable = hardware.configured(self.plan, root.size if root else 0, configuration)
        cloud = [CLOUD_TAINT] if join.external_cloud else []
        taints = [dict(taint) for taint in (*join.taints, *cloud, NETWORK_TAINT, *self.boot.extra_taints)]
        # It has installed the API server's version, and that API server stands for the upgraded one.
        version = self.upgraded_version or f"v{join.version}"
        node = objects.new_node(self.name, taints, capacity, {**allocatable, **self.allocatable}, version)
        node["metadata"]["labels"] |= join.labels
        node["status"]["nodeInfo"] |= {"osImage": self.plain.image}
        return node

    async def _initialize_in_cloud(self) -> None:
        if self._has_cloud_controller:
            await super()._initialize_in_cloud()
