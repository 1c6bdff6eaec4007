"""`OBSERVE_ONLY`: the same decisions, logged instead of carried out.

It runs no workflow and no activity, so there is no code that writes for a switch to have missed.
"""

import asyncio

import structlog

from domain.explain.dry_run import DryRun, dry_run
from domain.scheduling.features import prepared
from worker.runtime.clients import Surroundings

log = structlog.get_logger()


class Observer:
    def __init__(self, surroundings: Surroundings) -> None:
        self.latest = DryRun()
        self._surroundings = surroundings

    async def run(self) -> None:
        seen, told = self._surroundings, None
        while True:
            if seen.cache.current:
                state = seen.cache.state
                cluster = prepared(seen.cache.snapshot(seen.plans.catalog, seen.gates), state)
                self.latest = await asyncio.to_thread(dry_run, cluster, state, seen.options)
                findings = self.latest.findings() or [("would do nothing", {})]
                for message, details in findings if findings != told else ():
                    log.info(message, **details)
                told = findings
            await asyncio.sleep((seen.timing.provisioning_period if told else seen.timing.poll).total_seconds())
