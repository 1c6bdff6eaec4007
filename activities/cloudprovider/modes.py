"""Which supplier is asked. KARPENTER_MODE decides only how new machines are bought."""

import structlog

from activities.clients.kube.errors import KubeError
from activities.clients.linode.errors import AccountError
from activities.cloudprovider.instance import InstanceProvider
from activities.cloudprovider.interface import CloudProvider, Search
from activities.cloudprovider.lke import LkeProvider
from activities.cluster import Services
from domain.apis.launch_record import Mode, launch_record
from domain.apis.nodeclaim import NodeClaim

log = structlog.get_logger()


def supplier_for(services: Services, mode: Mode) -> CloudProvider:
    if mode == "instance":
        return InstanceProvider(services)
    if not services.lke.cluster.id:
        # Without the cluster every pool would be "not found", and its claim be let go while it still bills.
        message = f"it was launched as an LKE pool, and LINODE_TOKEN sees no LKE cluster {services.lke.cluster.label}"
        raise AccountError(message, "Unauthorized")
    return LkeProvider(services)


def all_suppliers(services: Services) -> list[CloudProvider]:
    return [*([LkeProvider(services)] if services.lke.cluster.id else []), InstanceProvider(services)]


async def find_machines(services: Services, claim: NodeClaim) -> Search:
    record = launch_record(claim)
    if record is None and not claim.status.provider_id:
        return Search(())
    if record and not record.is_damaged:
        return await supplier_for(services, record.mode).find(claim, record)
    # Nothing says how it was launched.
    for supplier in all_suppliers(services):
        search = await supplier.find(claim, record)
        if search.machines or not search.conclusive:
            return search
    return Search(())


async def revoke_token(services: Services, claim: NodeClaim) -> None:
    record = launch_record(claim)
    try:
        if record and record.build:
            await services.bootstrap.revoke(record.build.token_id)
    except KubeError as error:
        # After a change to lke mode the permission is gone. The token expires, and goes with its claim at the latest.
        if error.status != 403:
            raise
        log.debug("the bootstrap token is left to Kubernetes", nodeclaim=claim.name)
