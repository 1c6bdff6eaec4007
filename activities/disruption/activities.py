"""The activities of a `disruption/<id>` workflow. Each rereads the decision's claims before it acts."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal

import structlog
from temporalio import activity

from activities.clients.kube import kinds
from activities.clients.kube.client import parse
from activities.clients.telemetry import instruments, tracing
from activities.cluster import Services
from activities.contract import ADMIT, SCHEDULING, Admission, DisruptionPlan, Progress, Verdict
from activities.disruption import marks
from activities.disruption.mover import Mover
from activities.nodeclaim.handle import delete_claim, leaving_because
from activities.provisioning.drafts import annotated
from domain.apis import names
from domain.apis.decision import Decision, Member
from domain.apis.formatting import some_of
from domain.apis.meta import Json
from domain.apis.nodeclaim import NodeClaim
from domain.apis.patches import annotations_patch
from domain.disruption.validation import review
from domain.pods.dra.counting import with_devices
from domain.scheduling.limits import overdrawn
from domain.state.breakers import PoolHealth, Streak
from domain.state.cluster import Cluster
from domain.state.gates import DRA

log = structlog.get_logger()

OVER_LIMIT = "OverLimit"

Stage = Literal["new", "replacing", "draining"]


class DisruptionActivities:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._mover = Mover(services)

    @activity.defn(name="read_decision")
    async def read_decision(self, decision: Decision) -> Stage:
        """How far the decision has come, going by its claims alone."""
        candidates = await marks.live_members(self._services, decision, decision.candidates)
        if not candidates or any(claim.retiring == decision.reason for claim in candidates):
            return "draining"
        return "replacing" if await marks.live_members(self._services, decision, decision.replacements) else "new"

    @activity.defn(name="validate_decision")
    async def validate_decision(self, plan: DisruptionPlan) -> Verdict:
        """Before anything is bought, with the replacements as drafts."""
        if len(plan.replacements) < len(plan.decision.replacements):
            return Verdict(decision=plan.decision, undo="its workflow was lost before the replacements were bought")
        return await self._review(
            plan.decision, [parse(kinds.NODE_CLAIMS, each) for each in plan.replacements], committed=False
        )

    @activity.defn(name="taint_candidates")
    async def taint_candidates(self, decision: Decision) -> None:
        for claim in await marks.live_members(self._services, decision, decision.candidates):
            await marks.hold(self._services, claim, decision)
            if decision.reason == "Underutilized":
                cache, message = self._services.cache, f"disruption/{decision.id}: {decision.summary}"
                node, pool = (
                    cache.nodes.objects.get(claim.status.node_name),
                    cache.node_pools.objects.get(claim.pool_name),
                )
                for about in (claim, node, pool):
                    self._services.events.normal(about, "ConsolidationApproved", message)
        labels = instruments.decision_labels(decision)
        instruments.DECISIONS.labels(*labels).inc()
        for pool_name in {member.node_pool for member in decision.candidates}:
            instruments.POOL_DECISIONS.labels(pool_name, *labels).inc()

    @activity.defn(name="request_replacements")
    async def request_replacements(self, plan: DisruptionPlan) -> None:
        """Only `scheduling` spends, so it is asked to."""
        decision = plan.decision
        manifests = tuple(annotated(manifest, decision.to_annotation()) for manifest in plan.replacements)
        admission = Admission(
            manifests=manifests, planned_at=datetime.now(UTC), decision=decision.id, trace=tracing.hand_on()
        )
        await self._services.workflows.signal(SCHEDULING, ADMIT, admission)

    @activity.defn(name="check_replacements")
    async def check_replacements(self, decision: Decision) -> Verdict:
        services = self._services
        if pauses := await services.live_pauses(await marks.live_members(services, decision, decision.candidates)):
            return Verdict(decision=decision, undo=str(pauses[0]))
        claims = {claim.name: claim for claim in await marks.live_members(services, decision, decision.replacements)}
        for member in decision.replacements:
            if member.claim not in claims or claims[member.claim].leaving:
                return await self._replacement_lost(decision, member, claims.get(member.claim))
        awaited = [claim for claim in claims.values() if not claim.initialized]
        for claim in awaited:
            services.events.normal(claim, "DisruptionLaunching", f"Launching NodeClaim: {decision.reason}")
            services.events.normal(claim, "DisruptionWaitingReadiness", "Waiting on readiness to continue disruption")
        waiting_for = f"replacements to be ready: {some_of([claim.name for claim in awaited])}" if awaited else ""
        return Verdict(decision=decision, waiting_for=waiting_for)

    @activity.defn(name="recheck_fit")
    async def recheck_fit(self, decision: Decision) -> Verdict:
        """Against the real replacements, which may be smaller than they were predicted to be."""
        return await self._review(decision, [], committed=True)

    @activity.defn(name="retire_candidates")
    async def retire_candidates(self, decision: Decision) -> None:
        """From here on a pause holds the decision, and no longer undoes it."""
        services = self._services
        retiring = {names.RETIRING: decision.reason, **decision.to_annotation()}
        if decision.reason != "Empty":
            retiring[names.MOVING] = decision.id

        def retire(current: NodeClaim) -> Json:
            return {} if current.leaving else annotations_patch(current, retiring)

        for claim in await marks.live_members(services, decision, decision.candidates):
            await services.kube.update(kinds.NODE_CLAIMS, claim, retire)
            for about in (claim, services.cache.nodes.objects.get(claim.status.node_name)):
                services.events.normal(about, "DisruptionTerminating", f"Disrupting: {decision.summary}")
        if decision.replacements:
            for pool_name in {member.node_pool for member in decision.candidates}:
                await services.update_health(pool_name, lambda health: health.with_replacements(Streak()))

    @activity.defn(name="move_pods")
    async def move_pods(self, decision: Decision) -> Progress:
        return await self._mover.step(decision)

    @activity.defn(name="finish_moving")
    async def finish_moving(self, decision: Decision) -> None:
        """Leaves whatever is still on the candidates to their own workflows."""
        services = self._services
        for claim in await marks.live_members(services, decision, decision.candidates):
            await services.kube.update(
                kinds.NODE_CLAIMS, claim, lambda current: annotations_patch(current, {names.MOVING: None})
            )
        await marks.lift_idle_reservations(services)

    @activity.defn(name="check_drains")
    async def check_drains(self, decision: Decision) -> Verdict:
        """Keeps the replacements out of other decisions until the pods that they are for have left."""
        services = self._services
        candidates = await marks.live_members(services, decision, decision.candidates)
        if leaving := [claim.name for claim in candidates if claim.leaving]:
            return Verdict(decision=decision, waiting_for=f"nodes to drain and go: {some_of(leaving)}")
        for claim in (*candidates, *await marks.live_members(services, decision, decision.replacements)):
            await marks.release(services, claim)
        return Verdict(decision=decision)

    @activity.defn(name="undo_decision")
    async def undo_decision(self, verdict: Verdict) -> None:
        services, decision = self._services, verdict.decision
        log.info("undoing decision", decision=decision.id, why=verdict.undo)
        if verdict.replacement_failed:
            # Before the candidates are released, or the next search could choose them again past the breaker.
            for pool_name in {member.node_pool for member in decision.candidates}:
                await services.update_health(pool_name, lambda health: self._after_failure(health, verdict))
        for claim in await marks.live_members(services, decision, decision.replacements):
            if not claim.initialized and not claim.deleting:
                await delete_claim(services, claim, f"disruption/{decision.id} was undone: {verdict.undo}")
            elif not claim.leaving and overdrawn(claim, (await services.fresh_snapshot())[0], services.options):
                # Drained rather than deleted, since it may have pods by now, and a pause must hold for them.
                await services.kube.update(
                    kinds.NODE_CLAIMS, claim, lambda current: annotations_patch(current, {names.RETIRING: OVER_LIMIT})
                )
            await marks.forget(services, claim)
        for claim in await marks.live_members(services, decision, decision.candidates):
            await self._drop(claim, decision, verdict.undo)
        if verdict.replacement_failed:
            instruments.FAILED_DECISIONS.labels(*instruments.decision_labels(decision)).inc()

    async def _replacement_lost(self, decision: Decision, member: Member, claim: NodeClaim | None) -> Verdict:
        now = datetime.now(UTC)
        avoided = (await self._services.state.read()).avoided
        if any(each.plan == member.plan and not each.node_pool and now < each.until for each in avoided):
            # No fault of the pool's, and the next search picks another plan.
            return Verdict(decision=decision, undo=f"{member.plan} is sold out")
        why = leaving_because(claim) if claim else "it was refused, or has been deleted"
        return Verdict(decision=decision, undo=f"the replacement {member.claim} failed: {why}", replacement_failed=True)

    def _after_failure(self, health: PoolHealth, verdict: Verdict) -> PoolHealth:
        hold = self._services.timing.breaker_hold
        streak = health.replacements.after_failure(verdict.decision.id, verdict.undo, datetime.now(UTC), hold)
        return health.with_replacements(streak)

    async def _review(self, decision: Decision, drafts: list[NodeClaim], *, committed: bool) -> Verdict:
        services = self._services
        candidates = await marks.live_members(services, decision, decision.candidates)
        pauses = await services.live_pauses(candidates)
        cluster, state = await services.fresh_snapshot()
        cluster = await self._with_live_candidates(
            replace(cluster, node_claims=[*cluster.node_claims, *drafts]), candidates
        )
        state = state.model_copy(update={"pauses": (*state.pauses, *pauses)})
        outcome = await asyncio.to_thread(review, decision, cluster, state, services.options, committed=committed)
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

    async def _with_live_candidates(self, cluster: Cluster, candidates: list[NodeClaim]) -> Cluster:
        """A protected pod may have been bound just before the taint, and the watch may not have shown it yet."""
        node_names = {claim.status.node_name for claim in candidates if claim.status.node_name}
        live_nodes = [await self._services.kube.get(kinds.NODES, name) for name in sorted(node_names)]
        live_pods = {pod.key: pod for name in sorted(node_names) for pod in await self._services.kube.pods_on(name)}
        other_pods = (pod for pod in cluster.pods if pod.spec.node_name not in node_names and pod.key not in live_pods)
        cluster = replace(
            cluster,
            nodes=[*(node for node in cluster.nodes if node.name not in node_names), *filter(None, live_nodes)],
            pods=[*other_pods, *live_pods.values()],
        )
        return with_devices(cluster) if DRA in cluster.gates else cluster

    async def _drop(self, claim: NodeClaim, decision: Decision, why: str) -> None:
        reason = "DisruptionBlocked" if decision.reason == "Drifted" else "ConsolidationRejected"
        for about in (claim, self._services.cache.nodes.objects.get(claim.status.node_name)):
            self._services.events.normal(about, reason, f"Called off disruption/{decision.id}: {why}")
        await (marks.forget if claim.leaving else marks.release)(self._services, claim)
