"""LKE can replace a pool's machine by itself. The claim then follows its pool, rather than paying for a third."""

from collections.abc import Iterable
from datetime import datetime

from domain.apis import conditions, names
from domain.apis.launch_record import launch_record
from domain.apis.nodeclaim import CONSISTENT_STATE_FOUND, CONSOLIDATABLE, NodeClaim
from domain.apis.records import EventKind
from domain.cloudprovider.machine import Machine, instance_id
from domain.cloudprovider.tags import claim_key
from domain.nodeclaim import actions as do
from domain.nodeclaim.actions import Actions, Observed

RECYCLED = "NodeRecycled"


def pool_to_check(seen: Observed) -> int | None:
    """Returns the ID of the claim's LKE pool, if its machine could have been replaced."""
    claim, record = seen.claim, launch_record(seen.claim)
    if record is None or claim.leaving or instance_id(claim.status.provider_id) is None:
        return None
    return None if seen.node and seen.node.ready else record.pool_id


def has_lost_its_linode(claim: NodeClaim, lke_pool: Machine, claims: Iterable[NodeClaim]) -> bool:
    """Whether the pool is still the claim's alone, and no longer shows the claim's Linode."""
    own = lke_pool.count == 1 and lke_pool.owner == claim_key(claim.metadata.uid)
    lost = instance_id(claim.status.provider_id) not in lke_pool.instance_ids
    return own and lost and not lke_pool.serves_another(claim, claims)


def await_new_linode(seen: Observed, lke_pool: Machine, now: datetime) -> Actions:
    """Sends the claim back to the start of its life, in the same pool. Another step may have done so already."""
    claim, node = seen.claim, seen.node
    message = f"LKE replaced Linode {instance_id(claim.status.provider_id)} in LKE pool {lke_pool.id}"
    # The new machine can have the old one's name, and a kubelet whose Node is deleted does not register again.
    if node and (node.spec.provider_id or all(each.name != node.name for each in lke_pool.nodes)):
        yield do.RemoveNode()
    if record := launch_record(claim):
        record = record.model_copy(update={"node_name": "", "replaced_at": now})
        reset = do.annotate({**record.to_annotation(), names.TAGGED: None}).change
        yield do.PatchClaim(lambda it: reset(it) if it.status.provider_id == claim.status.provider_id else {})
    # The status last: until it is written, a retry finds the same old Linode and comes here again.
    yield do.SetStatus(
        [conditions.unknown(kind, RECYCLED, message) for kind in conditions.CLAIM_READY_WHEN],
        without=(CONSOLIDATABLE, CONSISTENT_STATE_FOUND),
        fields={"providerID": None, "nodeName": None},
        if_provider_id=claim.status.provider_id,
    )
    yield do.RecordEvent(claim, RECYCLED, message, warning=False)
    yield do.Happened("LKE replaced the machine, so the NodeClaim waits for the new one", EventKind.REMOVAL)
