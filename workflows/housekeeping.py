"""`housekeeping`: statuses, lost work and orphans."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue

from activities import contract
from activities.contract import HousekeepingInput, Sweep
from activities.housekeeping.activities import Housekeeper
from activities.housekeeping.garbage_collection import GarbageCollector
from activities.housekeeping.resumption import WorkResumer
from domain.apis.meta import format_time
from domain.state.timing import Timing
from workflows.calls import call, history_is_long, is_signal_driven, wait_until
from workflows.pages import bullets
from workflows.signals import read_model, stray_signal


@workflow.defn(name=contract.HOUSEKEEPING)
class HousekeepingWorkflow:
    @workflow.init
    def __init__(self, start: HousekeepingInput) -> None:
        self._timing = start.timing
        self._suspects = start.suspects
        self._changed = False
        self._worker_starts = 0
        self._swept = Sweep()
        self._last_sweep = ""
        self._stray_signal: Sequence[str] = ()
        self._signal_driven = False

    @workflow.run
    async def run(self, start: HousekeepingInput) -> None:
        self._signal_driven = is_signal_driven()
        self._show()
        # Side by side, so that an outage of Linode, which stalls the sweep, stalls nothing else.
        chores = [
            self._refresh_statuses(),
            self._resume_work(),
            self._sweep(),
            workflow.wait_condition(history_is_long),
        ]
        finished, _ = await workflow.wait(map(asyncio.ensure_future, chores), return_when=asyncio.FIRST_COMPLETED)
        for chore in finished:
            chore.result()
        workflow.continue_as_new(HousekeepingInput(timing=self._timing, suspects=self._suspects))

    @workflow.signal(dynamic=True)
    def on_signal(self, name: str, arguments: Sequence[RawValue]) -> None:
        self._changed = True
        if name == contract.CONFIGURE:
            self._timing = read_model(arguments, Timing) or self._timing
            self._worker_starts += 1
        self._stray_signal = stray_signal(name) or self._stray_signal
        self._show()

    @workflow.query(name=contract.STATUS, description="The machines that the last sweep left running")
    def status(self) -> dict[str, object]:
        return {"lastSweep": self._last_sweep, "orphans": self._swept.reports, "leftovers": self._swept.leftovers}

    async def _refresh_statuses(self) -> None:
        while True:
            self._changed = False
            summary, rest = "Bring statuses and tags up to date", self._timing.status_period
            if self._signal_driven:
                recheck = await call(Housekeeper.update_statuses, summary=summary, timing=self._timing)
                rest = min(recheck or self._timing.resync_period, self._timing.resync_period)
            else:
                await call(Housekeeper.refresh_statuses, summary=summary, timing=self._timing)
            await wait_until(lambda: self._changed, at_most=rest, summary="Waiting for a change")

    async def _resume_work(self) -> None:
        while True:
            await call(WorkResumer.resume_work, summary="Resume work that has no workflow", timing=self._timing)
            # In between, the leader looks for lost work by itself, which Temporal neither stores nor bills.
            await self._rest(
                None if self._signal_driven else self._timing.supervision_period, "Waiting to look for lost work"
            )

    async def _sweep(self) -> None:
        while True:
            summary = "Match Linode's machines with the NodeClaims"
            swept = await call(GarbageCollector.sweep, self._suspects, summary=summary, timing=self._timing)
            self._suspects, self._swept, self._last_sweep = swept.suspects, swept, format_time(workflow.now())
            self._show()
            rest = self._timing.sweep_period
            if swept.draining:
                rest = min(rest, self._timing.slow_poll)
            elif len(swept.suspects) > len(swept.reports):
                rest = min(rest, max(self._timing.orphan_settle, self._timing.poll))
            await self._rest(rest, "Waiting to look for orphans")

    def _show(self) -> None:
        found = list(bullets((*self._swept.reports, *self._swept.leftovers))) or ["- No orphans"]
        lines = [f"{contract.SUMMARIES[contract.HOUSEKEEPING]}.", "", *(found if self._last_sweep else [])]
        workflow.set_current_details("\n".join([*lines, *bullets(self._stray_signal)]))

    async def _rest(self, period: timedelta | None, summary: str) -> None:
        """Waits for the period, or until a worker becomes the leader, since things may have been lost meanwhile."""
        starts = self._worker_starts
        await wait_until(lambda: self._worker_starts != starts, at_most=period, summary=summary)
