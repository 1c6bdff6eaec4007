"""Finding what Linode holds for a claim."""

from dataclasses import dataclass
from datetime import UTC, datetime

from activities.linode.lke import Lke
from activities.linode.models import LkePool, PoolNode, instance_id
from domain.lifecycle.launch_record import LaunchRecord, launch_record
from domain.lifecycle.tags import claim_key, tagged_claim
from domain.wire.nodeclaim import NodeClaim


@dataclass(frozen=True)
class Machine:
    """A pool that was bought for the claim, or the claim's one node in a pool that it shares."""

    pool: LkePool
    nodes: tuple[PoolNode, ...]
    bought_whole: bool = False

    @property
    def whole_pool(self) -> bool:
        # `nodes` can lag behind `count`, and a node that is still being added belongs to someone else.
        return self.nodes == self.pool.nodes and (self.pool.count <= 1 or self.bought_whole)


@dataclass(frozen=True)
class Search:
    machines: tuple[Machine, ...]
    # False while a create call might still land, so that finding nothing proves nothing.
    conclusive: bool = True


async def find_machines(lke: Lke, claim: NodeClaim) -> Search:
    record = launch_record(claim)
    if record is None and not claim.status.provider_id:
        return Search(())
    if record and record.pool_id is not None and record.creates == 1:
        # One call was made and its pool is known, so there can be no other.
        pool = await lke.pool(record.pool_id)
        return Search(tuple(machines_in([pool] if pool else [], claim)))
    began = datetime.now(UTC)
    if found := await _listed(lke, claim, record):
        return Search(found)
    if record and record.outcome == "sent" and record.unsettled(began):
        return Search((), conclusive=False)
    # One listing can come back short.
    return Search(await _listed(lke, claim, record))


def machines_in(pools: list[LkePool], claim: NodeClaim) -> list[Machine]:
    key, instance = claim_key(claim.metadata.uid), instance_id(claim.status.provider_id)
    machines = []
    for pool in pools:
        owner = tagged_claim(pool.tags)
        ours = tuple(node for node in pool.nodes if instance is not None and node.instance_id == instance)
        # After a switch back, the Go provider grows Tenon's pools too. The other nodes are then other claims'.
        if owner == key and (pool.count <= 1 or instance is None):
            machines.append(Machine(pool, pool.nodes, bought_whole=True))
        elif owner in (None, key) and ours:
            machines.append(Machine(pool, ours))
    return machines


async def _listed(lke: Lke, claim: NodeClaim, record: LaunchRecord | None) -> tuple[Machine, ...]:
    pools = await lke.pools()
    unlisted = record.pool_id if record and all(pool.id != record.pool_id for pool in pools) else None
    if unlisted is not None and (pool := await lke.pool(unlisted)):
        pools = [*pools, pool]
    return tuple(machines_in(pools, claim))
