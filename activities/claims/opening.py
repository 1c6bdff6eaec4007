"""Opening a held node to the pods that were planned for it."""

import asyncio

from activities.claims.handle import ClaimHandle
from activities.kube import kinds
from domain import names
from domain.lifecycle.registration import taints_patch
from domain.prose import counted
from domain.scheduling.claims import pods_to_nominate
from domain.wire.meta import Json
from domain.wire.node import Node
from domain.wire.pod import Pod


async def open_node(handle: ClaimHandle, node: Node) -> str:
    """kube-scheduler clears a nomination at every failed attempt, so they are made at the last moment."""

    def nomination(pod: Pod) -> Json:
        still_waits = pod.unschedulable and pod.status.nominated_node_name in nominations[pod.key]
        return {"status": {"nominatedNodeName": node.name}} if still_waits else {}

    pods = await pods_waiting_for(handle)
    # One that appears meanwhile is a preemption's, and stays.
    nominations = {pod.key: ("", pod.status.nominated_node_name) for pod in pods}
    await asyncio.gather(*(handle.services.kube.update(kinds.PODS, pod, nomination, status=True) for pod in pods))
    await handle.update_node(lambda current: taints_patch(current, drop=lambda taint: taint.key == names.OPENING_TAINT))
    return f"Opened the node to {counted(len(pods), 'waiting pod')}" if pods else "Opened the node"


async def pods_waiting_for(handle: ClaimHandle) -> list[Pod]:
    cluster = await handle.services.snapshot()
    return await asyncio.to_thread(pods_to_nominate, handle.claim, cluster, handle.services.options)
