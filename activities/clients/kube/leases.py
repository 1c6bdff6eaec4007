"""Follows Karpenter's leader lease, so that Tenon stands by for as long as another autoscaler is in charge."""

import asyncio
from datetime import UTC, datetime

import structlog

from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.kube.informer import Informer
from domain.apis.core import Lease
from domain.state.leases import other_controller

log = structlog.get_logger()

# A lease runs out without any event.
_LOOK_SECONDS = 0.5


class OtherController:
    def __init__(self, kube: KubeClient, lease_name: str) -> None:
        self._leases = Informer(kube, kinds.LEASES, fields=f"metadata.name={lease_name}")
        self._leases.on_change(self._note_renewal)
        self._seen_renewed: dict[str, datetime] = {}
        self._known_at = datetime.now(UTC)

    @property
    def rival(self) -> str:
        """Who is in charge instead, or nothing."""
        # While the watch is down, a lease that is being renewed must not seem to run out.
        if self._leases.current:
            self._known_at = datetime.now(UTC)
        return other_controller(self._leases.objects.values(), self._known_at, self._seen_renewed)

    async def load(self) -> None:
        await self._leases.relist()
        self._known_at = datetime.now(UTC)

    async def follow(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._leases.follow())
            tasks.create_task(self._announce())

    async def until_alone(self) -> None:
        while self.rival:
            await asyncio.sleep(_LOOK_SECONDS)

    async def _announce(self) -> None:
        while True:
            if rival := self.rival:
                log.error("standing by", why=rival, fix="stop that controller, and Tenon takes over by itself")
                await self.until_alone()
                log.info("the other Karpenter has stopped")
            await asyncio.sleep(_LOOK_SECONDS)

    def _note_renewal(self, old: Lease | None, new: Lease | None) -> None:
        if old and new and old.spec.renew_time != new.spec.renew_time:
            self._seen_renewed[new.key] = datetime.now(UTC)
