"""Finding the LKE cluster and its plans at start-up."""

from collections.abc import Collection

from activities.identity import is_same_cluster
from activities.linode.catalog import CatalogSource
from activities.linode.client import LinodeClient
from activities.linode.errors import AccountError, LinodeError, RefusedError
from activities.linode.lke import Lke, list_clusters
from activities.linode.models import LkeCluster
from domain.prose import some_of
from domain.wire.node import Node
from worker.errors import UnreachableError, UserError
from worker.settings import WorkerSettings


async def discover(linode: LinodeClient, settings: WorkerSettings) -> tuple[Lke, CatalogSource]:
    try:
        cluster = _named(await list_clusters(linode), settings.cluster_name)
        plans = CatalogSource(
            linode, cluster, settings.vm_memory_overhead_percent, dry_run=not settings.disable_dry_run
        )
        await plans.refresh(settings.timing)
    except AccountError as error:
        fix = "set LINODE_TOKEN to a token with the scopes lke:read_write and linodes:read_write"
        raise UserError(f"{error}; {fix}") from None
    except RefusedError as error:
        raise UserError(f"{error}; check LINODE_URL and LINODE_API_VERSION ({linode.base_url})") from None
    except LinodeError as error:
        raise UnreachableError(f"{error}; check the network and LINODE_URL") from None
    return Lke(linode, cluster), plans


async def check_same_cluster(lke: Lke, nodes: Collection[Node]) -> None:
    try:
        if nodes and not await is_same_cluster(lke, nodes):
            fix = "point KUBECONFIG and CLUSTER_NAME at the same cluster"
            raise UserError(f"none of the Nodes in Kubernetes belongs to the LKE cluster {lke.cluster.label}; {fix}")
    except LinodeError as error:
        raise UnreachableError(f"{error}; check the network and LINODE_TOKEN's scopes") from None


def _named(clusters: list[LkeCluster], name: str) -> LkeCluster:
    matches = [cluster for cluster in clusters if cluster.label == name]
    if not matches:
        labels = sorted(cluster.label for cluster in clusters)
        fix = f"set CLUSTER_NAME to one of: {some_of(labels, 10)}" if labels else "this token sees no clusters at all"
        raise UserError(f"Linode has no LKE cluster named {name!r}; {fix}")
    if len(matches) > 1:
        raise UserError(f"Linode has {len(matches)} LKE clusters named {name!r}; give this one a label of its own")
    return matches[0]
