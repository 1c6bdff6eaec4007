"""Whether the Kubernetes that Tenon talks to is the LKE cluster that it was told of.

Were it another, no claim would name that cluster's pools and no pod would seem to run on them.
"""

from collections.abc import Collection

from activities.clients.linode.instances import InstanceClient
from activities.clients.linode.lke import LkeClient
from activities.clients.linode.models import instance_id
from domain.apis.core import Node

_MOST_LOOKUPS = 5


async def is_same_cluster(lke: LkeClient, nodes: Collection[Node]) -> bool:
    """False too when there are no Nodes to tell by."""
    if any(node.name.startswith(f"lke{lke.cluster.id}-") for node in nodes):
        return True
    instances = [number for node in nodes if node.ready and (number := instance_id(node.spec.provider_id))]
    for number in instances[:_MOST_LOOKUPS]:
        if (instance := await lke.instance(number)) and instance.lke_cluster_id == lke.cluster.id:
            return True
    return False


async def has_bought_any(instances: InstanceClient, nodes: Collection[Node]) -> bool:
    """Whether a Node is a plain Linode that was bought for this Kubernetes, under the name that it goes by now."""
    ownership, joined = instances.ownership, {instance_id(node.spec.provider_id) for node in nodes}
    return any(
        each.id in joined and ownership.name_tag in each.tags for each in await instances.tagged(ownership.uid_tag)
    )
