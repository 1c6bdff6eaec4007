"""The activities of a `nodeclaim/<name>` workflow, under the names that its history shows."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from temporalio import activity

from activities.clients.failures import Failures
from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.recorder import Recorder
from activities.cluster import ClusterReader
from activities.contract import ClaimRef, NodePauseChange, Step
from activities.nodeclaim.adoption import Adopter
from activities.nodeclaim.applier import Applied, Applier, ClaimGoneError
from activities.nodeclaim.kept import KeptNodes
from activities.nodeclaim.launch import Launcher
from activities.nodeclaim.startup_gate import StartupGate
from activities.nodeclaim.termination import Terminator
from domain.apis import names
from domain.apis.decision import decision_of, is_candidate
from domain.apis.deletion_reason import DeletionCause, DeletionReason, deletion_reason, leaving_because
from domain.apis.launch_check import is_launch_check
from domain.apis.launch_record import expected_node_name, launch_record
from domain.apis.meta import Json
from domain.apis.nodeclaim import DRIFTED
from domain.apis.pause import after_requests, signalled_pause
from domain.cost.billing import bill_of
from domain.explain.claim_view import ClaimView
from domain.nodeclaim.actions import ANOTHER_WRITER, Happened, PatchNode, Wait, WaitReason, annotate
from domain.nodeclaim.expiration import decide_expiration, is_past_expiry
from domain.nodeclaim.initialization import decide_initialization, may_open_gate
from domain.nodeclaim.launch_check import end_if_abandoned, end_if_over_limit, until_check_deadline
from domain.nodeclaim.liveness import after_failed_step, after_loss, failing_step
from domain.nodeclaim.registration import decide_registration
from domain.nodeclaim.startup_gate import opening_patch
from domain.state.failures import Chore, Failure
from domain.state.options import SchedulingOptions
from domain.state.timing import Timing

_LONGEST_TEXT = 500
_MOST_MEMBERS = 20
_FAILED = {*DeletionCause} - {
    DeletionCause.DRAINED,
    DeletionCause.DECISION_UNDONE,
    DeletionCause.NODE_DELETED,
    DeletionCause.CHECK_ENDED,
}


@dataclass
class NodeClaimActivities:
    _kube: KubeClient
    _reader: ClusterReader
    _applier: Applier
    _adopter: Adopter
    _launcher: Launcher
    _gate: StartupGate
    _terminator: Terminator
    _kept: KeptNodes
    _recorder: Recorder
    _failures: Failures
    _options: SchedulingOptions
    _timing: Timing

    @activity.defn(name="read_claim")
    async def read_claim(self, ref: ClaimRef) -> Step:
        return await self._run(ref, self._adopter.adopt_if_restored, must_succeed=True)

    @activity.defn(name="launch_pool")
    async def launch(self, ref: ClaimRef) -> Step:
        return await self._run(ref, self._launch)

    @activity.defn(name="register_node")
    async def register(self, ref: ClaimRef) -> Step:
        return await self._run(ref, self._register)

    @activity.defn(name="initialize_node")
    async def initialize(self, ref: ClaimRef) -> Step:
        return await self._run(ref, self._initialize)

    @activity.defn(name="review_node")
    async def check_expiration(self, ref: ClaimRef) -> Step:
        return await self._run(ref, self._check_expiration)

    @activity.defn(name="save_node_pause")
    async def save_pause(self, change: NodePauseChange) -> Step:
        sent = await self._recorder.as_sent(change.requests)

        def save(seen: Applied) -> Awaitable[Applied]:
            after = after_requests(filter(None, [signalled_pause(seen.claim)]), sent, datetime.now(UTC))
            text = after[0].model_dump_json(by_alias=True) if after else None
            return self._applier.apply(seen, [annotate({names.SIGNALLED_PAUSE: text})])

        step = await self._run(change.claim, save, must_succeed=True)
        await self._recorder.signalled(sent, step.claim)
        return step

    @activity.defn(name="drain_node")
    async def drain(self, ref: ClaimRef) -> Step:
        return await self._run(ref, self._terminator.drain)

    @activity.defn(name="await_volumes")
    async def await_volumes(self, ref: ClaimRef) -> Step:
        return await self._run(ref, self._terminator.await_volumes)

    @activity.defn(name="delete_machine")
    async def delete_machine(self, ref: ClaimRef) -> Step:
        return await self._run(ref, self._terminator.delete_machine)

    async def _launch(self, seen: Applied) -> Applied:
        if is_launch_check(seen.claim):
            cluster = await self._reader.snapshot()
            seen = await self._applier.apply(seen, end_if_over_limit(seen.claim, cluster, self._options))
        return await self._launcher.launch(seen)

    async def _register(self, seen: Applied) -> Applied:
        return await self._applier.apply(
            seen, decide_registration(seen, await self._reader.snapshot(), datetime.now(UTC))
        )

    async def _initialize(self, seen: Applied) -> Applied:
        if seen.node and may_open_gate(seen, datetime.now(UTC)):
            happened = await self._gate.open(seen.claim, seen.node)
            seen = await self._applier.apply(seen, [PatchNode(opening_patch), Happened(happened)])
        actions = decide_initialization(seen, await self._reader.snapshot(), self._options, datetime.now(UTC))
        # In a thread, since it may have to place the pending pods.
        return await self._applier.apply(seen, await asyncio.to_thread(list, actions))

    async def _check_expiration(self, seen: Applied) -> Applied:
        claim, now = seen.claim, datetime.now(UTC)
        # A pause or a worker's start wakes every node at once, and only an expired one acts on what it reads.
        pauses = await self._reader.pauses([claim], live=is_past_expiry(claim, now))
        return await self._applier.apply(seen, decide_expiration(claim, self._reader.node_pool_of(claim), pauses, now))

    async def _run(
        self, ref: ClaimRef, step: Callable[[Applied], Awaitable[Applied]], *, must_succeed: bool = False
    ) -> Step:
        """Runs the step unless the claim has gone. A failure is a wait, so that the workflow can show it and go on."""
        if (seen := await self._observe(ref)) is None:
            return Step()
        with nullcontext() if must_succeed else self._failures.isolated(seen.claim, Chore.LIFECYCLE):
            try:
                seen = await self._applier.apply(seen, end_if_abandoned(seen.claim, datetime.now(UTC)))
                return await self._step(self._note_linode_error(await self._unless_node_is_lost(seen, step)))
            except ClaimGoneError:
                return Step()
        return await self._after_failure(ref, self._failures.of(seen.claim, Chore.LIFECYCLE))

    def _note_linode_error(self, seen: Applied) -> Applied:
        if isinstance(seen.next, Wait) and seen.next.reason is WaitReason.LINODE_ERROR:
            self._failures.record(seen.claim, Chore.CALL_LINODE, f"waiting for {seen.next.message}")
        else:
            self._failures.clear(seen.claim, Chore.CALL_LINODE)
        return seen

    async def _after_failure(self, ref: ClaimRef, failure: Failure | None) -> Step:
        # Observed again, since the step may have written some of what it meant to.
        if (seen := await self._observe(ref)) is None:
            return Step()
        if failure is None:
            # Another step of the claim has succeeded meanwhile.
            return await self._step(replace(seen, next=ANOTHER_WRITER))
        with self._failures.isolated(seen.claim, Chore.GIVE_UP), suppress(ClaimGoneError):
            return await self._step(
                await self._applier.apply(seen, after_failed_step(seen, failure, datetime.now(UTC)))
            )
        return await self._step(replace(seen, next=failing_step(failure.message)))

    async def _observe(self, ref: ClaimRef) -> Applied | None:
        """Reads the claim and its Node from the API server."""
        claim = await self._kube.get(kinds.NODE_CLAIMS, ref.name)
        if claim is None or ref.uid not in ("", claim.metadata.uid) or not claim.ours:
            return None
        return Applied(claim, await self._reader.node_of(claim), self._timing)

    async def _unless_node_is_lost(self, seen: Applied, step: Callable[[Applied], Awaitable[Applied]]) -> Applied:
        if seen.node.deleting if seen.node else seen.claim.registered:
            if recycled := await self._adopter.adopt_if_recycled(seen):
                return recycled
            reason = DeletionReason(DeletionCause.NODE_DELETED, "its Node was deleted")
            seen = await self._applier.apply(seen, after_loss(seen, reason, datetime.now(UTC)))
        return await step(seen)

    async def _step(self, seen: Applied) -> Step:
        claim, drift, decision = seen.claim, seen.claim.status.condition(DRIFTED), decision_of(seen.claim)
        reason, candidate = deletion_reason(claim), is_candidate(claim)
        view = ClaimView(
            node_pool=claim.pool_name,
            instance_type=claim.instance_type,
            hourly_price=self._reader.catalog.hourly_price(claim.instance_type),
            node=claim.status.node_name or expected_node_name(claim),
            provider_id=claim.status.provider_id,
            bought_for=claim.annotations.get(names.BOUGHT_FOR, "")[:_LONGEST_TEXT],
            create_outcome=record.outcome if (record := launch_record(claim)) else "",
            launched=claim.launched,
            registered=claim.registered,
            initialized=claim.initialized,
            deleting=claim.deleting,
            leaving_because=leaving_because(claim)[:_LONGEST_TEXT],
            failed=reason is not None and reason.cause in _FAILED,
            drift=(drift.message or drift.reason) if drift else "",
            kept_because=self._kept.why(claim.name)[:_LONGEST_TEXT] if drift else "",
            replacements=decision.replacements[:_MOST_MEMBERS] if decision and candidate else (),
            replaces=decision.candidates[:_MOST_MEMBERS] if decision and not candidate else (),
            bill=bill_of(claim, self._reader.catalog),
            decision=f"disruption/{decision.id} ({decision.summary})" if decision else "",
            expires_at=claim.expires_at,
            pauses=await self._reader.pauses([claim], live=False),
        )
        step, wait = Step(events=tuple((each.kind, each.text) for each in seen.happened), claim=view), seen.next
        if not isinstance(wait, Wait):
            return step
        wait = until_check_deadline(wait, claim, datetime.now(UTC))
        waiting: Json = {"waiting_for": wait.message, "wait_reason": wait.reason}
        waiting |= {"deadline": wait.deadline, "at_deadline": wait.at_deadline}
        return step.model_copy(update={**waiting, "recheck": wait.recheck, "polling": wait.polling})
