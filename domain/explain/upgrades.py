"""What the commands say about nodes that run an older Kubernetes than the cluster."""

from collections.abc import Iterator, Sequence

from domain.apis.formatting import counted, some_of
from domain.apis.meta import Json
from domain.apis.names import UPGRADE
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodepool import NodePool
from domain.state.cluster import Cluster
from domain.state.upgrades import (
    AUTO,
    claims_older_than,
    cluster_version,
    is_older,
    kubelet_version,
    pinned_version,
    target_version,
    upgrades_itself,
)
from domain.validation.node_pool import pool_problem


def version_skew(cluster: Cluster) -> list[str]:
    """Returns a sentence for each NodePool with nodes that are older than the cluster and that nothing replaces."""
    found = (
        about_upgrade(pool, cluster)
        for pool in cluster.node_pools
        if _state(pool, cluster) in ("Outdated", "Pinned", "Stopped", "Blocked")
    )
    return [*filter(None, found), *skew_outside_pools(cluster)]


def skew_outside_pools(cluster: Cluster) -> Iterator[str]:
    if older := claims_older_than(version := cluster_version(cluster), "", cluster):
        nodes = _describe(older, f"the cluster's {version}", cluster)
        yield f"Outside any NodePool, Tenon has {nodes}. To upgrade one, delete its NodeClaim and create it again"


def about_upgrade(pool: NodePool, cluster: Cluster) -> str | None:
    """Returns how the pool's upgrade stands. Without the annotation, it speaks only of outdated nodes."""
    name, asked, target = f"NodePool {pool.name}", f"{UPGRADE}: {AUTO}", target_version(pool, cluster)
    wanted = f"its class's lkeK8sVersion {target}" if pinned_version(pool, cluster) else f"the cluster's {target}"
    nodes = _describe(claims_older_than(target, pool.name, cluster), wanted, cluster)
    match _state(pool, cluster):
        case "Stopped":
            return f"{name} has {nodes}, but {cluster.catalog.upgrade_stops[pool.name]}"
        case "Blocked" if problem := pool_problem(pool, cluster):
            return f"{name} has {nodes}, but Tenon replaces none while the NodePool is not ready: {problem.message}"
        case "Upgrading":
            return f"{name} has {nodes}. Such nodes count as drifted, and are replaced within budgets ({asked})"
        case "Outdated":
            command = f"kubectl annotate --overwrite nodepool {pool.name} {UPGRADE}={AUTO}"
            return f"{name} has {nodes}. To have Tenon replace such nodes within budgets, run `{command}`"
        case "Pinned":
            version = cluster_version(cluster)
            nodes = _describe(claims_older_than(version, pool.name, cluster), f"the cluster's {version}", cluster)
            return f"{name} has {nodes}. They follow {wanted}, so change or remove that to upgrade them"
        case "Unknown" if upgrades_itself(pool):
            return f"{name} has {asked}, but the cluster's version is not known here, so no node counts as outdated"
    current = f"{name} has no node on an older minor version than {wanted}, and would replace one ({asked})"
    return current if upgrades_itself(pool) else None


def about_kubelet(claim: NodeClaim, cluster: Cluster) -> Iterator[str]:
    kubelet, version = kubelet_version(claim, cluster), cluster_version(cluster)
    if is_older(kubelet, version):
        yield f"Its kubelet is {kubelet}, and the cluster is on {version}"


def upgrade_json(pool: NodePool, cluster: Cluster) -> Json:
    target, stop = target_version(pool, cluster), cluster.catalog.upgrade_stops.get(pool.name)
    return {
        "auto": upgrades_itself(pool),
        "state": _state(pool, cluster),
        "clusterVersion": cluster_version(cluster) or None,
        "targetVersion": target or None,
        "outdated": [claim.name for claim in claims_older_than(target, pool.name, cluster)],
        "stoppedBecause": str(stop) if stop else None,
    }


def _state(pool: NodePool, cluster: Cluster) -> str:
    if pool.name in cluster.catalog.upgrade_stops:
        return "Stopped"
    if not (target := target_version(pool, cluster)):
        return "Unknown"
    if claims_older_than(target, pool.name, cluster):
        if not upgrades_itself(pool):
            return "Outdated"
        return "Blocked" if pool_problem(pool, cluster) else "Upgrading"
    return "Pinned" if claims_older_than(cluster_version(cluster), pool.name, cluster) else "Current"


def _describe(claims: Sequence[NodeClaim], than: str, cluster: Cluster) -> str:
    versions = some_of(sorted({kubelet_version(claim, cluster) for claim in claims}))
    return f"{counted(len(claims), 'node')} with kubelet {versions}, an older minor version than {than}"
