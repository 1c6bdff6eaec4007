"""The activity that keeps statuses, tags and taints up to date, and the repair of broken nodes."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

from temporalio import activity

from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.kube.events import EventRecorder
from activities.clients.kube.informer import Informer
from activities.clients.kube.state_store import StateStore
from activities.cluster import ClusterReader
from activities.drain.surge import Surge
from activities.housekeeping.instance_tags import InstanceTagger
from activities.housekeeping.statuses import PredictionAnnouncer, StatusWriter
from activities.housekeeping.taint_propagation import TaintPropagator
from activities.nodeclaim.applier import Applier
from domain.apis import names
from domain.apis.meta import format_time
from domain.apis.nodeclaim import NodeClaim, termination_deadline
from domain.cloudprovider.facts import InstanceFacts
from domain.disruption.deadlines import until_next_deadline
from domain.nodeclaim.repair import lasting_fault, repairs_due
from domain.state.cluster import Cluster
from domain.state.gates import NODE_REPAIR, PREDICTION, TAINT_PROPAGATION
from domain.state.options import SchedulingOptions, WorkerConfig
from domain.state.timing import Timing


class NodeRepairer:
    """Replaces nodes that have stayed broken, past budgets, PDBs, do-not-disrupt and pauses."""

    def __init__(self, kube: KubeClient, events: EventRecorder, applier: Applier, timing: Timing) -> None:
        self._kube, self._events, self._applier, self._timing = kube, events, applier, timing

    async def repair(self, cluster: Cluster) -> None:
        for repair in repairs_due(cluster, self._timing):
            deadline = termination_deadline(repair.claim)
            if repair.claim.deleting and deadline and deadline <= cluster.now:
                continue
            if repair.blocked:
                for about in (repair.claim, repair.node, cluster.node_pool(repair.claim.pool_name)):
                    self._events.warning(about, "NodeRepairBlocked", repair.blocked)
                continue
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
    _options: SchedulingOptions
    _timing: Timing
    _published_facts: InstanceFacts | None = None

    @activity.defn(name="update_statuses")
    async def update_statuses(self) -> timedelta | None:
        """Runs one round, and returns how soon another is due even if nothing changes."""
        cluster = await self._reader.snapshot()
        unfinished = await self._surge.hand_back(cluster)
        unfinished |= not await self._statuses.write(cluster)
        if NODE_REPAIR in cluster.gates:
            await self._repairer.repair(cluster)
        if TAINT_PROPAGATION in cluster.gates:
            unfinished |= await self._propagator.propagate(list(self._claims.objects.values()), cluster)
        if PREDICTION in cluster.gates:
            self._announcer.announce(cluster)
        if (catalog := self._reader.catalog).instances != self._published_facts:
            # At once, or `tenon why` would disagree with the class's status.
            await self._store.publish(WorkerConfig.of(catalog, self._options, cluster.gates))
            self._published_facts = catalog.instances
        unfinished |= await self._tagger.tag_instances(cluster)
        if unfinished:
            return self._timing.status_period
        return await asyncio.to_thread(until_next_deadline, cluster, self._reader.state, self._options, self._timing)

    @activity.defn(name="refresh_statuses")
    async def refresh_statuses(self) -> None:
        """Runs one round for a workflow that release 0.1.0 started."""
        await self.update_statuses()
