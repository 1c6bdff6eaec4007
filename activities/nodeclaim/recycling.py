"""LKE can replace a pool's machine under us. The claim then follows its pool, rather than paying for a third."""

from datetime import UTC, datetime

from activities.clients.kube import kinds
from activities.clients.linode.models import instance_id
from activities.cloudprovider.lke import has_a_guest
from activities.cluster import Services
from domain.apis import conditions, names
from domain.apis.core import Node
from domain.apis.launch_record import launch_record
from domain.apis.meta import Json
from domain.apis.nodeclaim import CONSISTENT_STATE_FOUND, CONSOLIDATABLE, NodeClaim
from domain.apis.patches import annotations_patch, finalizer_patch, status_patch
from domain.cloudprovider.tags import claim_key, tagged_claim

RECYCLED = "NodeRecycled"


async def rebind_if_recycled(services: Services, claim: NodeClaim, old_node: Node | None) -> bool:
    """If the claim's pool now holds another machine, sends the claim back to awaiting that one."""
    record, old_instance = launch_record(claim), instance_id(claim.status.provider_id)
    if (
        claim.leaving
        or record is None
        or record.pool_id is None
        or not services.lke.cluster.id
        or old_instance is None
        or (old_node and old_node.ready)
    ):
        return False
    pool = await services.lke.pool(record.pool_id)
    if pool is None or pool.count != 1 or tagged_claim(pool.tags) != claim_key(claim.metadata.uid):
        return False
    if any(node.instance_id == old_instance for node in pool.nodes):
        return False
    if has_a_guest(pool, claim, services.cache.node_claims.objects.values()):
        return False
    # A pool that shows no machine at all may only be lagging.
    if not any(node.instance_id for node in pool.nodes) and await services.lke.instance(old_instance):
        return False
    if old_node:
        await remove_node(services, old_node)
    message = f"LKE replaced Linode {old_instance} in pool {pool.id}"
    fresh = {**record.model_copy(update={"node_name": ""}).to_annotation(), names.TAGGED: None}

    def restart(current: NodeClaim) -> Json:
        if current.status.provider_id != claim.status.provider_id:
            return {}
        changes = [conditions.unknown(kind, RECYCLED, message) for kind in conditions.CLAIM_READY_WHEN]
        return status_patch(
            current,
            current.status,
            changes,
            now=datetime.now(UTC),
            ready_when=conditions.CLAIM_READY_WHEN,
            without=(CONSOLIDATABLE, CONSISTENT_STATE_FOUND),
            fields={"providerID": None, "nodeName": None},
        )

    # The status last: until it is written, a retry finds the same old instance and comes here again.
    if annotated := await services.kube.update(
        kinds.NODE_CLAIMS, claim, lambda current: annotations_patch(current, fresh)
    ):
        await services.kube.update(kinds.NODE_CLAIMS, annotated, restart, status=True)
    services.events.normal(claim, RECYCLED, message)
    return True


async def remove_node(services: Services, node: Node) -> None:
    """For a Node whose machine has gone."""
    await services.kube.update(
        kinds.NODES, node, lambda current: finalizer_patch(current, names.TERMINATION_FINALIZER, present=False)
    )
    await services.kube.delete(kinds.NODES, node)
