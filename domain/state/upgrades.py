"""Which nodes run an older Kubernetes than the cluster, and whether a NodePool's upgrade of them has stopped."""

import re
from collections.abc import Iterator

from domain.apis import names
from domain.apis.core import Node
from domain.apis.launch_record import launch_record
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodepool import NodePool
from domain.apis.upgrade_stop import UpgradeStop
from domain.cloudprovider.facts import CLUSTER
from domain.state.cluster import Cluster

AUTO = "auto"
_VERSION = re.compile(r"v?([0-9]{1,9})\.([0-9]{1,9})(?:\.([0-9]{1,9}))?(?:\+lke([0-9]{1,9}))?")


def _numbers(version: str) -> tuple[int, ...]:
    found = _VERSION.match(version)
    return tuple(int(each or 0) for each in found.groups()) if found else ()


def is_older(version: str, than: str) -> bool:
    """Compares minor versions only. A version that is not known is neither older nor newer than another."""
    return () < _numbers(version)[:2] < _numbers(than)[:2]


def upgrades_itself(pool: NodePool) -> bool:
    return pool.annotations.get(names.UPGRADE) == AUTO


def api_server_version(cluster: Cluster) -> str:
    """Returns the version that a plain Linode installs. It is empty in lke mode."""
    found = cluster.catalog.instances and cluster.catalog.instances.of(CLUSTER)
    return found.version if found else ""


def cluster_version(cluster: Cluster) -> str:
    """Returns LKE's version of the cluster, or the API server's if the cluster is not LKE's. Empty if not known."""
    return cluster.catalog.lke.k8s_version or api_server_version(cluster)


def pinned_version(pool: NodePool, cluster: Cluster) -> str:
    node_class = cluster.node_class(pool.class_name)
    return node_class.spec.lke_k8s_version if node_class else ""


def target_version(pool: NodePool, cluster: Cluster) -> str:
    return pinned_version(pool, cluster) or cluster_version(cluster)


def kubelet_version(claim: NodeClaim, cluster: Cluster) -> str:
    node = cluster.node_of(claim)
    return node.kubelet_version if node else ""


def is_due_for_upgrade(claim: NodeClaim, cluster: Cluster) -> bool:
    """Whether the node is outdated, in a NodePool whose upgrade is asked for and has not stopped."""
    pool = cluster.node_pool(claim.pool_name)
    if pool is None or not upgrades_itself(pool) or pool.name in cluster.catalog.upgrade_stops:
        return False
    return is_older(kubelet_version(claim, cluster), target_version(pool, cluster))


def claims_older_than(version: str, pool_name: str, cluster: Cluster) -> list[NodeClaim]:
    own = (claim for claim in cluster.node_claims if claim.pool_name == pool_name)
    older = (claim for claim in own if is_older(kubelet_version(claim, cluster), version))
    return sorted(older, key=lambda claim: claim.name)


def nodes_of_class(pool: NodePool, cluster: Cluster) -> Iterator[Node]:
    """Yields the Nodes made from the pool's class, which show what version the pool's next node would get."""
    claims = (claim for claim in cluster.node_claims if claim.spec.node_class_ref.name == pool.class_name)
    return filter(None, map(cluster.node_of, claims))


def stop_after(replacement: Node, pool: NodePool, cluster: Cluster) -> UpgradeStop:
    claim = cluster.claim_of(replacement.name)
    record = launch_record(claim) if claim else None
    # The API server may have been upgraded since the purchase, and then the next replacement will be newer.
    at_purchase = record.build.kubernetes_version if record and record.build else None
    return UpgradeStop(
        node=replacement.name,
        kubelet_version=replacement.kubelet_version,
        joined_at=replacement.metadata.creation_timestamp or cluster.now,
        target_version=target_version(pool, cluster),
        api_server_version=at_purchase or api_server_version(cluster),
    )


def has_ended(stop: UpgradeStop, pool: NodePool, cluster: Cluster) -> bool:
    """Whether another replacement could now come up newer. A version that is not known yet is not a new one."""
    # Nodes that were newer before the stop say nothing, or it would end at once and the purchase would be repeated.
    later = (
        node
        for node in nodes_of_class(pool, cluster)
        if (node.metadata.creation_timestamp or stop.joined_at) > stop.joined_at
    )
    return (
        _numbers(target_version(pool, cluster)) > _numbers(stop.target_version)
        # LKE may report a version before its API server runs it.
        or is_older(stop.api_server_version, api_server_version(cluster))
        or any(is_older(stop.kubelet_version, node.kubelet_version) for node in later)
    )


def is_in_force(stop: UpgradeStop, pool: NodePool, cluster: Cluster) -> bool:
    outdated = upgrades_itself(pool) and claims_older_than(target_version(pool, cluster), pool.name, cluster)
    return bool(outdated) and not has_ended(stop, pool, cluster)
