"""Pools of many nodes, which the Go provider makes, and into which it also grows Tenon's pools of one."""

from collections.abc import Iterator, Sequence

import structlog

from activities.clients.linode.lke import LkeClient
from activities.clients.linode.models import LkePool, instance_id, provider_id
from domain.apis.launch_record import inherited_record
from domain.apis.nodeclaim import NodeClaim
from domain.cloudprovider.tags import claim_key, tagged_claim, without_claim_tag

log = structlog.get_logger()


async def untag_grown_pools(lke: LkeClient, pools: Sequence[LkePool], claims: Sequence[NodeClaim]) -> None:
    for pool in pools:
        if _has_outgrown_its_claim(pool, claims):
            log.info("pool is shared now", pool=pool.id)
            await lke.tag_pool(pool, without_claim_tag(pool.tags))


def leftovers(lke: LkeClient, pools: Sequence[LkePool], claims: Sequence[NodeClaim]) -> Iterator[tuple[str, str]]:
    """The provider ID of each machine in a shared pool that no claim names, and what to do about it."""
    claimed = {instance_id(claim.status.provider_id) for claim in claims}
    for pool in pools:
        for node in pool.nodes if tagged_claim(pool.tags) is None else ():
            if node.instance_id and node.instance_id not in claimed:
                command = (
                    f"node-delete {lke.cluster.id} {node.id}"
                    if pool.count > 1
                    else f"pool-delete {lke.cluster.id} {pool.id}"
                )
                yield (
                    provider_id(node.instance_id),
                    f"No NodeClaim names Node {lke.node_name(node)} of the shared LKE pool {pool.id}, so Tenon leaves "
                    f"it running. To stop paying for it, drain it and run: linode-cli lke {command}",
                )


def _has_outgrown_its_claim(pool: LkePool, claims: Sequence[NodeClaim]) -> bool:
    """Whether the claim tag no longer speaks for all of the pool, as it would when that claim is deleted."""
    owner, members = tagged_claim(pool.tags), {node.instance_id for node in pool.nodes} - {None}
    tenants = [claim for claim in claims if instance_id(claim.status.provider_id) in members] if owner else []
    return bool(tenants) and (pool.count > 1 or all(owner not in _keys(claim) for claim in tenants))


def _keys(claim: NodeClaim) -> set[str]:
    record = inherited_record(claim)
    return {claim_key(claim.metadata.uid), *([claim_key(record.claim_uid)] if record else [])}
