"""The two Leases that decide whether this process may act: Tenon's own leader's, and another Karpenter's."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import structlog

from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.kube.errors import KubeError
from activities.clients.kube.informer import Informer
from activities.clients.waiting import poll_until
from domain.apis.core import Lease
from domain.apis.meta import Json
from domain.apis.patches import annotations_patch
from domain.state.leases import LEADER_LEASE, other_controller

log = structlog.get_logger()

# Of the Lease's duration. The leader stops well before another replica may begin, as client-go's does.
_RENEWAL_SHARE = 2 / 15
_LEADING_SHARE = 2 / 3
_LAST_WRITE_SECONDS = 1
_OFFERED = "tenon/cannot-lead"


def can_act(lease: Lease) -> bool:
    """Whether the Lease names a holder, and that holder has not said that it cannot reach Temporal."""
    return bool(lease.spec.holder_identity) and _OFFERED not in lease.annotations


class LeaderElector:
    """A holder that cannot reach Temporal keeps the Lease for the gauges' sake, but offers it to any that can."""

    def __init__(
        self, kube: KubeClient, namespace: str, identity: str, duration: timedelta, can_lead: Callable[[], bool]
    ) -> None:
        self._kube, self._namespace, self._identity, self._can_lead = kube, namespace, identity, can_lead
        self._key = f"{namespace}/{LEADER_LEASE}"
        self._seconds = duration.total_seconds()
        # 0 unless this replica had the Lease when it last heard from Kubernetes.
        self.holds_until = 0.0
        self._acting = self._resigned = False
        # Another's Lease is timed from when this process saw it change, so that clocks need not agree.
        self._seen_version, self._seen_at = "", 0.0

    @property
    def is_leader(self) -> bool:
        return self._acting and not self._resigned and time.monotonic() < self.holds_until

    async def run(self) -> None:
        while True:
            await asyncio.sleep(self._seconds * _RENEWAL_SHARE)
            try:
                await asyncio.wait_for(self.acquire_or_renew(), self._seconds * _LEADING_SHARE / 2)
            except (KubeError, TimeoutError) as error:
                log.warning("the Lease could not be read or written", lease=self._key, error=str(error) or "timed out")

    async def acquire_or_renew(self) -> None:
        began, lease = time.monotonic(), await self._kube.get(kinds.LEASES, self._key)
        if lease and lease.metadata.resource_version != self._seen_version:
            self._seen_version, self._seen_at = lease.metadata.resource_version, time.monotonic()
        # The offer comes one renewal after this replica stopped acting, by when its steps have been cancelled.
        able, was_acting = self._can_lead(), self._acting
        self._acting &= able
        if lease and lease.spec.holder_identity not in ("", self._identity):
            self.holds_until = 0
            if began - self._seen_at < lease.spec.lease_duration_seconds and not (
                able and _OFFERED in lease.annotations
            ):
                return
        renewed, seconds = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"), math.ceil(self._seconds)
        offer = annotations_patch(lease or Lease(), {_OFFERED: None if able or was_acting else "true"})
        manifest = {
            "metadata": {"name": LEADER_LEASE, "namespace": self._namespace, **offer.get("metadata", {})},
            "spec": {"holderIdentity": self._identity, "leaseDurationSeconds": seconds, "renewTime": renewed},
        }
        if not self._resigned and await (
            self._kube.patch(kinds.LEASES, lease, manifest) if lease else self._kube.create(kinds.LEASES, manifest)
        ):
            self.holds_until, self._acting = began + self._seconds * _LEADING_SHARE, able

    async def resign(self) -> None:
        """Releases the Lease, so that the other replica need not wait for it to run out."""
        self.holds_until, self._resigned = 0, True

        def released(lease: Lease) -> Json:
            return {"spec": {"holderIdentity": None}} if lease.spec.holder_identity == self._identity else {}

        with suppress(KubeError, TimeoutError):
            async with asyncio.timeout(_LAST_WRITE_SECONDS):
                if lease := await self._kube.get(kinds.LEASES, self._key):
                    await self._kube.update(kinds.LEASES, lease, released)


class OtherController:
    """Follows Karpenter's leader Lease, so that Tenon stands by for as long as another autoscaler is in charge."""

    def __init__(self, kube: KubeClient, lease_name: str) -> None:
        self._leases = Informer(kube, kinds.LEASES, name=lease_name)
        self._leases.on_change(self._note_renewal)
        self._seen_renewed: dict[str, datetime] = {}
        self._known_at = datetime.now(UTC)

    @property
    def in_charge(self) -> str:
        """Says who is in charge instead of Tenon, if anyone."""
        # While the watch is down, a Lease that is being renewed must not seem to run out.
        if self._leases.current:
            self._known_at = datetime.now(UTC)
        return other_controller(self._leases.objects.values(), self._known_at, self._seen_renewed)

    async def load(self) -> None:
        await self._leases.relist()
        self._known_at = datetime.now(UTC)

    async def follow(self) -> None:
        await asyncio.gather(self._leases.follow(), self._announce())

    async def until_gone(self) -> None:
        # A Lease runs out without any event.
        await poll_until(lambda: not self.in_charge, every=0.5)

    async def _announce(self) -> None:
        while await poll_until(lambda: self.in_charge, every=0.5):
            log.error("standing by", why=self.in_charge, fix="stop that controller, and Tenon takes over by itself")
            await self.until_gone()
            log.info("the other Karpenter has stopped")

    def _note_renewal(self, old: Lease | None, new: Lease | None) -> None:
        if old and new and old.spec.renew_time != new.spec.renew_time:
            self._seen_renewed[new.key] = datetime.now(UTC)
