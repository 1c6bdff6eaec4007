"""Finds work that has lost its workflow, and marks that have lost their decision."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import structlog
from temporalio import activity

from activities.clients.failures import Failures, describe
from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.kube.state_store import StateStore
from activities.clients.temporal import WorkflowClient
from activities.cluster import ClusterReader
from activities.contract import (
    CHANGED,
    HOUSEKEEPING,
    DisruptionPlan,
    claim_workflow_id,
    decision_workflow_id,
    migration_workflow_id,
)
from activities.disruption.marks import DecisionMarks
from domain.apis import names
from domain.apis.core import Node
from domain.apis.decision import decision_of
from domain.apis.migration import migrating_pools
from domain.apis.nodeclaim import DISRUPTION_REASON, NodeClaim
from domain.disruption.migration import has_work
from domain.state.failures import Chore
from domain.state.options import SchedulingOptions, WorkerConfig

log = structlog.get_logger()

# A decision is recorded just before its workflow starts, and must be left to start with its replacements.
_STARTING = timedelta(seconds=5)


@dataclass
class WorkResumer:
    _kube: KubeClient
    _reader: ClusterReader
    _store: StateStore
    _workflows: WorkflowClient
    _marks: DecisionMarks
    _failures: Failures
    _options: SchedulingOptions

    async def wake_or_start(self, claim_name: str) -> None:
        if await self._workflows.signal(claim_workflow_id(claim_name), CHANGED):
            return
        # Live, or the cache's copy of a claim that has just ended would start an empty second run.
        claim = await self._kube.get(kinds.NODE_CLAIMS, claim_name)
        # One that Tenon has released can linger under someone else's finalizer.
        if claim and claim.ours and (not claim.deleting or names.TERMINATION_FINALIZER in claim.metadata.finalizers):
            await self._workflows.start_claim(claim)

    async def wake_or_start_migration(self, lke_pool: str) -> None:
        woken = await self._workflows.signal(migration_workflow_id(lke_pool), CHANGED)
        if not woken and has_work(lke_pool, await self._reader.snapshot()):
            await self._workflows.start_migration(lke_pool)

    async def resume_periodically(self, period: timedelta, may_act: Callable[[], bool]) -> None:
        while True:
            await asyncio.sleep(period.total_seconds())
            try:
                if may_act():
                    await self.resume_work()
            except Exception as error:  # As in an activity, a fault is tried again rather than end the worker.
                describe(error, failed="resume_work")

    @activity.defn(name="resume_work")
    async def resume_work(self) -> None:
        cluster, running = await self._reader.snapshot(), await self._workflows.running_ids()
        for claim in cluster.node_claims:
            node = cluster.node_of(claim)
            # A serving node has no timer, so one that should be leaving is woken in case a signal was lost.
            if claim_workflow_id(claim.name) not in running or claim.leaving or (node and node.deleting):
                await self.wake_or_start(claim.name)
            live = await self._kube.get(kinds.NODE_CLAIMS, claim.name) if _has_leftover_marks(claim, node) else None
            if live and _has_leftover_marks(live, node):
                log.info("clearing marks that no decision owns", nodeclaim=claim.name)
                await self._failures.attempt(live, Chore.RELEASE, partial(self._marks.release, live))
        await self._marks.lift_idle_reservations()
        for decision in {each.id: each for claim in cluster.node_claims if (each := decision_of(claim))}.values():
            lost = decision_workflow_id(decision.id) not in running and cluster.now - decision.decided_at > _STARTING
            if lost and await self._marks.members(decision, (*decision.candidates, *decision.replacements)):
                await self._workflows.start_decision(DisruptionPlan(decision=decision))
        for lke_pool in migrating_pools(cluster.nodes):
            if migration_workflow_id(lke_pool) not in running and has_work(lke_pool, cluster):
                await self._workflows.start_migration(lke_pool)
        with self._failures.isolated(HOUSEKEEPING, Chore.PUBLISH):
            await self._store.publish(WorkerConfig.of(self._reader.catalog, self._options, cluster.gates))


def _has_leftover_marks(claim: NodeClaim, node: Node | None) -> bool:
    marked = (
        names.DECISION in claim.annotations
        or claim.status.condition(DISRUPTION_REASON) is not None
        or (node is not None and node.has_taint(names.DISRUPTED_TAINT))
    )
    return marked and not claim.leaving and decision_of(claim) is None
