"""Carries taint edits from classes and pools to running nodes."""

from activities.clients.kube import kinds
from activities.clients.linode.errors import LinodeError
from activities.cloudprovider.lke import PoolMachine
from activities.cloudprovider.modes import find_machines
from activities.cluster import Services
from domain.apis import names
from domain.apis.core import Node
from domain.apis.launch_record import launch_record
from domain.apis.nodeclaim import NodeClaim
from domain.apis.patches import annotations_patch
from domain.cloudprovider.lke_pool_request import lke_taints
from domain.nodeclaim.taint_propagation import last_sent_to_lke, lke_taints_after, node_patch, sent_to_lke, would_evict
from domain.scheduling.effective_taints import effective_claim
from domain.state.cluster import Cluster


async def propagate_taints(services: Services) -> None:
    cluster = await services.snapshot_as_written()
    for claim in cluster.node_claims:
        node = cluster.node_of(claim)
        if node and claim.registered and not claim.deleting and node.labels.get(names.DO_NOT_SYNC_TAINTS) != "true":
            await _propagate(services, claim, node, cluster)


async def _propagate(services: Services, claim: NodeClaim, node: Node, cluster: Cluster) -> None:
    effective = effective_claim(claim, cluster)
    if effective is None:
        return
    wanted, sent = lke_taints(effective.spec.taints), last_sent_to_lke(claim, lke_taints(claim.spec.taints))
    record = launch_record(claim)
    lke_is_behind = sent != set(map(str, wanted)) and not (record and record.mode == "instance")
    if not lke_is_behind and not node_patch(node, claim, effective):
        return
    if would_evict(node, effective) and (pauses := await services.live_pauses([claim])):
        services.events.normal(node, "TaintPropagationPaused", f"A NoExecute taint waits, since {pauses[0]}")
        return
    # LKE first, or it would put back a taint that has just been taken off the Node.
    if lke_is_behind:
        try:
            await _update_lke(services, claim, sent, effective)
        except LinodeError as error:
            services.events.warning(claim, "TaintPropagationFailed", f"The LKE pool still has its old taints: {error}")
    await services.kube.update(kinds.NODES, node, lambda current: node_patch(current, claim, effective))


async def _update_lke(services: Services, claim: NodeClaim, sent: set[str], effective: NodeClaim) -> None:
    wanted = lke_taints(effective.spec.taints)
    for machine in (await find_machines(services, claim)).machines:
        # A pool that several nodes share is left alone, as one of them may be paused.
        if isinstance(machine, PoolMachine) and machine.owner:
            await services.lke.taint_pool(machine.pool, lke_taints_after(machine.pool.taints, sent, wanted))
    await services.kube.update(
        kinds.NODE_CLAIMS, claim, lambda current: annotations_patch(current, sent_to_lke(wanted))
    )
