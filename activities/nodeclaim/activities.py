"""The steps under the names that a node's history shows."""

from temporalio import activity

from activities.cluster import Services
from activities.contract import ClaimRef, NodePauseChange, Step
from activities.nodeclaim import joining, launch, serving, termination
from activities.nodeclaim.first_look import first_look
from activities.nodeclaim.handle import run_step
from activities.nodeclaim.startup_gate import GateOpener


class NodeClaimActivities:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._opener = GateOpener(services)

    @activity.defn(name="read_claim")
    async def read_claim(self, ref: ClaimRef) -> Step:
        return await run_step(self._services, ref, first_look)

    @activity.defn(name="launch_pool")
    async def launch_pool(self, ref: ClaimRef) -> Step:
        return await run_step(self._services, ref, launch.launch)

    @activity.defn(name="register_node")
    async def register_node(self, ref: ClaimRef) -> Step:
        return await run_step(self._services, ref, joining.register)

    @activity.defn(name="initialize_node")
    async def initialize_node(self, ref: ClaimRef) -> Step:
        return await run_step(self._services, ref, lambda handle: joining.initialize(handle, self._opener))

    @activity.defn(name="review_node")
    async def review_node(self, ref: ClaimRef) -> Step:
        return await run_step(self._services, ref, serving.serve)

    @activity.defn(name="save_node_pause")
    async def save_node_pause(self, change: NodePauseChange) -> Step:
        return await run_step(self._services, change.claim, lambda handle: serving.save_pause(handle, change.requests))

    @activity.defn(name="drain_node")
    async def drain_node(self, ref: ClaimRef) -> Step:
        return await run_step(self._services, ref, termination.drain)

    @activity.defn(name="await_volumes")
    async def await_volumes(self, ref: ClaimRef) -> Step:
        return await run_step(self._services, ref, termination.await_volumes)

    @activity.defn(name="delete_machine")
    async def delete_machine(self, ref: ClaimRef) -> Step:
        return await run_step(self._services, ref, termination.delete_machine)
