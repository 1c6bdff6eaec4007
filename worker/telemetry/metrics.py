"""`/metrics`. Gauges are worked out when it is read, from the watch cache and in a thread."""

import asyncio
from datetime import UTC, datetime
from importlib.metadata import version

from aiohttp import web
from prometheus_client import ProcessCollector, generate_latest

from activities.clients.telemetry.instruments import REGISTRY
from domain.scheduling.features import prepared
from domain.state.cluster import Cluster
from domain.state.learned import State
from worker.runtime.autoscaler import Autoscaler
from worker.runtime.clients import Surroundings
from worker.runtime.observer import Observer
from worker.telemetry.karpenter_gauges import describe_as_karpenter
from worker.telemetry.lifecycle_counters import LifecycleCounters
from worker.telemetry.node_gauges import describe_nodes
from worker.telemetry.page import Page
from worker.telemetry.pod_times import time_pod
from worker.telemetry.tenon_gauges import describe_as_tenon, describe_dry_run
from worker.telemetry.workflow_gauges import describe_workflows

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

ProcessCollector(registry=REGISTRY)


class Metrics:
    def __init__(self, *, observe_only: bool, each_node: bool) -> None:
        self._observe_only, self._each_node = observe_only, each_node
        self._version = version("tenon-autoscaler")
        self._seen: Surroundings | None = None
        self._role: Autoscaler | Observer | None = None
        self._counters: LifecycleCounters | None = None
        # Scrapes that pile up must not take the threads that planning needs.
        self._turn = asyncio.Lock()

    def watch(self, seen: Surroundings) -> None:
        self._seen = seen

    def follow(self, role: Autoscaler | Observer) -> None:
        self._role = role
        if isinstance(role, Autoscaler):
            services = role.services
            self._counters = LifecycleCounters(services.cache, services.plans.catalog.region)
            services.kube.on_write(self._counters.on_write)
            services.events.on_warning(self._counters.on_warning)
            services.cache.pods.on_change(
                lambda old, new: time_pod(old, new, datetime.now(UTC)) if role.reporter.chosen else None
            )

    async def serve(self, _: web.Request) -> web.Response:
        async with self._turn:
            page = Page()
            self._describe_replica(page)
            if self._seen and isinstance(self._role, Autoscaler):
                await self._report(page, self._seen, self._role)
            elif self._seen and isinstance(self._role, Observer) and self._seen.cache.current:
                describe_dry_run(page, self._role.latest)
                await self._describe_cluster(page, self._seen)
            body = await asyncio.to_thread(lambda: generate_latest(REGISTRY) + page.text().encode())
        return web.Response(body=body, headers={"Content-Type": _CONTENT_TYPE})

    def _describe_replica(self, page: Page) -> None:
        seen, acting = self._seen, self._role if isinstance(self._role, Autoscaler) else None
        page.family("tenon_build_info", "Always 1.")(1, version=self._version)
        page.family("tenon_observe_only", "1 with OBSERVE_ONLY.")(self._observe_only)
        watching = page.family("tenon_kubernetes_up", "1 while this replica's watches follow Kubernetes.")
        # Until there is a role the watches have listed, but not begun to follow.
        watching(bool(seen and (seen.cache.current or self._role is None)))
        if seen and not self._observe_only:
            temporal = page.family("tenon_temporal_up", "1 while Temporal answers this replica.")
            temporal(bool(acting and not acting.supervisor.problem))
        if acting:
            page.family("tenon_standing_by", "1 while another Karpenter holds its lease.")(bool(acting.rivals.rival))
            page.family("tenon_reporter", "1 on the replica that serves the cluster's gauges.")(acting.reporter.chosen)

    async def _report(self, page: Page, seen: Surroundings, acting: Autoscaler) -> None:
        for pool in seen.cache.node_pools.objects.values():
            if self._counters and pool.ours:
                self._counters.start_series(pool)
        if not acting.reporter.chosen:
            return
        behind = max(acting.reporter.overdue_seconds, *(watch.interrupted_seconds for watch in seen.cache.watches))
        page.family("karpenter_cluster_state_synced", "1 while the cluster's gauges are current.")(not behind)
        page.family("karpenter_cluster_state_unsynced_time_seconds", "For how long they have not been.")(behind)
        if not behind:
            await self._describe_cluster(page, seen)
            if not acting.supervisor.problem:
                await describe_workflows(page, acting.services.workflows.client)

    async def _describe_cluster(self, page: Page, seen: Surroundings) -> None:
        def describe(written: Cluster, state: State) -> None:
            cluster = prepared(written, state)
            describe_as_tenon(page, cluster, state, seen.options)
            # An observer runs beside a Karpenter, whose own series these would double.
            if not self._observe_only:
                describe_as_karpenter(page, cluster, state)
                if self._each_node:
                    describe_nodes(page, cluster)

        await asyncio.to_thread(describe, seen.cache.snapshot(seen.plans.catalog, seen.gates), seen.cache.state)
