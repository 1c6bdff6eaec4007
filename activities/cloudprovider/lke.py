"""lke mode: each claim has an LKE pool of one node, or one node of a pool that was adopted."""

from collections.abc import Iterable

from activities.clients.linode.lke import LkeClient
from activities.clients.linode.models import LkePool, Member, PoolNode, instance_id
from activities.cloudprovider.identity import is_same_cluster
from activities.cloudprovider.interface import CloudProvider, CreateRequest, Machine, Progress, Search, search_twice
from domain.apis import names
from domain.apis.launch_record import LaunchRecord
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodeclass import LinodeNodeClass
from domain.cloudprovider.instance_types import InstanceType
from domain.cloudprovider.lke_pool_request import enterprise_fields, lke_taints, pool_request
from domain.cloudprovider.tags import claim_key, pool_tags, tagged_claim, without_claim_tag
from domain.nodeclaim.taint_propagation import sent_to_lke
from domain.state.gates import TAINT_PROPAGATION


def has_a_guest(pool: LkePool, claim: NodeClaim, claims: Iterable[NodeClaim]) -> bool:
    """Whether another claim names a machine of the pool, as when it was grown and then lost this claim's own."""
    others = {node.instance_id for node in pool.nodes} - {None, instance_id(claim.status.provider_id)}
    return bool(others) and any(
        instance_id(each.status.provider_id) in others for each in claims if each.name != claim.name
    )


class PoolMachine(Machine):
    """A whole pool, or with `nodes` a claim's part of one."""

    mode = "lke"

    def __init__(self, lke: LkeClient, pool: LkePool, nodes: tuple[PoolNode, ...] | None = None) -> None:
        self.pool = pool
        self.id, self.title, self.plan, self.tags = pool.id, f"LKE pool {pool.id}", pool.type, pool.tags
        self._lke = lke
        self._nodes = pool.nodes if nodes is None else nodes
        # `nodes` can lag behind `count`, and a node that is still being added belongs to someone else.
        self._whole = nodes is None or (nodes == pool.nodes and pool.count <= 1)
        self.members = tuple(
            Member(instance_id=each.instance_id, node_name=lke.node_name(each)) for each in self._nodes
        )

    async def give_to(self, claim: NodeClaim) -> None:
        tags = [*without_claim_tag(self.tags), *pool_tags(claim, self._lke.cluster.label)]
        await self._lke.tag_pool(self.pool, list(dict.fromkeys(tags)))

    async def delete(self) -> str:
        if self._whole:
            await self._lke.delete_pool(self.pool)
            return self.title
        if self.owner:
            # Or the next look would take what is left of the pool for this claim's.
            await self._lke.tag_pool(self.pool, without_claim_tag(self.tags))
        await self._lke.delete_node(self._nodes[0])
        return f"node {self._nodes[0].id} of {self.title}"


class LkeProvider(CloudProvider):
    mode = "lke"

    async def order(self, claim: NodeClaim, node_class: LinodeNodeClass, plan: InstanceType) -> CreateRequest:
        lke = self._services.lke
        request = pool_request(claim, plan.name, {**plan.labels, **claim.labels}, lke.cluster.label)
        if lke.cluster.enterprise:
            request |= enterprise_fields(node_class)

        async def send(by: float) -> Machine:
            return PoolMachine(lke, await lke.create_pool(request, send_by=by))

        sent = sent_to_lke(lke_taints(claim.spec.taints)) if TAINT_PROPAGATION in self._services.gates else {}
        return CreateRequest(send, {names.SHAPE: None, **sent})

    async def bring_up(self, claim: NodeClaim, record: LaunchRecord, machine: Machine | None) -> Progress:
        if machine and machine.members and (instance := machine.members[0].instance_id):
            return Progress(happened=f"LKE started Linode {instance}")
        return Progress(awaited=f"LKE to give pool {record.pool_id} its Linode")

    async def recorded(self, claim: NodeClaim, record: LaunchRecord) -> Machine | None:
        # From a listing, which the launches that are waiting together share.
        listed = self._claims_part(
            [pool for pool in await self._services.lke.pools() if pool.id == record.pool_id], claim
        )
        machines = listed or (await self.find(claim, record)).machines
        return next((machine for machine in machines if machine.id == record.pool_id), None)

    async def get(self, machine_id: int) -> Machine | None:
        pool = await self._services.lke.pool(machine_id)
        return PoolMachine(self._services.lke, pool) if pool else None

    async def everything(self) -> list[Machine]:
        return [PoolMachine(self._services.lke, pool) for pool in await self._services.lke.pools()]

    async def find(self, claim: NodeClaim, record: LaunchRecord | None) -> Search:
        if record and record.pool_id is not None and record.creates == 1:
            # One call was made and its pool is known, so there can be no other.
            pool = await self._services.lke.pool(record.pool_id)
            return Search(tuple(self._claims_part([pool] if pool else [], claim)))
        return await search_twice(lambda: self._listed(claim, record), record)

    async def is_this_clusters(self) -> bool:
        return await is_same_cluster(self._services.lke, list(self._services.cache.nodes.objects.values()))

    async def _listed(self, claim: NodeClaim, record: LaunchRecord | None) -> list[Machine]:
        pools = await self._services.lke.pools()
        unlisted = record.pool_id if record and all(pool.id != record.pool_id for pool in pools) else None
        if unlisted is not None and (pool := await self._services.lke.pool(unlisted)):
            pools = [*pools, pool]
        return self._claims_part(pools, claim)

    def _claims_part(self, pools: Iterable[LkePool], claim: NodeClaim) -> list[Machine]:
        key, instance = claim_key(claim.metadata.uid), instance_id(claim.status.provider_id)
        claims = self._services.cache.node_claims.objects.values()
        machines: list[Machine] = []
        for pool in pools:
            owner = tagged_claim(pool.tags)
            ours = tuple(node for node in pool.nodes if instance is not None and node.instance_id == instance)
            # After a switch back, the Go provider grows Tenon's pools too. The other nodes are then other claims'.
            if owner == key and (instance is None or (pool.count <= 1 and not has_a_guest(pool, claim, claims))):
                machines.append(PoolMachine(self._services.lke, pool))
            elif owner in (None, key) and ours:
                machines.append(PoolMachine(self._services.lke, pool, ours))
        return machines
