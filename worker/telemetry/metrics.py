"""`/metrics`. Gauges are worked out when it is read, from the watch cache and in a thread."""

import asyncio
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version

from aiohttp import web
from prometheus_client import ProcessCollector, generate_latest

from activities.clients.failures import Failures
from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.client import KubeClient
from activities.clients.kube.leader_election import LeaderElector, OtherController
from activities.clients.telemetry.instruments import PROVISIONER, REGISTRY
from activities.cloudprovider.catalog import CatalogSource
from activities.housekeeping.garbage_collection import GarbageCollector
from activities.provisioning.provisioner import Provisioner
from domain.apis.nodeclaim import NodeClaim
from domain.apis.pod import Pod
from domain.cost.namespaces import hourly_shares
from domain.state.cluster import Cluster
from domain.state.learned import State
from domain.state.options import SchedulingOptions
from worker.runtime.observer import Observer
from worker.runtime.supervisor import Supervisor
from worker.telemetry.cost_counters import CostCounters
from worker.telemetry.karpenter_gauges import describe_as_karpenter, describe_nodes
from worker.telemetry.lifecycle_counters import LifecycleCounters, time_pod
from worker.telemetry.page import Page
from worker.telemetry.tenon_gauges import describe_as_tenon, describe_dry_run

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

ProcessCollector(registry=REGISTRY)


@dataclass(frozen=True)
class Acting:
    """The parts of a worker that acts, as far as gauges report on them."""

    elector: LeaderElector
    other: OtherController
    supervisor: Supervisor
    provisioner: Provisioner
    collector: GarbageCollector
    failures: Failures

    @property
    def reports(self) -> bool:
        """Whether this replica serves the cluster's gauges. Another Karpenter in charge serves the same ones."""
        return self.elector.holds_until > 0 and not self.other.in_charge


class Metrics:
    def __init__(self, *, observe_only: bool, each_node: bool) -> None:
        self.observer: Observer | None = None
        self._observe_only, self._each_node = observe_only, each_node
        self._version = version("tenon-autoscaler")
        self._watched: tuple[ClusterCache, CatalogSource, SchedulingOptions] | None = None
        self._acting: Acting | None = None
        self._counters: LifecycleCounters | None = None
        self._costs: CostCounters | None = None
        # Scrapes that pile up must not take the threads that planning needs.
        self._lock = asyncio.Lock()

    def watch(self, cache: ClusterCache, source: CatalogSource, options: SchedulingOptions) -> None:
        self._watched, self._counters = (cache, source, options), LifecycleCounters(cache, source.catalog.region)
        self._costs = CostCounters(lambda: source.catalog)
        cache.pods.on_change(self._time_pod)
        cache.node_claims.on_change(self._count_bill)

    def follow(self, kube: KubeClient, acting: Acting) -> None:
        self._acting = acting
        if self._counters:
            kube.on_write = self._counters.on_write

    async def serve(self, _: web.Request) -> web.Response:
        async with self._lock:
            page = Page()
            self._describe_replica(page)
            if self._watched and self._acting and self._report(page, self._watched[0], self._acting):
                await self._describe_cluster(page, *self._watched)
            elif self._watched and self.observer and self._watched[0].current:
                describe_dry_run(page, self.observer.latest)
                await self._describe_cluster(page, *self._watched)
            body = await asyncio.to_thread(lambda: generate_latest(REGISTRY) + page.text().encode())
        return web.Response(body=body, headers={"Content-Type": _CONTENT_TYPE})

    def _time_pod(self, old: Pod | None, new: Pod | None) -> None:
        if self._acting and self._acting.reports:
            time_pod(old, new, datetime.now(UTC))

    def _count_bill(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        # A machine can come and go between two scrapes.
        if (costs := self._leading_costs()) and (claim := new or old):
            costs.count(claim)

    def _leading_costs(self) -> CostCounters | None:
        leading = self._acting is not None and self._acting.reports
        if self._costs:
            self._costs.lead(leading)
        return self._costs if leading else None

    def _describe_replica(self, page: Page) -> None:
        watched, acting = self._watched, self._acting
        page.family("tenon_build_info", "Always 1.")(1, version=self._version)
        page.family("tenon_observe_only", "1 with OBSERVE_ONLY.")(self._observe_only)
        watching = page.family("tenon_kubernetes_up", "1 while this replica's watches follow Kubernetes.")
        # Until the worker has started, the informers have listed but not begun to follow.
        watching(bool(watched and (watched[0].current or not (acting or self.observer))))
        if watched and not self._observe_only:
            temporal = page.family("tenon_temporal_up", "1 while Temporal answers this replica.")
            temporal(bool(acting and not acting.supervisor.problem))
        if acting:
            page.family("tenon_standing_by", "1 while another Karpenter holds its lease.")(bool(acting.other.in_charge))
            page.family("tenon_reporter", "1 on the leader, which serves the cluster's gauges.")(acting.reports)

    def _report(self, page: Page, cache: ClusterCache, acting: Acting) -> bool:
        """Adds the leader's own series, and returns whether the cluster's may be added too."""
        for pool in cache.node_pools.objects.values():
            if self._counters and pool.ours:
                self._counters.start_series(pool)
        if (costs := self._leading_costs()) is None:
            return False
        for claim in cache.node_claims.objects.values():
            costs.count(claim)
        behind = max(
            time.monotonic() - acting.elector.holds_until, *(each.interrupted_seconds for each in cache.informers)
        )
        page.family("karpenter_cluster_state_synced", "1 while the cluster's gauges are current.")(not behind)
        page.family(
            "karpenter_cluster_state_unsynced_time_seconds", "For how long the cluster's gauges have been out of date."
        )(behind)
        failing = page.family("tenon_step_failing_seconds", "For how long a step has been failing, for any one object.")
        newest_first = sorted(acting.failures.current, key=lambda each: each.since, reverse=True)
        for step, since in {each.step: each.since for each in newest_first}.items():
            failing((datetime.now(UTC) - since).total_seconds(), step=step)
        if last_round := acting.provisioner.last_round:
            ended = page.family("tenon_last_round_timestamp_seconds", "When scheduling last ran.")
            ended(last_round[0].timestamp())
            refused = page.family("karpenter_scheduler_unschedulable_pods_count", "Pods that no NodePool can run.")
            refused(last_round[1], controller=PROVISIONER)
        if sweep := acting.collector.last_sweep:
            orphans = page.family(
                "tenon_orphaned_machines", "Machines bought for a NodeClaim that has gone, and left running."
            )
            orphans(len(sweep.reports))
            page.family("tenon_leftover_machines", "Machines of shared LKE pools that no NodeClaim names.")(
                len(sweep.leftovers)
            )
        return not behind

    async def _describe_cluster(
        self, page: Page, cache: ClusterCache, source: CatalogSource, options: SchedulingOptions
    ) -> None:
        def describe(cluster: Cluster, state: State) -> None:
            describe_as_tenon(page, cluster, state, options)
            # An observer runs beside a Karpenter, whose own series these would double.
            if not self._observe_only:
                describe_as_karpenter(page, cluster, state)
                if self._costs:
                    self._costs.share(hourly_shares(cluster), cluster.now)
                if self._each_node:
                    describe_nodes(page, cluster)

        await asyncio.to_thread(describe, cache.snapshot(source.catalog), cache.state)
