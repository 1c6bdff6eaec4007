"""lke mode: each claim has an LKE pool of one node, or one node of a pool that was adopted."""

from collections.abc import Iterable, Sequence

from activities.clients.kube.informer import Informer
from activities.clients.linode.lke import LkeClient
from activities.cloudprovider.interface import CloudProvider, CreateRequest, buying, list_twice
from domain.apis import names
from domain.apis.launch_record import LaunchRecord
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodeclass import LinodeNodeClass
from domain.cloudprovider.errors import RefusedError
from domain.cloudprovider.instance_types import InstanceType
from domain.cloudprovider.lke_pool_request import enterprise_fields, lke_pool_request, lke_taints
from domain.cloudprovider.machine import Boot, Machine, instance_id
from domain.cloudprovider.tags import distinct_tags, lke_pool_tags, without_claim_tag
from domain.nodeclaim.taint_propagation import sent_to_lke
from domain.state.cluster import Cluster
from domain.state.gates import TAINT_PROPAGATION


class LkeProvider(CloudProvider):
    def __init__(self, lke: LkeClient, claims: Informer[NodeClaim]) -> None:
        self._lke, self._claims = lke, claims

    async def create_request(
        self, claim: NodeClaim, node_class: LinodeNodeClass, instance_type: InstanceType, cluster: Cluster
    ) -> CreateRequest:
        lke = self._lke
        request = lke_pool_request(
            claim, instance_type.name, {**instance_type.labels, **claim.labels}, lke.cluster.label
        )
        if lke.cluster.enterprise:
            request |= enterprise_fields(node_class.spec.lke_k8s_version or await lke.k8s_version())
        if await lke.fixed_pools_are_encrypted():
            request["disk_encryption"] = "enabled"
        sent = sent_to_lke(lke_taints(claim.spec.taints)) if TAINT_PROPAGATION in cluster.gates else {}
        record = LaunchRecord(claim_uid=claim.metadata.uid, mode="lke", plan=instance_type.name)
        return CreateRequest(
            lambda by: buying(instance_type, lke.create_pool(request, send_by=by)), record, {names.SHAPE: None, **sent}
        )

    async def bring_up(self, claim: NodeClaim, record: LaunchRecord, machine: Machine | None) -> Boot:
        if machine and machine.fault:
            raise RefusedError(machine.fault)
        if machine and machine.nodes and (instance := machine.nodes[0].instance_id):
            return Boot(happened=f"LKE started Linode {instance}")
        return Boot(awaited=f"LKE to give pool {record.pool_id} its Linode")

    async def recorded(self, claim: NodeClaim, record: LaunchRecord) -> Machine | None:
        # From a listing, which the launches that are waiting together share.
        listed = self._claims_part([each for each in await self._lke.pools() if each.id == record.pool_id], claim)
        return next((each for each in listed or await self.find(claim, record) if each.id == record.pool_id), None)

    async def get(self, machine_id: int) -> Machine | None:
        return await self._lke.pool(machine_id)

    async def everything(self) -> list[Machine]:
        return await self._lke.pools()

    async def find(self, claim: NodeClaim, record: LaunchRecord | None) -> Sequence[Machine]:
        if record and record.pool_id is not None and record.creates == 1:
            # One call was made and its pool is known, so there can be no other.
            return self._claims_part([await self._lke.pool(record.pool_id)], claim)
        return await list_twice(lambda: self._listed(claim, record.pool_id if record else None), record)

    async def give_to(self, machine: Machine, claim: NodeClaim) -> None:
        tags = [*without_claim_tag(machine.tags), *lke_pool_tags(claim, self._lke.cluster.label)]
        await self._lke.tag_pool(machine.id, distinct_tags(tags))

    async def _whatever_its_tags(self, machine_id: int, record: LaunchRecord) -> Machine | None:
        machine = await self._lke.any_pool(machine_id)
        alone = machine and machine.count == 1 and len(machine.nodes) <= 1
        # One with our tags and no owner may be the Go provider's, which another claim names by its Linode.
        named = {instance_id(each.status.provider_id) for each in self._claims.objects.values()}
        return machine if machine and alone and named.isdisjoint(machine.instance_ids) else None

    async def _tag_again(self, machine: Machine, claim: NodeClaim) -> None:
        await self.give_to(machine, claim)

    async def _delete(self, machine: Machine) -> str:
        if not machine.shared:
            await self._lke.delete_pool(machine.id)
            return machine.title
        if machine.owner:
            # Or the next look would take what is left of the pool for this claim's.
            await self._lke.tag_pool(machine.id, without_claim_tag(machine.tags))
        await self._lke.delete_node(machine.nodes[0].id)
        return f"node {machine.nodes[0].id} of {machine.title}"

    async def _listed(self, claim: NodeClaim, known: int | None) -> list[Machine]:
        listed = await self._lke.pools()
        missed = await self._lke.pool(known) if known and all(each.id != known for each in listed) else None
        return self._claims_part([*listed, missed], claim)

    def _claims_part(self, lke_pools: Iterable[Machine | None], claim: NodeClaim) -> list[Machine]:
        claims = self._claims.objects.values()
        return [part for each in lke_pools if each and (part := each.part_of(claim, claims))]
