"""This process's copy of Linode's plans."""

import time
from dataclasses import replace
from datetime import timedelta

import structlog
from pydantic import ValidationError

from activities.linode.client import LinodeClient
from activities.linode.errors import LookAgainError
from domain.catalog.instance_types import Catalog
from domain.catalog.plans import Plan

log = structlog.get_logger()


class CatalogSource:
    def __init__(self, linode: LinodeClient, region: str, memory_overhead: float) -> None:
        self.catalog = Catalog(plans=(), region=region, memory_overhead=memory_overhead)
        self._linode = linode
        self._fetched_at: float | None = None

    async def refresh(self, older_than: timedelta) -> None:
        if self._fetched_at is not None and time.monotonic() - self._fetched_at < older_than.total_seconds():
            return
        plans = []
        for row in await self._linode.list("/linode/types"):
            try:
                plans.append(Plan.model_validate({key: value for key, value in row.items() if value is not None}))
            except ValidationError:
                log.warning("plan set aside: Linode's description of it cannot be read", plan=row["id"])
        if not plans:
            # Believing this would make every node look drifted.
            raise LookAgainError("Linode listed no plans")
        self.catalog, self._fetched_at = replace(self.catalog, plans=tuple(plans)), time.monotonic()
