"""Chooses the mode's provider for each machine. KARPENTER_MODE decides only how new ones are bought."""

from collections.abc import Collection
from datetime import UTC, datetime

import structlog

from activities.clients.kube.bootstrap import Bootstrap
from activities.clients.kube.errors import KubeError
from activities.clients.kube.informer import Informer
from activities.clients.linode.instances import InstanceClient
from activities.clients.linode.lke import LkeClient
from activities.clients.linode.models import LkeCluster
from activities.cloudprovider.instance import InstanceProvider
from activities.cloudprovider.interface import CloudProvider
from activities.cloudprovider.lke import LkeProvider
from domain.apis.core import Node
from domain.apis.launch_record import Mode, launch_record
from domain.apis.nodeclaim import NodeClaim
from domain.cloudprovider.errors import AccountError
from domain.cloudprovider.machine import Search, instance_id
from domain.state.timing import Timing

log = structlog.get_logger()

_MOST_LOOKUPS = 5


class CloudProviders:
    def __init__(
        self,
        lke: LkeClient,
        instances: InstanceClient,
        bootstrap: Bootstrap,
        claims: Informer[NodeClaim],
        timing: Timing,
    ) -> None:
        self._cluster, self._instances, self._bootstrap = lke.cluster, instances, bootstrap
        # Without the LKE cluster every pool would be "not found", and its claim be let go while it still bills.
        self.by_mode: dict[Mode, CloudProvider] = {"lke": LkeProvider(lke, claims)} if lke.cluster.id else {}
        self.by_mode["instance"] = InstanceProvider(instances, bootstrap, timing)

    def of(self, mode: Mode) -> CloudProvider:
        if mode not in self.by_mode:
            message = f"it was launched as an LKE pool, and LINODE_TOKEN sees no LKE cluster {self._cluster.label}"
            raise AccountError(message, "Unauthorized")
        return self.by_mode[mode]

    async def find(self, claim: NodeClaim) -> Search:
        """Looks for the claim's machines the way it was launched, or in both modes if nothing says how that was."""
        began, record = datetime.now(UTC), launch_record(claim)
        providers = [self.of(record.mode)] if record and not record.is_damaged else list(self.by_mode.values())
        for provider in providers if record or claim.status.provider_id else ():
            if machines := await provider.find(claim, record):
                return Search(tuple(machines), began)
        return Search((), began)

    async def find_to_delete(self, claim: NodeClaim) -> Search:
        """Also finds a machine that never got its tags. The sweep cannot see it, so its claim must outlast it."""
        search, record = await self.find(claim), launch_record(claim)
        if search.machines or record is None or record.machine_id is None:
            return search
        machine = await self.of(record.mode).untagged(claim, record)
        return Search((machine,), search.began_at) if machine else search

    async def instance_status(self, claim: NodeClaim) -> str | None:
        """Returns the status of the Linode that the claim names, or None if there is no such Linode."""
        number = instance_id(claim.status.provider_id)
        instance = None if number is None else await self._instances.get(number)
        return instance.status if instance else None

    async def revoke_token(self, claim: NodeClaim) -> None:
        try:
            if (record := launch_record(claim)) and record.build:
                await self._bootstrap.revoke(record.build.token_id)
        except KubeError as error:
            # After a change to lke mode the permission is gone. The token expires, or goes with its claim.
            if error.status != 403:
                raise
            log.debug("the bootstrap token is left to Kubernetes", nodeclaim=claim.name)


async def is_same_cluster(cluster: LkeCluster, instances: InstanceClient, nodes: Collection[Node]) -> bool:
    """Whether these Nodes are the LKE cluster's. In another Kubernetes, all of its pools would seem to be orphans."""
    if any(node.name.startswith(f"lke{cluster.id}-") for node in nodes):
        return True
    numbers = [number for node in nodes if node.ready and (number := instance_id(node.spec.provider_id))]
    for number in numbers[:_MOST_LOOKUPS]:
        if (instance := await instances.get(number)) and instance.lke_cluster_id == cluster.id:
            return True
    return False
