"""The nodes that are paid for today, each with its pool and its monthly price."""

from dataclasses import dataclass

from domain.apis import names
from domain.cloudprovider.linode_types import LinodeType
from domain.state.cluster import Cluster


@dataclass(frozen=True)
class BilledNode:
    # The NodeClaim's name while it has no Node.
    name: str
    instance_type: str
    # None for an instance type that the catalogue lacks.
    linode_type: LinodeType | None
    monthly_price: float | None
    # Empty for a NodePool's node, and for a node without LKE's label.
    lke_pool: str = ""
    # Empty for a fixed node.
    node_pool: str = ""

    @property
    def fixed(self) -> bool:
        return not self.node_pool

    @property
    def pool(self) -> tuple[str, str, str]:
        """What the nodes of one pool have in common."""
        return self.node_pool, self.lke_pool, self.instance_type


def billed_nodes(cluster: Cluster) -> dict[str, BilledNode]:
    """Returns every Node, and every NodeClaim that has none, by name."""
    region = cluster.catalog.region
    types = {each.id: each for each in cluster.catalog.linode_types if each.price_in(region).hourly is not None}

    def billed(name: str, instance_type: str, lke_pool: str, node_pool: str) -> BilledNode:
        known = types.get(instance_type)
        price = known.monthly_price_in(region) if known else None
        return BilledNode(name, instance_type, known, price, "" if node_pool else lke_pool, node_pool)

    keys = names.INSTANCE_TYPE, names.LKE_POOL_ID, names.NODE_POOL
    found = {node.name: billed(node.name, *(node.labels.get(key, "") for key in keys)) for node in cluster.nodes}
    for claim in cluster.node_claims:
        name = (cluster.node_of(claim) or claim).name
        instance_type = claim.instance_type or (found[name].instance_type if name in found else "")
        found[name] = billed(name, instance_type, "", claim.pool_name or claim.name)
    return dict(sorted(found.items()))
