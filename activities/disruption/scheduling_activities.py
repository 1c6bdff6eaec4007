"""The activities of the `scheduling` workflow, under the names that its history shows."""

from datetime import UTC, datetime

from temporalio import activity

from activities.cluster import Services
from activities.contract import Admission, DisruptionPlan, ProvisioningRound
from activities.disruption import search
from activities.disruption.lull import Lull
from activities.provisioning import provisioner
from domain.apis.pause import Pause, PauseRequest, after_requests
from domain.state.learned import State


class SchedulingActivities:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._searcher = search.Searcher(services)
        self._lull = Lull(services)

    @activity.defn(name="plan_nodes")
    async def plan_nodes(self) -> ProvisioningRound:
        return await provisioner.plan_round(self._services)

    @activity.defn(name="create_claims")
    async def create_claims(self, admission: Admission) -> list[str]:
        return await provisioner.admit(self._services, admission)

    @activity.defn(name="find_disruption")
    async def find_disruption(self) -> DisruptionPlan | None:
        if self._lull.lasts():
            return None
        plan = await self._searcher.search()
        if plan is None:
            self._lull.begin()
        return plan

    @activity.defn(name="reserve_disruption")
    async def reserve_disruption(self, plan: DisruptionPlan) -> bool:
        return await search.reserve(self._services, plan)

    @activity.defn(name="save_pauses")
    async def save_pauses(self, requests: tuple[PauseRequest, ...]) -> tuple[Pause, ...]:
        """Returns every pause in force."""
        # Resuming a NodePool by name is also how a person says that its launches and replacements may be tried again.
        resumed = {each.pause.node_pool for each in requests if each.resume and not each.pause.not_understood}

        def changed(state: State) -> State:
            for name in resumed & state.pool_health.keys():
                state = state.with_health(name, state.pool_health[name].with_breakers_closed())
            return state.model_copy(update={"pauses": after_requests(state.pauses, requests, datetime.now(UTC))})

        state = await self._services.state.update(changed)
        return state.all_pauses(self._services.cache.snapshot(self._services.plans.catalog))
