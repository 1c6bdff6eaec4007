"""Kubernetes and Linode, connected and checked: all that a worker needs in order to decide."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass

from activities.class_checks import ClassChecks
from activities.directory import Directory
from activities.kube.bootstrap import Bootstrap
from activities.kube.cache import ClusterCache
from activities.kube.client import KubeClient
from activities.kube.events import EventRecorder
from activities.kube.state_store import StateStore
from activities.linode.catalog import CatalogSource
from activities.linode.client import LinodeClient
from activities.linode.instances import Instances
from activities.linode.lke import Lke
from activities.services import Services
from domain.gates import Gates
from domain.lifecycle.tags import Ownership
from domain.scheduling.options import SchedulingOptions
from domain.timing import Timing
from worker.connections import connect_kube, load_from_kube, patiently
from worker.discovery import check_pools_in_reach, check_same_cluster, discover
from worker.errors import UserError
from worker.settings import WorkerSettings


@dataclass(frozen=True)
class Surroundings:
    kube: KubeClient
    cache: ClusterCache
    lke: Lke
    instances: Instances
    bootstrap: Bootstrap
    plans: CatalogSource
    class_checks: ClassChecks
    timing: Timing
    options: SchedulingOptions
    gates: Gates

    def services(self, workflows: Directory, system_namespace: str) -> Services:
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
    lke, plans = await patiently(lambda: discover(linode, settings), timing.startup_wait)
    cache = ClusterCache(kube, settings.system_namespace, settings.gates, timing.crd_period)
    await patiently(lambda: load_from_kube(cache.load), timing.startup_wait)
    instances = instances_for(linode, settings.cluster_name, cache)
    await patiently(lambda: check_same_cluster(lke, cache.nodes.objects.values(), instances), timing.startup_wait)
    check_pools_in_reach(lke, cache.claims.objects.values())
    if settings.system_namespace not in cache.namespaces.objects:
        raise UserError(f"SYSTEM_NAMESPACE: the cluster has no namespace {settings.system_namespace!r}; create it")
    options = settings.scheduling_options(lke=plans.catalog.lke)
    bootstrap = bootstrap_for(kube, settings)
    class_checks = ClassChecks(linode, bootstrap, plans, cache.node_classes)
    await class_checks.refresh(timing.dry_run_period)
    return Surroundings(kube, cache, lke, instances, bootstrap, plans, class_checks, timing, options, settings.gates)


def instances_for(linode: LinodeClient, cluster_name: str, cache: ClusterCache) -> Instances:
    return Instances(linode, Ownership(cluster_name, cache.namespaces.objects["kube-system"].metadata.uid))


def bootstrap_for(kube: KubeClient, settings: WorkerSettings) -> Bootstrap:
    key = settings.linode_token.get_secret_value()
    return Bootstrap(kube, key=key, endpoint=settings.cluster_endpoint, ca_bundle=settings.cluster_ca_bundle)
