"""The activity that keeps statuses, tags and taints up to date, and the repair of broken nodes."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from temporalio import activity

from activities.clients.failures import Failures
from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.kube.events import EventRecorder
from activities.clients.kube.informer import Informer
from activities.clients.kube.state_store import StateStore
from activities.cluster import ClusterReader
from activities.contract import HOUSEKEEPING
from activities.drain.surge import Surge
from activities.housekeeping.instance_tags import InstanceTagger
from activities.housekeeping.statuses import PredictionAnnouncer, StatusWriter
from activities.housekeeping.taint_propagation import TaintPropagator
from activities.nodeclaim.applier import Applier
from activities.nodeclaim.kept import KeptNodes
from domain.apis import names
from domain.apis.meta import format_time
from domain.apis.nodeclaim import NodeClaim, termination_deadline
from domain.cloudprovider.facts import InstanceFacts, LkeFacts
from domain.disruption.deadlines import until_next_deadline
from domain.nodeclaim.repair import Repair, lasting_fault, repairs_due
from domain.state.cluster import Cluster
from domain.state.failures import Chore
from domain.state.gates import NODE_REPAIR, PREDICTION, TAINT_PROPAGATION
from domain.state.options import SchedulingOptions, WorkerConfig
from domain.state.timing import Timing


@dataclass
class NodeRepairer:
    """Replaces nodes that have stayed broken, past budgets, PDBs, do-not-disrupt and pauses."""

    _kube: KubeClient
    _events: EventRecorder
    _applier: Applier
    _timing: Timing

    async def repair(self, repair: Repair, cluster: Cluster) -> None:
        deadline = termination_deadline(repair.claim)
        if repair.claim.deleting and deadline and deadline <= cluster.now:
            return
        if repair.blocked:
            for about in (repair.claim, repair.node, cluster.node_pool(repair.claim.pool_name)):
                self._events.warning(about, "NodeRepairBlocked", repair.blocked)
            return
        node = await self._kube.get(kinds.NODES, repair.node.name)
        if node and (fault := lasting_fault(node, cluster.now, self._timing)):
            at_once = {names.TERMINATION_TIMESTAMP: format_time(cluster.now)}
            await self._applier.delete_claim(repair.claim, fault, at_once)


@dataclass
class Housekeeper:
    _claims: Informer[NodeClaim]
    _reader: ClusterReader
    _store: StateStore
    _surge: Surge
    _statuses: StatusWriter
    _repairer: NodeRepairer
    _propagator: TaintPropagator
    _announcer: PredictionAnnouncer
    _tagger: InstanceTagger
    _kept: KeptNodes
    _failures: Failures
    _options: SchedulingOptions
    _timing: Timing
    _published_facts: tuple[LkeFacts, InstanceFacts | None] | None = None

    @activity.defn(name="update_statuses")
    async def update_statuses(self) -> timedelta | None:
        """Runs one round, and returns how soon another is due even if nothing changes."""
        cluster, attempt, surging = await self._reader.snapshot(), self._failures.attempt, True
        with self._failures.isolated(HOUSEKEEPING, Chore.UNDO_SURGE):
            surging = await self._surge.hand_back(cluster)
        await self._statuses.write(cluster)
        for repair in repairs_due(cluster, self._timing) if NODE_REPAIR in cluster.gates else ():
            await attempt(repair.claim, Chore.REPAIR, partial(self._repairer.repair, repair, cluster))
        # As they were written, since the snapshot's have their pools' taints already.
        for claim in list(self._claims.objects.values()) if TAINT_PROPAGATION in cluster.gates else ():
            await attempt(claim, Chore.PROPAGATE_TAINTS, partial(self._propagator.propagate, claim, cluster))
        if PREDICTION in cluster.gates:
            self._announcer.announce(cluster)
        catalog = self._reader.catalog
        if (catalog.lke, catalog.instances) != self._published_facts:
            # At once, or `tenon why` would disagree with the class's status.
            with self._failures.isolated(HOUSEKEEPING, Chore.PUBLISH):
                await self._store.publish(WorkerConfig.of(catalog, self._options, cluster.gates))
                self._published_facts = catalog.lke, catalog.instances
        await self._tagger.tag_instances(cluster)
        again = await self._kept.refresh(cluster, state := self._reader.state)
        if surging:
            return self._timing.status_period
        deadline = await asyncio.to_thread(until_next_deadline, cluster, state, self._options, self._timing)
        return min(filter(None, (deadline, again)), default=None)

    @activity.defn(name="refresh_statuses")
    async def refresh_statuses(self) -> None:
        """Runs one round for a workflow that release 0.1.0 started."""
        await self.update_statuses()
