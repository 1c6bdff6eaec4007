"""Replacing nodes that have stayed broken, past budgets, PDBs, do-not-disrupt and pauses."""

from activities.claims.handle import delete_claim
from activities.kube import kinds
from activities.services import Services
from domain import names
from domain.lifecycle.deletion_reasons import for_repair
from domain.lifecycle.drain import termination_deadline
from domain.lifecycle.repair import lasting_fault, repairs_due
from domain.wire.meta import format_time


async def repair_nodes(services: Services) -> None:
    cluster = await services.snapshot()
    for repair in repairs_due(cluster, services.timing):
        deadline = termination_deadline(repair.claim)
        if repair.claim.deleting and deadline and deadline <= cluster.now:
            continue
        if repair.held_off:
            for about in (repair.claim, repair.node, cluster.pool(repair.claim.pool_name)):
                services.events.warning(about, "NodeRepairBlocked", repair.held_off)
            continue
        node = await services.kube.get(kinds.NODES, repair.node.name)
        if node and (fault := lasting_fault(node, cluster.now, services.timing)):
            at_once = {names.TERMINATION_TIMESTAMP: format_time(cluster.now)}
            await delete_claim(services, repair.claim, for_repair(fault), at_once)
