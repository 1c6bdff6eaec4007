"""The activities of a `disruption/<id>` workflow. Each rereads the decision's claims before it acts."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Literal

import structlog
from temporalio import activity

from activities.clients.failures import Failures
from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient, parse
from activities.clients.kube.events import EventRecorder
from activities.clients.kube.state_store import StateStore
from activities.clients.telemetry import instruments, tracing
from activities.clients.temporal import WorkflowClient
from activities.cluster import ClusterReader
from activities.contract import ADMIT, SCHEDULING, Admission, DisruptionPlan, Verdict
from activities.disruption.marks import DecisionMarks
from activities.nodeclaim.applier import Applier
from activities.nodeclaim.delete_locks import DeleteLocks
from activities.provisioning.drafts import annotated
from domain.apis import names
from domain.apis.decision import Decision, Member
from domain.apis.deletion_reason import DeletionCause, DeletionReason, leaving_because
from domain.apis.formatting import some_of
from domain.apis.meta import Json
from domain.apis.nodeclaim import NodeClaim
from domain.apis.patches import annotations_patch
from domain.disruption.rate import counts_towards_rate, with_drain_started
from domain.disruption.sleep import sleep_undoing
from domain.disruption.upgrades import was_bought_in_vain
from domain.disruption.validation import is_out_of_service, review
from domain.nodeclaim.actions import annotate
from domain.scheduling.limits import overdrawn
from domain.state.breakers import PoolHealth, Streak
from domain.state.failures import Chore
from domain.state.options import SchedulingOptions
from domain.state.timing import Timing

log = structlog.get_logger()

OVER_LIMIT = "OverLimit"
UPGRADE_STOPPED = "UpgradeStopped"

Stage = Literal["new", "replacing", "draining"]


@dataclass
class DisruptionActivities:
    _kube: KubeClient
    _reader: ClusterReader
    _store: StateStore
    _events: EventRecorder
    _workflows: WorkflowClient
    _marks: DecisionMarks
    _applier: Applier
    _locks: DeleteLocks
    _failures: Failures
    _options: SchedulingOptions
    _timing: Timing

    @activity.defn(name="read_decision")
    async def read_decision(self, decision: Decision) -> Stage:
        """Returns how far the decision has come, going by its claims alone."""
        candidates = await self._candidates(decision)
        if not candidates or any(claim.retiring == decision.reason for claim in candidates):
            return "draining"
        return "replacing" if await self._replacements(decision) else "new"

    @activity.defn(name="validate_decision")
    async def validate_decision(self, plan: DisruptionPlan) -> Verdict:
        """Checks the decision before anything is bought, with the replacements as drafts."""
        if len(plan.replacements) < len(plan.decision.replacements):
            return Verdict(decision=plan.decision, undo="its workflow was lost before the replacements were bought")
        for claim in await self._candidates(plan.decision):
            if (failure := self._failures.of(claim, Chore.TAINT)) and failure.last_at >= plan.decision.decided_at:
                return Verdict(decision=plan.decision, undo=str(failure))
        return await self._review(
            plan.decision, [parse(kinds.NODE_CLAIMS, each) for each in plan.replacements], committed=False
        )

    @activity.defn(name="taint_candidates")
    async def taint_candidates(self, decision: Decision) -> None:
        for claim in await self._candidates(decision):
            # The validation that follows drops a node whose machine was locked since the last sweep.
            await self._locks.reread(claim)
            with self._failures.isolated(claim, Chore.TAINT):
                await self._marks.taint(claim, decision)
            if decision.reason == "Underutilized":
                message = f"disruption/{decision.id}: {decision.summary}"
                self._tell(claim, "ConsolidationApproved", message)
                self._events.normal(self._reader.node_pool_of(claim), "ConsolidationApproved", message)
        labels = instruments.decision_labels(decision)
        instruments.DECISIONS.labels(*labels).inc()
        for pool_name in {member.node_pool for member in decision.candidates}:
            instruments.POOL_DECISIONS.labels(pool_name, *labels).inc()

    @activity.defn(name="request_replacements")
    async def request_replacements(self, plan: DisruptionPlan) -> None:
        """Asks `scheduling` to create the replacements, since only that workflow spends."""
        decision = plan.decision
        manifests = tuple(annotated(manifest, decision.to_annotation()) for manifest in plan.replacements)
        admission = Admission(
            manifests=manifests, planned_at=datetime.now(UTC), decision=decision.id, trace=tracing.hand_on()
        )
        await self._workflows.signal(SCHEDULING, ADMIT, admission)

    @activity.defn(name="check_replacements")
    async def check_replacements(self, decision: Decision) -> Verdict:
        if pauses := await self._reader.pauses(await self._candidates(decision)):
            return Verdict(decision=decision, undo=str(pauses[0]))
        claims = {claim.name: claim for claim in await self._replacements(decision)}
        cluster = await self._reader.snapshot(even_if_stale=True)
        if why := sleep_undoing(decision, cluster):
            return Verdict(decision=decision, undo=why)
        for member in decision.replacements:
            if member.claim not in claims or claims[member.claim].leaving:
                return self._replacement_lost(decision, member, claims.get(member.claim))
        awaited = [claim for claim in claims.values() if is_out_of_service(claim, cluster)]
        for claim in awaited:
            self._events.normal(claim, "DisruptionLaunching", f"Launching NodeClaim: {decision.reason}")
            self._events.normal(claim, "DisruptionWaitingReadiness", "Waiting on readiness to continue disruption")
        waiting_for = f"replacements to be ready: {some_of([claim.name for claim in awaited])}" if awaited else ""
        named = (
            each.model_copy(update={"node": claims[each.claim].status.node_name}) for each in decision.replacements
        )
        return Verdict(decision=decision.model_copy(update={"replacements": tuple(named)}), waiting_for=waiting_for)

    @activity.defn(name="recheck_fit")
    async def recheck_fit(self, decision: Decision) -> Verdict:
        """Checks the decision against the real replacements, which may be smaller than they were predicted to be."""
        return await self._review(decision, [], committed=True)

    @activity.defn(name="retire_candidates")
    async def retire_candidates(self, decision: Decision) -> None:
        """Marks the candidates as leaving. From here on a pause makes the decision wait, and no longer undoes it."""
        retiring = {names.RETIRING: decision.reason, **decision.to_annotation()}
        if decision.reason != "Empty":
            retiring[names.MOVING] = decision.id

        def retire(current: NodeClaim) -> Json:
            return {} if current.leaving else annotations_patch(current, retiring)

        cluster = await self._reader.snapshot()
        for claim in (candidates := await self._candidates(decision)):
            with self._failures.isolated(claim, Chore.RETIRE):
                if not claim.leaving and counts_towards_rate(claim, cluster):
                    # First, since the claim holds its place in the rate only until it is leaving.
                    await self._store.update(partial(with_drain_started, claim=claim, cluster=cluster))
                await self._kube.update(kinds.NODE_CLAIMS, claim, retire)
                self._tell(claim, "DisruptionTerminating", f"Disrupting: {decision.summary}")
        failure = next(filter(None, (self._failures.of(claim, Chore.RETIRE) for claim in candidates)), None)
        if decision.replacements and failure:
            # The replacements were bought in vain.
            verdict = Verdict(decision=decision, undo=str(failure))
            await self._update_health(decision, lambda health: self._after_failure(health, verdict))
        elif decision.replacements:
            await self._update_health(decision, lambda health: health.with_replacements(Streak()))

    @activity.defn(name="finish_moving")
    async def finish_moving(self, decision: Decision) -> None:
        """Leaves whatever is still on the candidates to their own workflows."""
        await self._end_moves(await self._candidates(decision))
        await self._marks.lift_idle_reservations()

    @activity.defn(name="check_drains")
    async def check_drains(self, decision: Decision) -> Verdict:
        """Keeps the replacements out of other decisions until the pods that they are for have left."""
        candidates = await self._candidates(decision)
        await self._end_moves(candidates)
        if leaving := [claim.name for claim in candidates if claim.leaving]:
            return Verdict(decision=decision, waiting_for=f"nodes to drain and go: {some_of(leaving)}")
        for claim in (*candidates, *await self._replacements(decision)):
            with self._failures.isolated(claim, Chore.RELEASE):
                await self._marks.release(claim)
        return Verdict(decision=decision)

    @activity.defn(name="undo_decision")
    async def undo_decision(self, verdict: Verdict) -> None:
        decision = verdict.decision
        log.info("undoing decision", decision=decision.id, why=verdict.undo)
        if verdict.replacement_failed:
            # Before the candidates are released, or the next search could choose them again past the breaker.
            await self._update_health(decision, lambda health: self._after_failure(health, verdict))
        for claim in await self._replacements(decision):
            with self._failures.isolated(claim, Chore.RELEASE):
                await self._give_back(claim, verdict)
        for claim in await self._candidates(decision):
            await self._drop(claim, decision, verdict.undo)
        if verdict.replacement_failed:
            instruments.FAILED_DECISIONS.labels(*instruments.decision_labels(decision)).inc()

    async def _end_moves(self, candidates: list[NodeClaim]) -> None:
        for claim in (each for each in candidates if names.MOVING in each.annotations):
            await self._failures.attempt(claim, Chore.END_MOVE, partial(self._annotate, claim, {names.MOVING: None}))

    async def _give_back(self, claim: NodeClaim, verdict: Verdict) -> None:
        if not claim.initialized and not claim.deleting:
            why = f"disruption/{verdict.decision.id} was undone: {verdict.undo}"
            await self._applier.delete_claim(claim, DeletionReason(DeletionCause.DECISION_UNDONE, why))
        elif not claim.leaving and await self._is_over_limit(claim):
            # Drained rather than deleted, since it may have pods by now, and a pause must protect them.
            await self._annotate(claim, {names.RETIRING: OVER_LIMIT})
        elif not claim.leaving and was_bought_in_vain(claim, verdict.decision, await self._reader.snapshot()):
            await self._annotate(claim, {names.RETIRING: UPGRADE_STOPPED})
        await self._marks.forget(claim)

    def _replacement_lost(self, decision: Decision, member: Member, claim: NodeClaim | None) -> Verdict:
        now = datetime.now(UTC)
        avoided = self._reader.state.avoided
        if any(each.plan == member.plan and not each.node_pool and now < each.until for each in avoided):
            # No fault of the pool's, and the next search picks another plan.
            return Verdict(decision=decision, undo=f"{member.plan} is sold out")
        why = leaving_because(claim) if claim else "it was refused, or has been deleted"
        return Verdict(decision=decision, undo=f"the replacement {member.claim} failed: {why}", replacement_failed=True)

    def _after_failure(self, health: PoolHealth, verdict: Verdict) -> PoolHealth:
        cooldown = self._timing.breaker_hold
        streak = health.replacements.after_failure(verdict.decision.id, verdict.undo, datetime.now(UTC), cooldown)
        return health.with_replacements(streak)

    async def _review(self, decision: Decision, drafts: list[NodeClaim], *, committed: bool) -> Verdict:
        candidates = await self._candidates(decision)
        pauses = await self._reader.pauses(candidates)
        await self._reader.catch_up()
        for name in filter(None, (claim.status.node_name for claim in candidates)):
            # Into the snapshot: a protected pod may have been bound just before the taint, unseen by the watch.
            await self._kube.get(kinds.NODES, name)
            await self._kube.pods_on(name)
        cluster, state = await self._reader.snapshot(), self._reader.state
        cluster = replace(cluster, node_claims=[*cluster.node_claims, *drafts])
        state = state.model_copy(update={"pauses": (*state.pauses, *pauses)})
        outcome = await asyncio.to_thread(review, decision, cluster, state, self._options, committed=committed)
        for pool_name, stop in outcome.upgrade_stops.items():
            # Before the candidates are released, or the next search would choose them again.
            with self._failures.isolated(cluster.node_pool(pool_name) or pool_name, Chore.REMEMBER):
                await self._store.update_health(pool_name, cluster, partial(PoolHealth.with_upgrade, stop=stop))
        kept = tuple(each for each in decision.candidates if each.claim in outcome.keep)
        if failed := len(decision.candidates) - len(kept):
            kind = instruments.consolidation_type(decision.reason, len(decision.candidates))
            instruments.FAILED_VALIDATIONS.labels(kind).inc(failed)
        if not kept:
            return Verdict(
                decision=decision, undo=outcome.why or "it no longer saves anything", replacement_failed=outcome.wasted
            )
        for claim in candidates:
            if claim.name not in outcome.keep:
                await self._drop(claim, decision, outcome.why)
        moving = sum(
            pod.reschedulable
            for claim in candidates
            if claim.name in outcome.keep
            for pod in cluster.pods_on(claim.status.node_name)
        )
        return Verdict(decision=decision.model_copy(update={"candidates": kept, "pods_to_move": moving}))

    async def _drop(self, claim: NodeClaim, decision: Decision, why: str) -> None:
        reason = "DisruptionBlocked" if decision.reason == "Drifted" else "ConsolidationRejected"
        self._tell(claim, reason, f"Called off disruption/{decision.id}: {why}")
        with self._failures.isolated(claim, Chore.RELEASE):
            await (self._marks.forget if claim.leaving else self._marks.release)(claim)

    async def _candidates(self, decision: Decision) -> list[NodeClaim]:
        return await self._marks.members(decision, decision.candidates)

    async def _replacements(self, decision: Decision) -> list[NodeClaim]:
        return await self._marks.members(decision, decision.replacements)

    async def _update_health(self, decision: Decision, change: Callable[[PoolHealth], PoolHealth]) -> None:
        cluster = await self._reader.snapshot()
        for pool in filter(None, map(cluster.node_pool, {member.node_pool for member in decision.candidates})):
            with self._failures.isolated(pool, Chore.REMEMBER):
                await self._store.update_health(pool.name, cluster, change)

    async def _annotate(self, claim: NodeClaim, annotations: Mapping[str, str | None]) -> None:
        await self._kube.update(kinds.NODE_CLAIMS, claim, annotate(annotations).change)

    async def _is_over_limit(self, claim: NodeClaim) -> bool:
        await self._reader.catch_up()
        return bool(overdrawn(claim, await self._reader.snapshot(), self._options))

    def _tell(self, claim: NodeClaim, reason: str, message: str) -> None:
        for about in (claim, self._reader.cached_node_of(claim)):
            self._events.normal(about, reason, message)
