"""`scheduling`: the one workflow that spends. It buys nodes for pods, chooses disruptions, and holds the pause."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime, timedelta

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ActivityError, CancelledError

from activities import contract
from activities.contract import Admission, SchedulingInput
from activities.disruption.pauses import PauseSaver
from activities.disruption.search import DisruptionSearch
from activities.provisioning.provisioner import Provisioner
from domain.apis.formatting import counted, literal
from domain.apis.meta import format_time
from domain.apis.pause import Pause
from domain.explain.pauses import missing_node_pools
from domain.state.timing import Timing
from workflows.calls import ResultT, call, history_is_long, history_is_overdue, is_signal_driven, wait_until
from workflows.pages import bullets, how_to_pause
from workflows.signals import PauseInbox, read_model

_MOST_PAUSES_SHOWN = 50


@workflow.defn(name=contract.SCHEDULING)
class SchedulingWorkflow:
    @workflow.init
    def __init__(self, start: SchedulingInput) -> None:
        self._timing = start.timing
        self._inbox = PauseInbox(start.unsaved, unheeded_resume=start.unheeded_resume)
        self._pauses = start.pauses
        self._saves = 0
        self._admissions = list(start.admissions)
        self._spending = asyncio.Lock()
        self._pods_pending = False
        self._changed = False
        self._batching = False
        self._unschedulable_pods = 0
        self._last_round = ""
        self._next_round = start.timing.provisioning_period
        self._search_due = False
        self._signal_driven = False
        self._node_pools: Sequence[str] | None = None

    @workflow.run
    async def run(self, start: SchedulingInput) -> None:
        self._signal_driven = is_signal_driven()
        self._show()
        # Beside provisioning, so that a slow search for savings never delays a launch, or a pause.
        beside = [asyncio.create_task(self._disrupt()), asyncio.create_task(self._save_pauses())]
        if self._signal_driven:
            rounds = asyncio.create_task(self._run_rounds(beside))
            await workflow.wait_condition(lambda: rounds.done() or self._is_stuck())
            if rounds.done():
                rounds.result()
        else:
            await self._run_rounds(beside)
        # A write that was left behind could land after the next run's. A plan or a search can simply be dropped.
        await workflow.wait_condition(
            lambda: not self._spending.locked() and (not self._inbox.unsaved or self._is_stuck())
        )
        workflow.continue_as_new(
            SchedulingInput(
                timing=self._timing,
                pauses=self._pauses,
                admissions=tuple(self._admissions),
                unsaved=tuple(self._inbox.unsaved),
                unheeded_resume=self._inbox.unheeded_resume,
            )
        )

    @workflow.signal(dynamic=True)
    def on_signal(self, name: str, arguments: Sequence[RawValue]) -> None:
        if name == contract.PODS_PENDING:
            self._pods_pending = True
        elif name == contract.CHANGED:
            self._changed = True
        elif name == contract.CONFIGURE:
            self._timing = read_model(arguments, Timing) or self._timing
            self._changed = True
        elif name == contract.ADMIT and (admission := read_model(arguments, Admission)) and admission.decision:
            self._admissions.append(admission)
        self._inbox.receive(name, arguments)
        self._show()

    @workflow.query(
        name=contract.STATUS, description="Whether the cluster is paused, every pause, and when scheduling last ran"
    )
    def status(self) -> dict[str, object]:
        pauses = self._inbox.in_force(self._pauses)
        return {
            "paused": any(pause.cluster_wide for pause in pauses),
            **self._inbox.status(pauses),
            "notUnderstood": self._not_understood(pauses),
            "lastRound": self._last_round,
            "unschedulablePods": self._unschedulable_pods,
        }

    @workflow.query(name=contract.UNSAVED_PAUSES, description="For Tenon's own use")
    def unsaved_pauses(self) -> list[Pause]:
        return self._inbox.unsaved_pauses()

    def _is_stuck(self) -> bool:
        return self._signal_driven and history_is_overdue()

    async def _run_rounds(self, beside: Sequence[asyncio.Task[None]]) -> None:
        if self._signal_driven and self._changed:
            # A worker has just started, perhaps in the middle of a burst of pods.
            await self._await_batch()
        while not history_is_long():
            await self._provision()
            await self._await_batch()
            for task in beside:
                if task.done():
                    task.result()

    async def _provision(self) -> None:
        more = True
        while more:
            self._pods_pending = self._changed = False
            await self._admit_replacements()
            saves = self._saves
            planned = await call(Provisioner.plan_nodes, summary="Plan nodes for waiting pods", timing=self._timing)
            if saves == self._saves:
                self._pauses = planned.pauses
            self._unschedulable_pods, self._last_round = planned.unschedulable_pods, format_time(workflow.now())
            self._next_round = min(planned.recheck or self._timing.resync_period, self._timing.resync_period)
            self._search_due, self._node_pools = True, planned.node_pools
            self._show()
            more = bool(planned.admission and await self._admit(planned.admission)) and planned.more

    async def _await_batch(self) -> None:
        """Returns when pods have stopped arriving, or something else has changed, or a deadline has come."""
        await wait_until(
            lambda: self._pods_pending or self._changed or self._admissions,
            at_most=self._next_round if self._signal_driven else self._timing.provisioning_period,
            summary="Waiting for pods that need a node",
        )
        await self._admit_replacements()
        if self._changed and not self._pods_pending:
            # Changes come in bursts too, but unlike new pods they do not keep the batch open.
            brief = min(self._timing.batch_idle, self._timing.poll)
            await wait_until(lambda: self._pods_pending, at_most=brief, summary="Gathering changes")
        closes_at = workflow.now() + self._timing.batch_max
        while self._pods_pending and workflow.now() < closes_at:
            self._pods_pending, self._batching = False, True
            idle = min(self._timing.batch_idle, closes_at - workflow.now())
            await wait_until(lambda: self._pods_pending, at_most=idle, summary="Gathering a batch of pods")
        self._batching = False

    async def _admit_replacements(self) -> None:
        while self._admissions:
            await self._admit(self._admissions[0])
            del self._admissions[0]

    async def _admit(self, admission: Admission) -> list[str]:
        summary = f"Create {counted(len(admission.manifests), 'NodeClaim')}"
        return await self._spend(Provisioner.create_claims, admission, summary) or []

    async def _spend(self, step: Callable[..., Awaitable[ResultT]], argument: object, summary: str) -> ResultT | None:
        """Runs one step that spends at a time, and gives it up rather than keep the lock across endless retries."""
        async with self._spending:
            try:
                longest = self._timing.replacement_deadline / 5
                return await call(step, argument, summary=summary, timing=self._timing, at_most=longest)
            except ActivityError as error:
                if isinstance(error.cause, CancelledError):
                    raise
                return None

    async def _disrupt(self) -> None:
        while True:
            self._search_due = False
            summary = "Look for empty, drifted or underused nodes"
            if plan := await call(DisruptionSearch.find_disruption, summary=summary, timing=self._timing):
                await self._spend(DisruptionSearch.reserve_disruption, plan, plan.decision.summary)
            earliest = workflow.now() + self._timing.disruption_period
            if self._signal_driven and not plan:
                # Whatever could change a search's answer also brings on a round of provisioning.
                await workflow.wait_condition(lambda: self._search_due)
            await self._rest_until(earliest)

    async def _rest_until(self, end: datetime) -> None:
        """Sleeps with no timer during a batch, since Temporal fires a workflow's timers at least a second apart."""
        while (rest := end - workflow.now()) > timedelta(0):
            summary = "Waiting to look for savings again"
            if not self._signal_driven:
                await workflow.sleep(rest, summary=summary)
                return
            if not await wait_until(lambda: self._batching, at_most=rest, summary=summary):
                return
            await workflow.wait_condition(lambda: not self._batching)

    async def _save_pauses(self) -> None:
        while True:
            await workflow.wait_condition(lambda: bool(self._inbox.unsaved))
            requests = tuple(self._inbox.unsaved)
            summary = "Save the pause or resume in Kubernetes"
            self._pauses = await call(PauseSaver.save_pauses, requests, summary=summary, timing=self._timing)
            self._saves += 1
            self._inbox.saved(requests)
            self._show()

    def _not_understood(self, pauses: Sequence[Pause]) -> list[str]:
        named = (*(pause.node_pool for pause in pauses), self._inbox.resumed_node_pool)
        missing = () if self._node_pools is None else missing_node_pools(named, self._node_pools)
        return [*self._inbox.not_understood(pauses), *missing]

    def _show(self) -> None:
        pauses, stuck = self._inbox.in_force(self._pauses), counted(self._unschedulable_pods, "pod")
        lines = [
            f"{contract.SUMMARIES[contract.SCHEDULING]}.",
            "",
            *(f"- **Paused:** {literal(pause.with_remedy())}" for pause in pauses[:_MOST_PAUSES_SHOWN]),
            *([] if pauses else ["- Disruption is not paused"]),
            *bullets(f"Not understood: {text}" for text in self._not_understood(pauses)[:_MOST_PAUSES_SHOWN]),
            *(
                [f"- Scheduling last ran at {self._last_round}: {stuck} that no node can run"]
                if self._last_round
                else []
            ),
            "",
            "**What you can do**",
            "",
            f'- {how_to_pause("all disruption")} Add `"nodePool": "web"` to pause only that NodePool.',
            f"- `{contract.RESUME}` lifts the pause of the cluster, or of the `nodePool` that its input names.",
            "- Cancelling or terminating this workflow stops nothing, as the worker starts it again.",
        ]
        workflow.set_current_details("\n".join(lines))
