"""`migration/<id>`: moves the pods of one fixed LKE pool to Tenon's nodes."""

from collections.abc import Sequence

from temporalio import workflow
from temporalio.common import RawValue

from activities import contract
from activities.contract import MigrationInput, MigrationProgress
from activities.disruption.migration import Migrator
from domain.apis.formatting import literal
from domain.disruption.migration import Phase
from workflows.calls import call, history_is_long, wait_until
from workflows.pages import bullets
from workflows.signals import stray_signal


@workflow.defn(name=contract.MIGRATION)
class MigrationWorkflow:
    @workflow.init
    def __init__(self, start: MigrationInput) -> None:
        self._pool_id = start.lke_pool
        self._progress = MigrationProgress(phase="Starting")
        self._warnings: list[str] = []
        self._stray_signal: list[str] = []
        self._woken = False

    @workflow.run
    async def run(self, start: MigrationInput) -> dict[str, object]:
        # The request and the progress are on the Nodes, so a run can begin at any point of a migration.
        timing, poll = start.timing, start.timing.poll
        summary = "Ask Linode whether LKE would refill the pool"
        self._warnings += filter(
            None, [await call(Migrator.check_autoscaler, self._pool_id, summary=summary, timing=timing)]
        )
        while True:
            self._woken, before = False, self._progress
            self._progress = await call(
                Migrator.migrate, self._pool_id, summary="Close, await or drain the nodes", timing=timing
            )
            self._show()
            phase = self._progress.phase
            if phase in (Phase.DONE, Phase.CANCELLED) and not self._woken:
                return self.status()
            if not self._progress.advanced:
                poll = min(poll * 2, timing.slow_poll) if self._progress == before else timing.poll
                at_most = timing.safety_net if phase in (Phase.PAUSED, Phase.BLOCKED) else poll
                await wait_until(lambda: self._woken, at_most=at_most, summary=f"Waiting in the phase {phase}")
            if history_is_long():
                workflow.continue_as_new(start)

    @workflow.signal(dynamic=True)
    def on_signal(self, name: str, arguments: Sequence[RawValue]) -> None:
        self._woken = True
        self._stray_signal = stray_signal(name) or self._stray_signal

    @workflow.query(name=contract.STATUS, description="How far the migration has come, and what holds it up")
    def status(self) -> dict[str, object]:
        progress = self._progress.model_dump(exclude={"advanced"})
        return {"lkePool": self._pool_id, **progress, "warnings": [*self._warnings, *self._stray_signal]}

    def _show(self) -> None:
        progress = self._progress
        lines = [
            f"**{progress.phase}**: {literal(progress.note)}",
            "",
            f"{progress.drained} of {progress.nodes} drained",
            "",
        ]
        lines += [f"- {literal(f'{node} stays: {why}')}" for node, why in progress.kept.items()]
        lines += bullets([*self._warnings, *self._stray_signal])
        lines += [
            "",
            f"This workflow moves the pods of LKE pool {literal(self._pool_id)} to Tenon's nodes. Stop it with "
            "`tenon migrate --cancel`, or pause it with `tenon pause`. Cancelling or terminating the workflow "
            "changes nothing, and a new run takes over.",
        ]
        workflow.set_current_details("\n".join(lines))
