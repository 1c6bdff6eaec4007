"""The pools and instances of one LKE cluster."""

from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote

from activities.clients.linode.client import LinodeClient
from activities.clients.linode.models import FixedLkePool, Instance, LkeCluster, LkePool, PoolNode, read_reply
from activities.clients.linode.new_machines import with_its_tags
from activities.clients.waiting import SharedRead
from domain.apis.meta import Json, Taint
from domain.cloudprovider.errors import MissingError
from domain.cloudprovider.lke_pool_request import lke_taint
from domain.cloudprovider.machine import Machine, MachineNode
from domain.cloudprovider.tags import has_tag, is_our_lke_pool, tagged_claim

# Keeps listings to 120 a minute, under Linode's limit for paged reads.
_SECONDS_BETWEEN_LISTINGS = 0.5


async def list_clusters(linode: LinodeClient) -> list[LkeCluster]:
    return [read_reply(LkeCluster, row) for row in await linode.list("/lke/clusters")]


def ours_and_fixed(lke_pools: Sequence[Json], cluster_name: str) -> tuple[list[Json], list[Json]]:
    ours: list[Json] = []
    fixed: list[Json] = []
    for row in lke_pools:
        (ours if is_our_lke_pool(row.get("tags") or (), cluster_name) else fixed).append(row)
    return ours, fixed


def all_encrypted(lke_pools: Sequence[Json]) -> bool:
    return {row.get("disk_encryption") for row in lke_pools} == {"enabled"}


class LkeClient:
    """Apart from `any_pool`, returns only pools with our tags for this cluster, so nothing can touch another."""

    def __init__(self, linode: LinodeClient, cluster: LkeCluster) -> None:
        self.cluster = cluster
        self._linode = linode
        self._path = f"/lke/clusters/{cluster.id}"
        # Each caller gets a complete listing that began after it asked.
        self.pools = SharedRead(self._list_pools, seconds_apart=_SECONDS_BETWEEN_LISTINGS)
        self._fixed_pools_encrypted: bool | None = None

    async def k8s_version(self) -> str:
        """Reads the control plane's version now. That of `cluster` is as it was when the worker started."""
        return read_reply(LkeCluster, await self._linode.call("get", self._path)).k8s_version

    async def fixed_pools_are_encrypted(self) -> bool:
        """Whether there are fixed pools and all have disk encryption, by the last listing. Each sweep makes one."""
        if self._fixed_pools_encrypted is None:
            await self.pools()
        return bool(self._fixed_pools_encrypted)

    async def pool(self, pool_id: int) -> Machine | None:
        rows = []
        with suppress(MissingError):
            rows = [await self._linode.call("get", f"{self._path}/pools/{pool_id}")]
        return next(iter(await self._ours([read_reply(LkePool, row) for row in rows])), None)

    async def any_pool(self, pool_id: int) -> Machine | None:
        """Returns the pool whatever its tags, for the claim whose create call made it."""
        rows = []
        with suppress(MissingError):
            rows = [await self._linode.call("get", f"{self._path}/pools/{pool_id}")]
        return next(map(self._machine, await self._with_late_members([read_reply(LkePool, row) for row in rows])), None)

    async def has_autoscaler(self, pool_id: int) -> bool:
        """Whether LKE resizes the pool by itself. It is asked of pools that are not ours."""
        return read_reply(
            FixedLkePool, await self._linode.call("get", f"{self._path}/pools/{pool_id}")
        ).autoscaler.enabled

    async def create_pool(self, request: Json, *, send_by: float) -> Machine:
        reply = await self._linode.call("post", f"{self._path}/pools", request, send_by=send_by)
        machine = self._machine(read_reply(LkePool, reply))
        return await with_its_tags(machine, request["tags"], self.tag_pool, self.delete_pool)

    async def tag_pool(self, pool_id: int, tags: Sequence[str]) -> Machine:
        reply = await self._linode.call("put", f"{self._path}/pools/{pool_id}", {"tags": list(tags)})
        return self._machine(read_reply(LkePool, reply))

    async def taint_pool(self, pool_id: int, taints: Sequence[Taint]) -> None:
        await self._linode.call("put", f"{self._path}/pools/{pool_id}", {"taints": list(map(lke_taint, taints))})

    async def delete_pool(self, pool_id: int) -> None:
        with suppress(MissingError):
            await self._linode.call("delete", f"{self._path}/pools/{pool_id}")

    async def delete_node(self, node_id: str) -> None:
        with suppress(MissingError):
            await self._linode.call("delete", f"{self._path}/nodes/{quote(node_id, safe='')}")

    async def _list_pools(self) -> list[Machine]:
        rows = await self._linode.list(f"{self._path}/pools")
        # Chosen before they are parsed, so that someone else's unreadable pool cannot fail the listing.
        ours, fixed = ours_and_fixed(rows, self.cluster.label)
        self._fixed_pools_encrypted = all_encrypted(fixed)
        return await self._ours([read_reply(LkePool, row) for row in ours])

    async def _ours(self, pools: list[LkePool]) -> list[Machine]:
        ours = [lke_pool for lke_pool in pools if is_our_lke_pool(lke_pool.tags, self.cluster.label)]
        return list(map(self._machine, await self._with_late_members(ours)))

    def _machine(self, lke_pool: LkePool) -> Machine:
        nodes = tuple(
            MachineNode(each.instance_id, each.label or f"lke{self.cluster.id}-{each.id}", each.id)
            for each in lke_pool.nodes
        )
        return Machine(
            "lke",
            lke_pool.id,
            lke_pool.type,
            nodes,
            lke_pool.tags,
            tagged_claim(lke_pool.tags),
            lke_pool.count,
            lke_pool.taints,
            locks=lke_pool.locks,
        )

    async def _with_late_members(self, pools: list[LkePool]) -> list[LkePool]:
        """Adds the machines that an Enterprise pool hides for up to a minute. They are tagged with their pool."""
        if not self.cluster.enterprise or all(len(lke_pool.nodes) >= lke_pool.count for lke_pool in pools):
            return pools
        rows = await self._linode.list("/linode/instances", {"tags": f"lke{self.cluster.id}"})
        instances = [each for row in rows if (each := read_reply(Instance, row)).lke_cluster_id == self.cluster.id]

        def late(lke_pool: LkePool) -> list[PoolNode]:
            shown = {node.instance_id for node in lke_pool.nodes}
            members = (each for each in instances if has_tag(each.tags, f"nodepool={lke_pool.id}"))
            hidden = (each for each in members if each.id not in shown)
            return [PoolNode(id="", instance_id=each.id, label=each.label) for each in hidden]

        return [
            lke_pool.model_copy(update={"nodes": (*lke_pool.nodes, *late(lke_pool))})
            if len(lke_pool.nodes) < lke_pool.count
            else lke_pool
            for lke_pool in pools
        ]
