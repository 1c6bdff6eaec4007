"""`nodeclaim/<name>`: one node's whole life."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ActivityError

from activities import contract
from activities.contract import NodeClaimInput, NodePauseChange, Records, Step
from activities.nodeclaim.activities import NodeClaimActivities
from domain.apis.pause import Pause
from domain.apis.records import Event, EventKind
from domain.nodeclaim import phases
from workflows.calls import call, history_is_long, wait_until
from workflows.node_page import node_page
from workflows.node_story import NodeStory
from workflows.signals import PauseInbox, read_model


@dataclass(frozen=True)
class Phase:
    name: str
    step: Callable[..., Awaitable[Step]]
    summary: str


LAUNCHING = Phase(phases.LAUNCHING, NodeClaimActivities.launch, "Buy the machine, and see that it starts")
REGISTERING = Phase(phases.REGISTERING, NodeClaimActivities.register, "See whether the machine has joined")
INITIALIZING = Phase(phases.INITIALIZING, NodeClaimActivities.initialize, "See whether the node is ready for pods")
SERVING = Phase(phases.SERVING, NodeClaimActivities.check_expiration, "Check for expiry, drift and pauses")
DRAINING = Phase(phases.DRAINING, NodeClaimActivities.drain, "Evict the node's pods")
DETACHING = Phase(phases.DETACHING, NodeClaimActivities.await_volumes, "See whether its volumes have detached")
DELETING = Phase(phases.DELETING, NodeClaimActivities.delete_machine, "Delete the machine, and confirm that it is gone")


class _ClaimGoneError(Exception):
    pass


@workflow.defn(name=contract.NODE_CLAIM)
class NodeClaimWorkflow:
    @workflow.init
    def __init__(self, start: NodeClaimInput) -> None:
        self._start = start
        self._timing = start.timing
        self._story = NodeStory(start, workflow.now())
        self._inbox = PauseInbox(start.unsaved, node_claims=[start.claim.name])
        self._woken = False
        self._keeps_memo = False
        self._steps_without_memo = self._events_written = 0

    @workflow.run
    async def run(self, start: NodeClaimInput) -> dict[str, object]:
        # Where to go on from is read from the claim, so a run can begin anywhere in a node's life.
        try:
            await self._take(NodeClaimActivities.read_claim, start.claim, "Read the NodeClaim")
            while True:
                await self._bring_up_and_serve()
                await self._complete(DRAINING)
                # Otherwise a voluntary drain was called off, and the node serves again.
                if self._story.view.deleting:
                    break
            await self._complete(DETACHING)
            await self._complete(DELETING)
        except _ClaimGoneError:
            self._story.add(EventKind.REMOVAL, "The NodeClaim no longer exists", workflow.now())
        except (asyncio.CancelledError, ActivityError):
            # Steps are retried without end, so either means that someone cancelled the run.
            self._leave_phase_filter()
            raise
        self._enter(phases.DELETED)
        return self.status()

    @workflow.signal(dynamic=True)
    def on_signal(self, name: str, arguments: Sequence[RawValue]) -> None:
        if name == contract.EVICTED and (event := read_model(arguments, Event)):
            self._story.add_evictions(event)
            self._write_memo()
            # During an upgrade a worker of 0.1.0 may have taken this signal, and any signal wakes that one.
            self._woken |= not self._keeps_memo
        else:
            self._inbox.receive(name, arguments)
            self._woken = True
        self._describe()

    @workflow.query(name=contract.STATUS, description="The node's phase, what it waits for, its pauses and its story")
    def status(self) -> dict[str, object]:
        pauses = self._inbox.in_force(self._story.view.pauses)
        return {**self._story.to_status(pauses), **self._inbox.status(pauses)}

    @workflow.query(name=contract.UNSAVED_PAUSES, description="For Tenon's own use")
    def unsaved_pauses(self) -> list[Pause]:
        return self._inbox.unsaved_pauses()

    async def _bring_up_and_serve(self) -> None:
        """Runs the phases up to a reason to leave. A machine that LKE recycles sends its claim back to the first."""
        while not (view := self._story.view).leaving_because:
            if not view.launched:
                await self._complete(LAUNCHING)
            elif not view.registered:
                await self._complete(REGISTERING)
            elif not view.initialized:
                await self._complete(INITIALIZING)
            else:
                await self._complete(SERVING)

    async def _complete(self, phase: Phase) -> None:
        """Repeats the phase's step, whenever something may have changed, until it has nothing left to wait for."""
        self._enter(phase.name)
        poll, awaited = self._timing.poll, ""
        while True:
            self._woken = False
            await self._save_pauses()
            step = await self._take(phase.step, self._start.claim, phase.summary)
            if not step.waiting_for:
                return
            poll = min(poll * 2, self._timing.slow_poll) if step.waiting_for == awaited else self._timing.poll
            awaited = step.waiting_for
            # An idle node costs nothing: it has no timer but its expiry.
            safety_net = None if phase is SERVING else self._timing.safety_net
            limits: list[timedelta | None] = [step.recheck, poll if step.polling else safety_net]
            at_most = min((limit for limit in limits if limit is not None), default=None)
            # The timeline has room only for the gist. The details have the rest.
            gist = re.split(r": | \(", awaited)[0]
            await wait_until(lambda: self._woken, at_most=at_most, summary=f"Waiting for {gist}")
            if history_is_long():
                self._continue_as_new()

    async def _take(self, activity: Callable[..., Awaitable[Step]], argument: object, summary: str) -> Step:
        step = await call(activity, argument, summary=summary, timing=self._timing)
        if step.claim is None:
            raise _ClaimGoneError
        self._story.record(step, workflow.now())
        self._show()
        return step

    async def _save_pauses(self) -> None:
        if requests := tuple(self._inbox.unsaved):
            change = NodePauseChange(claim=self._start.claim, requests=requests)
            await self._take(NodeClaimActivities.save_pause, change, "Save the pause or resume on the NodeClaim")
            self._inbox.saved(requests)

    def _enter(self, phase: str) -> None:
        self._story.enter(phase, workflow.now())
        self._show()

    def _show(self) -> None:
        story = self._story
        self._write_memo()
        if not story.phase:
            return
        self._describe()
        wanted = {
            contract.NODE_POOL_ATTRIBUTE: story.view.node_pool,
            contract.INSTANCE_TYPE_ATTRIBUTE: story.view.instance_type,
            contract.NODE_ATTRIBUTE: story.view.node,
            contract.PHASE_ATTRIBUTE: story.phase,
        }
        shown = workflow.info().typed_search_attributes
        updates = [key.value_set(value) for key, value in wanted.items() if value and shown.get(key) != value]
        if updates and self._start.searchable:
            workflow.upsert_search_attributes(updates)

    def _describe(self) -> None:
        pauses = self._inbox.in_force(self._story.view.pauses)
        workflow.set_current_details(node_page(self._story, pauses, self._inbox.not_understood(pauses)))

    def _write_memo(self) -> None:
        if not self._keeps_memo:
            # A run that 0.1.0 began can last for weeks, and an answer of `patched` holds for the whole run.
            self._steps_without_memo += 1
            self._keeps_memo = workflow.patched(f"memo-from-step-{self._steps_without_memo}")
        if self._keeps_memo and (records := self._story.take_unwritten()):
            workflow.upsert_memo(contract.as_memo(records, self._events_written + 1))
            self._events_written += len(records.events)

    def _leave_phase_filter(self) -> None:
        """Keeps a run that ends before its node out of a filter on the phase."""
        if self._keeps_memo and self._start.searchable:
            workflow.upsert_search_attributes([contract.PHASE_ATTRIBUTE.value_unset()])

    def _continue_as_new(self) -> None:
        story = self._story
        carried = {
            "story": tuple(story.lines),
            "phase": story.phase,
            "phase_since": story.phase_since,
            "view": story.view,
            "evicted": tuple(story.evicted),
            "unsaved": tuple(self._inbox.unsaved),
            "story_in_memo": self._keeps_memo,
        }
        self._leave_phase_filter()
        # This run keeps its events for as long as it is kept itself, so the next one starts with none.
        memo = contract.as_memo(Records()) if self._keeps_memo else None
        workflow.continue_as_new(self._start.model_copy(update=carried), memo=memo)
