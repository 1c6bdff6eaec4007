"""The pools and instances of one LKE cluster."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote

from activities.clients.linode.client import LinodeClient
from activities.clients.linode.errors import MissingError
from activities.clients.linode.instances import get_instance
from activities.clients.linode.models import Instance, LkeCluster, LkePool, PoolNode, read_reply
from domain.apis.meta import Json, Taint
from domain.cloudprovider.lke_pool_request import lke_taint
from domain.cloudprovider.tags import is_our_pool

# Keeps listings to 120 a minute, under Linode's limit for paged reads.
_SECONDS_BETWEEN_LISTINGS = 0.5


async def list_clusters(linode: LinodeClient) -> list[LkeCluster]:
    return [read_reply(LkeCluster, row) for row in await linode.list("/lke/clusters")]


class LkeClient:
    """Pools that lack our tags for this cluster are never returned, so nothing downstream can touch one."""

    def __init__(self, linode: LinodeClient, cluster: LkeCluster) -> None:
        self.cluster = cluster
        self.timeout_seconds = linode.timeout_seconds
        self._linode = linode
        self._path = f"/lke/clusters/{cluster.id}"
        self._next_listing: asyncio.Task[list[LkePool]] | None = None
        self._last_listing_at = 0.0

    def node_name(self, node: PoolNode) -> str:
        """What its Node is likely to be called. Only the provider ID is certain."""
        return node.label or f"lke{self.cluster.id}-{node.id}"

    async def pools(self) -> list[LkePool]:
        """A complete listing, begun after this call. Callers that wait together share one."""
        if self._next_listing is None:
            self._next_listing = asyncio.create_task(self._list_pools())
        return await asyncio.shield(self._next_listing)

    async def pool(self, pool_id: int) -> LkePool | None:
        ours = []
        with suppress(MissingError):
            pool = read_reply(LkePool, await self._linode.call("get", f"{self._path}/pools/{pool_id}"))
            ours = [pool] if is_our_pool(pool.tags, self.cluster.label) else []
        return next(iter(await self._with_late_members(ours)), None)

    async def create_pool(self, request: Json, *, send_by: float) -> LkePool:
        return read_reply(LkePool, await self._linode.call("post", f"{self._path}/pools", request, send_by=send_by))

    async def tag_pool(self, pool: LkePool, tags: Sequence[str]) -> None:
        await self._linode.call("put", f"{self._path}/pools/{pool.id}", {"tags": list(tags)})

    async def taint_pool(self, pool: LkePool, taints: Sequence[Taint]) -> None:
        await self._linode.call("put", f"{self._path}/pools/{pool.id}", {"taints": list(map(lke_taint, taints))})

    async def delete_pool(self, pool: LkePool) -> None:
        with suppress(MissingError):
            await self._linode.call("delete", f"{self._path}/pools/{pool.id}")

    async def delete_node(self, node: PoolNode) -> None:
        with suppress(MissingError):
            await self._linode.call("delete", f"{self._path}/nodes/{quote(node.id, safe='')}")

    async def instance(self, instance_id: int) -> Instance | None:
        return await get_instance(self._linode, instance_id)

    async def _list_pools(self) -> list[LkePool]:
        await asyncio.sleep(max(0, self._last_listing_at + _SECONDS_BETWEEN_LISTINGS - time.monotonic()))
        # From here on, a new caller needs a listing that begins after it asked.
        self._next_listing, self._last_listing_at = None, time.monotonic()
        rows = await self._linode.list(f"{self._path}/pools")
        ours = [read_reply(LkePool, row) for row in rows if is_our_pool(row.get("tags") or (), self.cluster.label)]
        return await self._with_late_members(ours)

    async def _with_late_members(self, pools: list[LkePool]) -> list[LkePool]:
        """An Enterprise pool hides a new machine for up to a minute, but the machine is tagged with its pool."""
        if not self.cluster.enterprise or all(len(pool.nodes) >= pool.count for pool in pools):
            return pools
        rows = await self._linode.list("/linode/instances", {"tags": f"lke{self.cluster.id}"})
        instances = [each for row in rows if (each := read_reply(Instance, row)).lke_cluster_id == self.cluster.id]

        def late(pool: LkePool) -> list[PoolNode]:
            shown = {node.instance_id for node in pool.nodes}
            hidden = (each for each in instances if f"nodepool={pool.id}" in each.tags and each.id not in shown)
            return [PoolNode(id="", instance_id=each.id, label=each.label) for each in hidden]

        return [
            pool.model_copy(update={"nodes": (*pool.nodes, *late(pool))}) if len(pool.nodes) < pool.count else pool
            for pool in pools
        ]
