"""Finding the cluster and its plans at start-up, and making sure that Kubernetes is that cluster."""

from collections.abc import Collection
from contextlib import AsyncExitStack

from activities.clients.kube.bootstrap import Bootstrap
from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.client import KubeClient
from activities.clients.linode.client import LinodeClient
from activities.clients.linode.instances import InstanceClient, try_token
from activities.clients.linode.lke import LkeClient, list_clusters
from activities.clients.linode.models import LkeCluster
from activities.cloudprovider.catalog import CatalogSource
from activities.cloudprovider.providers import is_same_cluster
from domain.apis.core import Node
from domain.apis.formatting import some_of
from domain.apis.launch_record import launched_as_pool
from domain.apis.nodeclaim import NodeClaim
from domain.cloudprovider.errors import AccountError, LinodeError, RefusedError
from domain.cloudprovider.machine import instance_id
from domain.cloudprovider.tags import Ownership, has_tag
from worker.errors import UnreachableError, UserError
from worker.settings import WorkerSettings


async def discover(linode: LinodeClient, settings: WorkerSettings) -> tuple[LkeClient, CatalogSource]:
    try:
        if settings.karpenter_mode == "lke":
            cluster = _named(await list_clusters(linode), settings.cluster_name)
        else:
            cluster = await _any_cluster(linode, settings)
        overhead, dry_run = settings.vm_memory_overhead_percent, not settings.disable_dry_run
        source = CatalogSource(linode, cluster, overhead, dry_run=dry_run, mode=settings.karpenter_mode)
        await source.refresh(settings.timing)
    except AccountError as error:
        scopes = "s lke:read_write and" if settings.karpenter_mode == "lke" else ""
        raise UserError(f"{error}; set LINODE_TOKEN to a token with the scope{scopes} linodes:read_write") from None
    except RefusedError as error:
        raise UserError(f"{error}; check LINODE_URL and LINODE_API_VERSION ({linode.base_url})") from None
    except LinodeError as error:
        raise UnreachableError(f"{error}; check the network and LINODE_URL") from None
    return LkeClient(linode, cluster), source


async def check_same_cluster(lke: LkeClient, nodes: Collection[Node], instances: InstanceClient) -> None:
    """Refuses a Kubernetes that is not this LKE cluster. Plain Linodes need no check: they carry the cluster's UID."""
    try:
        if not nodes or not lke.cluster.id or await is_same_cluster(lke.cluster, instances, nodes):
            return
        # An Enterprise cluster can have no pool at all.
        ownership, joined = instances.ownership, {instance_id(node.spec.provider_id) for node in nodes}
        if any(
            each.id in joined and has_tag(each.tags, ownership.name_tag)
            for each in await instances.tagged(ownership.uid_tag)
        ):
            return
    except LinodeError as error:
        raise UnreachableError(f"{error}; check the network and LINODE_TOKEN's scopes") from None
    fix = "point KUBECONFIG and CLUSTER_NAME at the same cluster"
    raise UserError(f"none of the Nodes in Kubernetes belongs to the LKE cluster {lke.cluster.label}; {fix}")


def check_pools_in_reach(lke: LkeClient, claims: Collection[NodeClaim]) -> None:
    """Refuses to go on without the LKE cluster while claims have pools there, which could then never be deleted."""
    pooled = sorted(claim.name for claim in claims if claim.ours and launched_as_pool(claim))
    if pooled and not lke.cluster.id:
        raise UserError(
            f"NodeClaims were launched as LKE pools ({some_of(pooled)}), but LINODE_TOKEN sees no LKE cluster named "
            f"{lke.cluster.label!r}; correct CLUSTER_NAME, and keep the scope lke:read_write until they have gone"
        )


async def _any_cluster(linode: LinodeClient, settings: WorkerSettings) -> LkeCluster:
    """Returns, for instance mode, the LKE cluster of that name if there is one, since it may still have pools."""
    name, region = settings.cluster_name, settings.named_region
    try:
        clusters = await list_clusters(linode)
    except AccountError:
        # The token may only lack LKE's scope. If it is no good at all, this says so.
        await try_token(linode)
        clusters = []
    if any(cluster.label == name for cluster in clusters):
        cluster = _named(clusters, name)
        if region not in (None, cluster.region):
            fix = f"set LINODE_REGION to {cluster.region}, or unset it"
            raise UserError(f"the LKE cluster {name} is in {cluster.region}, not in {region}; {fix}")
        return cluster
    if region is None:
        raise UserError(
            f"LINODE_REGION is not set, and Linode shows no LKE cluster named {name!r} to take it from; "
            "set it, or CLUSTER_REGION, to the region of the cluster's machines"
        )
    regions = sorted(str(row["id"]) for row in await linode.list("/regions"))
    if region not in regions:
        raise UserError(f"Linode has no region {region!r}; set LINODE_REGION to one of: {some_of(regions, 10)}")
    return LkeCluster(id=0, label=name, region=region)


def _named(clusters: list[LkeCluster], name: str) -> LkeCluster:
    matches = [cluster for cluster in clusters if cluster.label == name]
    if not matches:
        labels = sorted(cluster.label for cluster in clusters)
        fix = f"set CLUSTER_NAME to one of: {some_of(labels, 10)}" if labels else "this token sees no clusters at all"
        raise UserError(f"Linode has no LKE cluster named {name!r}; {fix}")
    if len(matches) > 1:
        raise UserError(f"Linode has {len(matches)} LKE clusters named {name!r}; give this one a label of its own")
    return matches[0]


def open_linode(settings: WorkerSettings, stack: AsyncExitStack) -> LinodeClient:
    token = settings.linode_token.get_secret_value()
    linode = LinodeClient(settings.linode_base_url, token, settings.linode_client_timeout)
    stack.callback(linode.close)
    return linode


def instances_for(linode: LinodeClient, cluster_name: str, cache: ClusterCache) -> InstanceClient:
    return InstanceClient(linode, Ownership(cluster_name, cache.namespaces.objects["kube-system"].metadata.uid))


def bootstrap_for(kube: KubeClient, settings: WorkerSettings) -> Bootstrap:
    key = settings.linode_token.get_secret_value()
    return Bootstrap(kube, key=key, endpoint=settings.cluster_endpoint, ca_bundle=settings.cluster_ca_bundle)
