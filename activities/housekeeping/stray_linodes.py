"""Plain Linodes that carry this cluster's name, that no claim names, and that no tag proves Tenon bought for it."""

from collections.abc import Iterable, Iterator, Sequence

from activities.clients.linode.instances import InstanceClient, is_a_copy
from activities.clients.linode.models import Instance, instance_id, provider_id
from domain.apis.nodeclaim import NodeClaim
from domain.cloudprovider.tags import Ownership, tagged_claim


async def find_strays(instances: InstanceClient, claims: Sequence[NodeClaim]) -> list[tuple[str, str]]:
    """The provider ID of each, and what to do about it. None is ever deleted."""
    ownership = instances.ownership
    return list(_strays(ownership, await instances.tagged(ownership.uid_tag, ownership.name_tag), claims))


def _strays(ownership: Ownership, found: Iterable[Instance], claims: Sequence[NodeClaim]) -> Iterator[tuple[str, str]]:
    claimed = {instance_id(claim.status.provider_id) for claim in claims}
    for instance in found:
        which = f"Linode {instance.id} ({instance.label})"
        bought_by_tenon = ownership.uid_tag in instance.tags and tagged_claim(instance.tags)
        if ownership.is_a_namesakes(instance.tags):
            what = f"{which} was bought for another Kubernetes cluster that is or was called {ownership.cluster_name}"
        elif ownership.is_ours(instance.tags) and not bought_by_tenon and instance.id not in claimed:
            what = f"No NodeClaim names {which}, which has the tags of the Go provider's instance mode"
        elif bought_by_tenon and is_a_copy(instance) and instance.id not in claimed:
            what = f"{which} has the tags of a node but not its label, as a clone would"
        else:
            continue
        remedy = f"If nothing needs it, run: linode-cli linodes delete {instance.id}"
        yield provider_id(instance.id), f"{what}, so Tenon leaves it running. {remedy}"
