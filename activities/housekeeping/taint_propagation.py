"""Carries taint edits from classes and pools to running nodes."""

from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.kube.events import EventRecorder
from activities.clients.linode.lke import LkeClient
from activities.cloudprovider.providers import CloudProviders
from activities.cluster import ClusterReader
from domain.apis import names
from domain.apis.launch_record import launch_record
from domain.apis.meta import Taint
from domain.apis.nodeclaim import NodeClaim
from domain.cloudprovider.errors import LinodeError
from domain.cloudprovider.lke_pool_request import lke_taints
from domain.nodeclaim.actions import annotate
from domain.nodeclaim.taint_propagation import last_sent_to_lke, lke_taints_after, node_patch, sent_to_lke, would_evict
from domain.scheduling.features import effective_claim
from domain.state.cluster import Cluster


class TaintPropagator:
    def __init__(
        self, kube: KubeClient, reader: ClusterReader, events: EventRecorder, lke: LkeClient, providers: CloudProviders
    ) -> None:
        self._kube, self._reader, self._events, self._lke, self._providers = kube, reader, events, lke, providers

    async def propagate(self, claim: NodeClaim, cluster: Cluster) -> None:
        node, effective = cluster.node_of(claim), effective_claim(claim, cluster)
        synced = node and node.labels.get(names.DO_NOT_SYNC_TAINTS) != "true"
        if not (node and effective and synced and claim.ours and claim.registered and not claim.deleting):
            return
        wanted, sent = lke_taints(effective.spec.taints), last_sent_to_lke(claim, lke_taints(claim.spec.taints))
        record = launch_record(claim)
        lke_is_behind = sent != set(map(str, wanted)) and not (record and record.mode == "instance")
        if not lke_is_behind and not node_patch(node, claim, effective):
            return
        if would_evict(node, effective) and (pauses := await self._reader.pauses([claim])):
            self._events.normal(node, "TaintPropagationPaused", f"A NoExecute taint waits, since {pauses[0]}")
            return
        try:
            # LKE first, or it would put back a taint that has just been taken off the Node.
            if lke_is_behind:
                await self._update_lke(claim, sent, wanted)
        except LinodeError as error:
            self._events.warning(claim, "TaintPropagationFailed", f"The LKE pool still has its old taints: {error}")
            raise
        finally:
            await self._kube.update(kinds.NODES, node, lambda current: node_patch(current, claim, effective))

    async def _update_lke(self, claim: NodeClaim, sent: set[str], wanted: list[Taint]) -> None:
        for machine in (await self._providers.find(claim)).machines:
            # A pool that several nodes share is left alone, as one of them may be paused.
            if machine.mode == "lke" and machine.owner:
                await self._lke.taint_pool(machine.id, lke_taints_after(machine.taints, sent, wanted))
        await self._kube.update(kinds.NODE_CLAIMS, claim, annotate(sent_to_lke(wanted)).change)
