"""`disruption/<id>`: one decision to remove or replace nodes, undone if any step before the drain fails."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime, timedelta

from temporalio import workflow
from temporalio.common import RawValue

from activities import contract
from activities.contract import ClaimRef, DisruptionInput, DisruptionPlan, NodePauseChange, Records, Verdict
from activities.disruption.activities import DisruptionActivities
from activities.disruption.mover import PodMover
from activities.nodeclaim.activities import NodeClaimActivities
from domain.apis.decision import Member
from domain.apis.duration import format_duration
from domain.apis.formatting import dollars_per_hour, literal
from domain.apis.meta import format_time
from domain.apis.pause import Pause
from domain.explain import timeline
from domain.nodeclaim.actions import WaitReason
from workflows.calls import ResultT, call, history_is_long, wait_until
from workflows.pages import bullets, how_to_pause, link
from workflows.signals import PauseInbox

_GUIDE = (
    "",
    "**What you can do**",
    "",
    f"- {how_to_pause('the nodes that this decision removes')} That undoes the decision, or stops its drains.",
    f"- Once this workflow has ended, lift such a pause with `{contract.RESUME}` on each node's own page.",
    "- Cancel and Terminate do not stop the decision. It is recorded on its NodeClaims, so a new run takes over.",
)


class _UndoError(Exception):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


@workflow.defn(name=contract.DISRUPTION)
class DisruptionWorkflow:
    @workflow.init
    def __init__(self, start: DisruptionInput) -> None:
        self._timing = start.timing
        self._drafts = start.plan.replacements
        self._decision = start.plan.decision
        self._phase = "Starting"
        self._note = self._wait_reason = ""
        self._woken = False
        self._admitted = False
        self._inbox = PauseInbox(())
        self._pauses: Sequence[Pause] = ()
        self._pause_signals = 0
        self._stayed: Sequence[str] = ()
        self._deadline: datetime | None = None

    @workflow.run
    async def run(self, start: DisruptionInput) -> dict[str, object]:
        # Read from the claims, so that a decision whose workflow was lost goes on from where it stood.
        stage = await self._call(
            DisruptionActivities.read_decision, self._decision, "See how far the decision has come"
        )
        try:
            if stage == "new":
                await self._validate()
                await self._taint()
                await self._request_replacements()
            if stage != "draining" and self._decision.replacements:
                await self._await_replacements()
                await self._check(
                    DisruptionActivities.recheck_fit, self._decision, "Check the fit against the real nodes"
                )
        except _UndoError as undo:
            await self._call(DisruptionActivities.undo_decision, undo.verdict, f"Undo: {undo.verdict.undo}")
            return await self._end("Undone", undo.verdict.undo)
        await self._retire()
        return await self._end("Done", "")

    @workflow.signal(dynamic=True)
    def on_signal(self, name: str, arguments: Sequence[RawValue]) -> None:
        self._woken = True
        self._admitted |= name == contract.ADMITTED
        # Release 0.1.0 ignored a pause here. An answer of `patched` holds for the run, so each signal asks anew.
        self._pause_signals += (pausing := name in (contract.PAUSE, contract.RESUME))
        if not pausing or workflow.patched(f"pause-signal-{self._pause_signals}"):
            self._inbox.node_claims = [each.claim for each in self._decision.candidates]
            self._inbox.receive(name, arguments)
            self._show(self._phase, self._note)

    @workflow.query(name=contract.STATUS, description="The decision and how far it has come")
    def status(self) -> dict[str, object]:
        progress: dict[str, object] = {"phase": self._phase, "note": self._note, "waitReason": self._wait_reason}
        progress["deadline"] = self._replacement_deadline()
        about_pauses = self._inbox.status(self._inbox.in_force(self._pauses))
        return {**progress, "summary": self._decision.summary, **self._decision.to_wire(), **about_pauses}

    @workflow.query(name=contract.UNSAVED_PAUSES, description="For Tenon's own use")
    def unsaved_pauses(self) -> list[Pause]:
        return self._inbox.unsaved_pauses()

    async def _validate(self) -> None:
        # Drift needs no second thoughts. A node that looks empty or underused may be between two waves of pods.
        if self._decision.reason != "Drifted":
            self._show("Validating", "waiting to see whether the load stays as it is")
            summary = "Waiting for the load to hold still"
            await wait_until(self._inbox.unsaved_pauses, at_most=self._timing.validation, summary=summary)
        await self._check(DisruptionActivities.validate_decision, self._plan(), "Check that the decision still holds")

    async def _taint(self) -> None:
        self._show("Tainting", "tainting the nodes against new pods")
        await self._call(DisruptionActivities.taint_candidates, self._decision, "Close the nodes to new pods")
        await wait_until(lambda: False, at_most=self._timing.binding_settle, summary="Letting bindings under way land")
        await self._check(DisruptionActivities.validate_decision, self._plan(), "Reread the nodes' pods")

    async def _request_replacements(self) -> None:
        if self._decision.replacements:
            self._show("Replacing", "waiting for scheduling to create the replacements")
            await self._call(
                DisruptionActivities.request_replacements, self._plan(), "Ask scheduling for the replacements"
            )
            longest = self._timing.batch_max + self._timing.replacement_deadline / 5
            await wait_until(lambda: self._admitted, at_most=longest, summary="Waiting for scheduling to create them")

    async def _await_replacements(self) -> None:
        deadline = self._deadline = workflow.now() + self._timing.replacement_deadline
        while awaited := await self._check(
            DisruptionActivities.check_replacements, self._decision, "Check the replacements"
        ):
            if workflow.now() >= deadline:
                why = f"it waited {format_duration(self._timing.replacement_deadline)} for {awaited}"
                raise _UndoError(Verdict(decision=self._decision, undo=why, replacement_failed=True))
            await self._await_change("Replacing", awaited, deadline - workflow.now())

    async def _retire(self) -> None:
        await self._call(DisruptionActivities.retire_candidates, self._decision, "Mark the nodes as leaving")
        if self._decision.reason != "Empty":
            await self._move_pods()
            await self._call(DisruptionActivities.finish_moving, self._decision, "Leave the rest to the nodes' drains")
        while awaited := await self._check(DisruptionActivities.check_drains, self._decision, "Check the drains"):
            await self._await_change("Draining", awaited, self._timing.safety_net)
            self._shorten_history()

    async def _move_pods(self) -> None:
        """Moves the pods. It gives up when none could be evicted for a while, or it would hold up the next move."""
        timing, last_progress = self._timing, workflow.now()
        while workflow.now() - last_progress <= timing.moving_patience:
            self._woken = False
            step = await self._call(PodMover.move_pods, self._decision, "Move pods to one of their nodes")
            self._wait_reason = WaitReason.PAUSED if step.any_paused else ""
            if not step.waiting_for:
                return
            if step.evicted:
                self._show("Moving", f"waiting for {step.waiting_for}")
            else:
                # The longer a PodDisruptionBudget stays spent, the less often it is worth a look.
                delay = min(max(timing.poll, (workflow.now() - last_progress) / 4), timing.slow_poll)
                await self._await_change("Moving", step.waiting_for, timing.slow_poll if step.paused else delay)
            if step.evicted or step.paused:
                last_progress = workflow.now()
            self._shorten_history()

    def _shorten_history(self) -> None:
        if history_is_long() and not self._inbox.unsaved:
            plan = DisruptionPlan(decision=self._decision)
            workflow.continue_as_new(DisruptionInput(plan=plan, timing=self._timing))

    async def _check(self, step: Callable[..., Awaitable[Verdict]], argument: object, summary: str) -> str:
        """Runs a step that may undo the decision, and returns what it still waits for."""
        self._woken = False
        verdict = await self._call(step, argument, summary)
        if verdict.undo:
            raise _UndoError(verdict)
        self._decision, self._stayed = verdict.decision, verdict.stayed
        return verdict.waiting_for

    async def _await_change(self, phase: str, awaited: str, at_most: timedelta) -> None:
        self._show(phase, f"waiting for {awaited}")
        await wait_until(
            lambda: self._woken, at_most=min(at_most, self._timing.safety_net), summary=f"Waiting for {awaited}"
        )

    async def _call(self, step: Callable[..., Awaitable[ResultT]], argument: object, summary: str) -> ResultT:
        await self._save_pauses()
        return await call(step, argument, summary=summary, timing=self._timing)

    def _plan(self) -> DisruptionPlan:
        return DisruptionPlan(decision=self._decision, replacements=self._drafts)

    async def _save_pauses(self) -> None:
        """Saves a pause on each of the decision's nodes, where it outlives the decision."""
        while requests := tuple(self._inbox.unsaved):
            for name in dict.fromkeys(each.pause.node_claim for each in requests):
                own = tuple(each for each in requests if each.pause.node_claim == name)
                change = NodePauseChange(claim=ClaimRef(name=name, uid=""), requests=own)
                summary = f"Save the pause or resume on NodeClaim {name}"
                await call(NodeClaimActivities.save_pause, change, summary=summary, timing=self._timing)
            self._pauses = self._inbox.in_force(self._pauses)
            self._inbox.saved(requests)

    async def _end(self, phase: str, undone_because: str) -> dict[str, object]:
        await self._save_pauses()
        self._show(phase, undone_because)
        if workflow.patched("memo"):
            ended = timeline.ended(self._decision, workflow.now(), undone_because, self._stayed)
            workflow.upsert_memo(contract.as_memo(Records(events=(ended,)), first_number=2))
        return self.status()

    def _replacement_deadline(self) -> str | None:
        return format_time(self._deadline) if self._deadline and self._phase == "Replacing" else None

    def _show(self, phase: str, note: str) -> None:
        self._phase, self._note, pauses = phase, note, self._inbox.in_force(self._pauses)
        lines = [f"**{phase}**" + (f": {literal(note)}" if note else ""), "", literal(self._decision.summary), ""]
        lines += [_member("Removes", each) for each in self._decision.candidates]
        lines += [_member("Adds", each) for each in self._decision.replacements]
        if deadline := self._replacement_deadline():
            lines.append(f"- At {deadline} the decision is undone, unless its replacements are ready by then")
        lines += bullets(f"Paused: {pause}" for pause in pauses)
        lines += bullets(f"Not understood: {text}" for text in self._inbox.not_understood(pauses))
        workflow.set_current_details("\n".join([*lines, *(() if phase in ("Done", "Undone") else _GUIDE)]))


def _member(verb: str, member: Member) -> str:
    node = f" (Node {member.node})" if member.node else ""
    what = literal(f"{member.plan} at {dollars_per_hour(member.hourly_price)}{node}")
    return f"- {verb} {link(contract.claim_workflow_id(member.claim))}: {what}"
