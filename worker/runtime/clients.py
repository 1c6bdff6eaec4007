"""Kubernetes and Linode, connected and checked: all that a worker needs in order to decide."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass

from activities.clients.kube.bootstrap import Bootstrap
from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.client import KubeClient
from activities.clients.kube.events import EventRecorder
from activities.clients.kube.state_store import StateStore
from activities.clients.linode.client import LinodeClient
from activities.clients.linode.instances import InstanceClient
from activities.clients.linode.lke import LkeClient
from activities.clients.temporal import WorkflowClient
from activities.cloudprovider.catalog import CatalogSource
from activities.cloudprovider.class_checks import ClassChecks
from activities.cluster import Services
from domain.cloudprovider.tags import Ownership
from domain.state.gates import Gates
from domain.state.options import SchedulingOptions
from domain.state.timing import Timing
from worker.errors import UserError
from worker.runtime.connections import connect_kube, load_from_kube, retry_until_deadline
from worker.runtime.discovery import check_pools_in_reach, check_same_cluster, discover
from worker.settings import WorkerSettings


@dataclass(frozen=True)
class Surroundings:
    kube: KubeClient
    cache: ClusterCache
    lke: LkeClient
    instances: InstanceClient
    bootstrap: Bootstrap
    plans: CatalogSource
    class_checks: ClassChecks
    timing: Timing
    options: SchedulingOptions
    gates: Gates

    def services(self, workflows: WorkflowClient, system_namespace: str) -> Services:
        """With what it takes to act as well."""
        return Services(
            kube=self.kube,
            cache=self.cache,
            events=EventRecorder(self.kube),
            state=StateStore(self.kube, system_namespace),
            lke=self.lke,
            instances=self.instances,
            bootstrap=self.bootstrap,
            plans=self.plans,
            class_checks=self.class_checks,
            workflows=workflows,
            timing=self.timing,
            options=self.options,
            gates=self.gates,
        )

    async def follow_linode(self) -> None:
        """Here rather than in a workflow, since every replica needs a copy of its own."""
        await asyncio.gather(self._follow_plans(), self.class_checks.follow(self.timing))

    async def _follow_plans(self) -> None:
        while True:
            await asyncio.sleep(min(self.timing.supervision_period, self.timing.dry_run_period).total_seconds())
            await self.plans.refresh(self.timing)


async def look_around(settings: WorkerSettings, stack: AsyncExitStack) -> Surroundings:
    timing = settings.timing
    kube = await connect_kube(settings)
    stack.push_async_callback(kube.close)
    linode = LinodeClient(
        settings.linode_base_url, settings.linode_token.get_secret_value(), settings.linode_client_timeout
    )
    stack.callback(linode.close)
    lke, plans = await retry_until_deadline(lambda: discover(linode, settings), timing.startup_wait)
    cache = ClusterCache(kube, settings.system_namespace, settings.gates, timing.crd_period)
    await retry_until_deadline(lambda: load_from_kube(cache.load), timing.startup_wait)
    instances = instances_for(linode, settings.cluster_name, cache)
    await retry_until_deadline(
        lambda: check_same_cluster(lke, cache.nodes.objects.values(), instances), timing.startup_wait
    )
    check_pools_in_reach(lke, cache.node_claims.objects.values())
    if settings.system_namespace not in cache.namespaces.objects:
        raise UserError(f"SYSTEM_NAMESPACE: the cluster has no namespace {settings.system_namespace!r}; create it")
    options = settings.scheduling_options(lke=plans.catalog.lke)
    bootstrap = bootstrap_for(kube, settings)
    class_checks = ClassChecks(linode, bootstrap, plans, cache.node_classes)
    await class_checks.refresh(timing.dry_run_period)
    return Surroundings(kube, cache, lke, instances, bootstrap, plans, class_checks, timing, options, settings.gates)


def instances_for(linode: LinodeClient, cluster_name: str, cache: ClusterCache) -> InstanceClient:
    return InstanceClient(linode, Ownership(cluster_name, cache.namespaces.objects["kube-system"].metadata.uid))


def bootstrap_for(kube: KubeClient, settings: WorkerSettings) -> Bootstrap:
    key = settings.linode_token.get_secret_value()
    return Bootstrap(kube, key=key, endpoint=settings.cluster_endpoint, ca_bundle=settings.cluster_ca_bundle)
