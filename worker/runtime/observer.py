"""`OBSERVE_ONLY`: the same decisions, logged instead of carried out.

It runs no workflow and no activity, so there is no code that writes for a switch to have missed.
"""

import asyncio

import structlog

from activities.clients.kube.cache import ClusterCache
from activities.cloudprovider.catalog import CatalogSource
from domain.explain.dry_run import DryRun, dry_run
from domain.state.options import SchedulingOptions
from domain.state.timing import Timing

log = structlog.get_logger()


class Observer:
    def __init__(self, cache: ClusterCache, source: CatalogSource, options: SchedulingOptions, timing: Timing) -> None:
        self.latest = DryRun()
        self._cache, self._source, self._options, self._timing = cache, source, options, timing

    async def run(self) -> None:
        told = None
        while True:
            if self._cache.current:
                cluster = self._cache.snapshot(self._source.catalog)
                self.latest = await asyncio.to_thread(dry_run, cluster, self._cache.state, self._options)
                findings = self.latest.findings() or [("would do nothing", {})]
                for message, details in findings if findings != told else ():
                    log.info(message, **details)
                told = findings
            await asyncio.sleep((self._timing.provisioning_period if told else self._timing.poll).total_seconds())
