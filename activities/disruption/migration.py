"""The activities of a `migration/<id>` workflow. They change the pool's Nodes, and never the pool at Linode."""

import asyncio
from dataclasses import dataclass
from functools import partial

import structlog
from temporalio import activity

from activities.clients.failures import Failures
from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.kube.events import EventRecorder
from activities.clients.linode.lke import LkeClient
from activities.cluster import ClusterReader
from activities.contract import MigrationProgress, migration_workflow_id
from activities.disruption.marks import DecisionMarks
from activities.disruption.mover import PodMover
from activities.drain.drainer import Drainer
from domain.apis.core import Node
from domain.apis.meta import Json
from domain.apis.migration import Stage, stage_of, stage_patch
from domain.disruption.migration import MigrationStep, Phase, next_step, nodes_of
from domain.nodeclaim.drain import Drain, DrainKind
from domain.state.cluster import Cluster
from domain.state.failures import Chore
from domain.state.options import SchedulingOptions

log = structlog.get_logger()


@dataclass
class Migrator:
    _kube: KubeClient
    _reader: ClusterReader
    _events: EventRecorder
    _lke: LkeClient
    _marks: DecisionMarks
    _mover: PodMover
    _drainer: Drainer
    _failures: Failures
    _options: SchedulingOptions

    @activity.defn(name="check_lke_autoscaler")
    async def check_autoscaler(self, pool_id: str) -> str:
        """Returns a warning if LKE would refill the pool, or if Linode did not say."""
        subject = migration_workflow_id(pool_id)
        with self._failures.isolated(subject, Chore.CALL_LINODE):
            scales = await self._lke.has_autoscaler(int(pool_id))
            return (
                f"LKE's autoscaler is on for LKE pool {pool_id} and would refill it, so turn it off" if scales else ""
            )
        # The migration needs nothing of Linode, so this is not tried again.
        self._failures.clear(subject, Chore.CALL_LINODE)
        return f"Linode did not say whether LKE's autoscaler is on for LKE pool {pool_id}. If it is, turn it off"

    @activity.defn(name="migrate_pool")
    async def migrate(self, pool_id: str) -> MigrationProgress:
        cluster, pauses = await self._reader.snapshot(), await self._reader.cluster_pauses()
        step = await asyncio.to_thread(next_step, pool_id, cluster, pauses, self._options)
        nodes = nodes_of(pool_id, cluster)
        drained = sum(stage_of(node) is Stage.DRAINED for node in nodes)
        progress = MigrationProgress(
            phase=step.phase.value, note=step.note, nodes=len(nodes), drained=drained, kept=dict(step.kept)
        )
        for node in nodes:
            if why := step.kept.get(node.name):
                self._events.normal(node, "MigrationBlocked", f"Not migrated: {why}")
        if step.drain:
            with self._failures.isolated(step.drain, Chore.MIGRATE):
                return await self._drain(step.drain, pool_id, progress)
        else:
            progress = progress.model_copy(update={"advanced": await self._record_all(step, cluster)})
            await self._marks.lift_idle_reservations(migration_rests=step.phase is Phase.PAUSED)
        refusal = next(filter(None, (self._failures.of(node, Chore.MIGRATE) for node in nodes)), None)
        return progress.model_copy(update={"note": f"{step.note}, but {refusal}"}) if refusal else progress

    async def _record_all(self, step: MigrationStep, cluster: Cluster) -> bool:
        nodes = list(filter(None, map(cluster.node, step.stages)))
        writes = (
            self._failures.attempt(it, Chore.MIGRATE, partial(self._record, it, step.stages[it.name])) for it in nodes
        )
        return any(await asyncio.gather(*writes))

    async def _record(self, node: Node, stage: Stage | None) -> None:
        def change(current: Node) -> Json:
            # The user may have cancelled since the step was worked out.
            return stage_patch(current, stage) if stage_of(current) is stage_of(node) else {}

        await self._kube.update(kinds.NODES, node, change)
        log.info("migrating node", node=node.name, stage=stage or "reopened")

    async def _drain(self, cached: Node, pool_id: str, progress: MigrationProgress) -> MigrationProgress:
        node = await self._kube.get(kinds.NODES, cached.name)
        if node is None or stage_of(node) is not Stage.CLOSED:
            return progress
        drain = Drain(node, DrainKind.VOLUNTARY, f"LKE pool {pool_id} is being migrated")
        steered = await self._mover.steer(drain)
        awaited, paused, advanced = steered.waiting_for, steered.paused, bool(steered.evicted)
        if not awaited:
            # Steering also has nothing to say once the room has gone, and it may have waited long for its turn.
            again = await asyncio.to_thread(next_step, pool_id, await self._reader.snapshot(), (), self._options)
            if again.drain is None or again.drain.name != node.name:
                return progress
            result = await self._drainer.drain(drain)
            if result.wait is None:
                await self._record(node, Stage.DRAINED)
                return progress.model_copy(update={"advanced": True})
            awaited, paused = result.wait.message, bool(result.pauses)
        phase = Phase.PAUSED if paused else Phase.DRAINING
        note = f"draining {node.name}, and waiting for {awaited}"
        return progress.model_copy(update={"phase": phase.value, "note": note, "advanced": advanced})
