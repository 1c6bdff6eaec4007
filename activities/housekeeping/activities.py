"""The activities of the `housekeeping` workflow, under the names that its history shows."""

from temporalio import activity

from activities.cluster import Services
from activities.contract import Suspect, Sweep
from activities.disruption.lull import Lull
from activities.drain.surge import hand_back_pods
from activities.housekeeping import garbage_collection, resumption, statuses
from activities.housekeeping.instance_tags import InstanceTagger
from activities.housekeeping.prediction_events import PredictionAnnouncer
from activities.housekeeping.repair import repair_nodes
from activities.housekeeping.taint_propagation import propagate_taints
from domain.state import gates
from domain.state.worker_config import WorkerConfig


class HousekeepingActivities:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._tagger = InstanceTagger(services)
        self._lull = Lull(services)
        self._announcer = PredictionAnnouncer(services)
        self._published_facts = services.plans.catalog.instances

    @activity.defn(name="refresh_statuses")
    async def refresh_statuses(self) -> None:
        await hand_back_pods(self._services)
        if self._lull.lasts():
            return
        await statuses.refresh_statuses(self._services)
        if gates.NODE_REPAIR in self._services.gates:
            await repair_nodes(self._services)
        if gates.TAINT_PROPAGATION in self._services.gates:
            await propagate_taints(self._services)
        if gates.PREDICTION in self._services.gates:
            await self._announcer.announce()
        if self._services.plans.catalog.instances != self._published_facts:
            # At once, or `tenon why` would disagree with the class's status.
            await self._publish()
        await self._tagger.tag_instances()
        self._lull.begin()

    @activity.defn(name="resume_work")
    async def resume_work(self) -> None:
        await resumption.resume_work(self._services)
        await self._publish()

    @activity.defn(name="sweep_orphans")
    async def sweep_orphans(self, suspects: tuple[Suspect, ...]) -> Sweep:
        return await garbage_collection.sweep(self._services, suspects)

    async def _publish(self) -> None:
        services, catalog = self._services, self._services.plans.catalog
        await services.state.publish(WorkerConfig.of(catalog, services.options, services.gates))
        self._published_facts = catalog.instances
