"""Which replica reports on the cluster as a whole. Karpenter's dashboards add up series that only its leader serves.

The role is a lease, kept as an annotation of the ConfigMap `tenon-worker`. It needs no permission of its own,
holds while Temporal is down, and decides nothing but who serves those series.
"""

import asyncio
import socket
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import structlog

from activities.clients.kube.client import KubeClient
from activities.clients.kube.errors import KubeError
from activities.clients.kube.kinds import CONFIG_MAPS
from activities.clients.kube.leases import OtherController
from domain.apis import names
from domain.apis.patches import annotations_patch
from domain.state.worker_config import WORKER_CONFIG_NAME

log = structlog.get_logger()

_RENEWALS_IN_A_TERM = 3
_LAST_WRITE_SECONDS = 1


class Reporter:
    def __init__(self, kube: KubeClient, rivals: OtherController, namespace: str, port: int, term: timedelta) -> None:
        self._kube, self._rivals = kube, rivals
        self._key = f"{namespace}/{WORKER_CONFIG_NAME}"
        self._metadata = {"name": WORKER_CONFIG_NAME, "namespace": namespace}
        # No two live workers share this, and one that restarts in its pod goes on at once.
        self._name = f"{socket.gethostname()}:{port}"
        self._term = term.total_seconds()
        self._renewed_at: float | None = None
        self._resigned = False
        # A lease is timed from when this process first saw it, so that clocks need not agree.
        self._seen, self._seen_at = "", 0.0

    @property
    def chosen(self) -> bool:
        """As far as this replica last heard. Another Karpenter that is in charge serves the same series itself."""
        return self._renewed_at is not None and not self._rivals.rival

    @property
    def overdue_seconds(self) -> float:
        """For how long another replica may have had the role."""
        return max(0.0, time.monotonic() - (self._renewed_at or 0) - self._term)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(self._term / _RENEWALS_IN_A_TERM)
            await self.renew()

    async def renew(self) -> None:
        if self._rivals.rival or self._resigned:
            self._renewed_at = None
            return
        try:
            await self._renew()
        except KubeError as error:
            log.debug("the reporter's lease was not renewed", error=str(error))

    async def resign(self) -> None:
        self._renewed_at, self._resigned = None, True
        with suppress(KubeError, TimeoutError):
            async with asyncio.timeout(_LAST_WRITE_SECONDS):
                stored = await self._kube.get(CONFIG_MAPS, self._key)
                if stored and self._is_ours(stored.annotations.get(names.REPORTER, "")):
                    await self._kube.patch(CONFIG_MAPS, stored, annotations_patch(stored, {names.REPORTER: None}))

    async def _renew(self) -> None:
        began, stored = time.monotonic(), await self._kube.get(CONFIG_MAPS, self._key)
        lease = stored.annotations.get(names.REPORTER, "") if stored else ""
        if lease != self._seen:
            self._seen, self._seen_at = lease, time.monotonic()
        if lease and not self._is_ours(lease):
            self._renewed_at = None
            if began - self._seen_at < self._term:
                return
        ours = {"annotations": {names.REPORTER: f"{self._name} {datetime.now(UTC).isoformat()}"}}
        if stored:
            written = await self._kube.patch(CONFIG_MAPS, stored, {"metadata": ours})
        else:
            written = await self._kube.create(CONFIG_MAPS, {"metadata": {**self._metadata, **ours}})
        if written:
            self._renewed_at = began

    def _is_ours(self, lease: str) -> bool:
        return lease.partition(" ")[0] == self._name
