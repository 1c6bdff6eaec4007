"""Replacing nodes that have stayed broken, past budgets, PDBs, do-not-disrupt and pauses."""

from activities.clients.kube import kinds
from activities.cluster import Services
from activities.nodeclaim.handle import delete_claim
from domain.apis import names
from domain.apis.deletion_reason import for_repair
from domain.apis.grace_period import termination_deadline
from domain.apis.meta import format_time
from domain.nodeclaim.repair import lasting_fault, repairs_due


async def repair_nodes(services: Services) -> None:
    cluster = await services.snapshot()
    for repair in repairs_due(cluster, services.timing):
        deadline = termination_deadline(repair.claim)
        if repair.claim.deleting and deadline and deadline <= cluster.now:
            continue
        if repair.held_off:
            for about in (repair.claim, repair.node, cluster.node_pool(repair.claim.pool_name)):
                services.events.warning(about, "NodeRepairBlocked", repair.held_off)
            continue
        node = await services.kube.get(kinds.NODES, repair.node.name)
        if node and (fault := lasting_fault(node, cluster.now, services.timing)):
            at_once = {names.TERMINATION_TIMESTAMP: format_time(cluster.now)}
            await delete_claim(services, repair.claim, for_repair(fault), at_once)
