"""Holding a new Node at first sight. In a burst, its workflow can hear of it only after LKE has opened it."""

import asyncio

import structlog

from activities.clients.kube import kinds
from activities.clients.kube.errors import KubeError
from activities.clients.kube.leases import OtherController
from activities.cluster import Services
from domain.apis import names
from domain.apis.core import Node
from domain.apis.launch_record import expected_node_name
from domain.nodeclaim.registration import startup_gate_patch, still_booting
from domain.nodeclaim.startup_gate import opening_patch

log = structlog.get_logger()


async def hold_new_nodes(services: Services, rivals: OtherController) -> None:
    appeared: asyncio.Queue[Node] = asyncio.Queue()
    services.cache.nodes.on_change(lambda old, new: appeared.put_nowait(new) if new and not old else None)
    async with asyncio.TaskGroup() as tasks:
        while True:
            node = await appeared.get()
            claims = () if rivals.rival else services.cache.node_claims.objects.values()
            if any(each.ours and not each.leaving and expected_node_name(each) == node.name for each in claims):
                tasks.create_task(_hold(services, node))


async def _hold(services: Services, node: Node) -> None:
    try:
        await services.kube.update(kinds.NODES, node, lambda now: startup_gate_patch(now) if still_booting(now) else {})
        await asyncio.sleep(services.timing.opening_hold.total_seconds())
        # Opening is the workflow's job, but an outage of Temporal must not keep the node closed.
        if seen := services.cache.nodes.objects.get(node.name):
            await services.kube.update(
                kinds.NODES, seen, lambda now: {} if names.REGISTERED in now.labels else opening_patch(now)
            )
    except KubeError as error:
        log.warning("the Node is left to its workflow", node=node.name, error=str(error))
