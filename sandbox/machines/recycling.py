"""LKE's rolling recycle: one node at a time is cordoned, drained and replaced."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

from sandbox.kube import Kube, Object, persistently
from sandbox.linode import Linode, Pool
from sandbox.linode.account import PoolNode

_POLL_SECONDS = 0.3
# A pod that has gone, a spent PodDisruptionBudget, or several that cover one pod.
_NOT_EVICTED = (404, 409, 429, 500)


class Recycler:
    def __init__(self, kube: Kube, linode: Linode, is_ready: Callable[[str], bool]) -> None:
        self._kube, self._linode, self._is_ready = kube, linode, is_ready
        self._one_at_a_time = asyncio.Lock()

    async def recycle(self, nodes: Sequence[tuple[Pool, PoolNode]]) -> None:
        """Passes over a node that is deleted or replaced before its turn has ended."""
        async with self._one_at_a_time:
            for pool, node in nodes:
                while node in pool.nodes and not await self._drain(self._name(node)):
                    await asyncio.sleep(_POLL_SECONDS)
                if node in pool.nodes:
                    self._linode.recycle_node(pool, node)
                    new = pool.nodes[-1]
                    while new in pool.nodes and not self._is_ready(self._name(new)):
                        await asyncio.sleep(_POLL_SECONDS)
                self._linode.awaiting_recycle.remove(node)

    def _name(self, node: PoolNode) -> str:
        return self._linode.instances[node.instance_id].label

    async def _drain(self, name: str) -> bool:
        """Cordons the Node and evicts what may be evicted. Returns whether it was empty already."""
        await persistently(lambda: self._kube.patch("Node", name, {"spec": {"unschedulable": True}}), ignoring=(404,))
        pods = await persistently(lambda: self._kube.list("Pod", fields=f"spec.nodeName={name}"))
        staying = [pod for pod in pods or () if _is_drained(pod)]
        for pod in staying:
            if "deletionTimestamp" not in pod["metadata"]:
                await persistently(partial(self._evict, pod["metadata"]), ignoring=_NOT_EVICTED)
        return not staying

    async def _evict(self, metadata: Object) -> None:
        name, namespace = metadata["name"], metadata["namespace"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name, "namespace": namespace}}
        await self._kube.request("POST", f"/api/v1/namespaces/{namespace}/pods/{name}/eviction", eviction)


def _is_drained(pod: Object) -> bool:
    stays = any(owner["kind"] in ("DaemonSet", "Node") for owner in pod["metadata"].get("ownerReferences", ()))
    return not stays and pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")
