"""This process's copy of what Linode sells, and of what it says of the cluster."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import timedelta
from urllib.parse import quote

import structlog
from pydantic import ValidationError

from activities.clients.linode.client import LinodeClient
from activities.clients.linode.errors import AccountError, LinodeError, UnknownOutcomeError
from activities.clients.linode.instances import try_token
from activities.clients.linode.models import LkeCluster, read_reply
from domain.apis.launch_record import Mode
from domain.cloudprovider.facts import InstanceFacts, LkeFacts
from domain.cloudprovider.instance_types import Catalog
from domain.cloudprovider.linode_types import LinodeType
from domain.state.timing import Timing

log = structlog.get_logger()

_NEEDED_SCOPES = {"lke": "lke:read_write", "instance": "linodes:read_write"}


class CatalogSource:
    def __init__(
        self, linode: LinodeClient, cluster: LkeCluster, memory_overhead: float, *, dry_run: bool, mode: Mode = "lke"
    ) -> None:
        lke, instances = LkeFacts(enterprise=cluster.enterprise), InstanceFacts(dry_run=dry_run)
        self.catalog = Catalog(
            (), cluster.region, memory_overhead, lke=lke, instances=instances if mode == "instance" else None
        )
        self.mode = mode
        self._linode = linode
        self._cluster = cluster
        self._dry_run = dry_run
        self._fetched_at: dict[str, float] = {}

    async def refresh(self, timing: Timing) -> None:
        """Fetches whatever is due. Raises only while there are no plans at all: otherwise the last answer stands."""
        due: list[tuple[Callable[[], Awaitable[None]], timedelta]] = [
            (self._fetch_plans, timing.catalog_period),
            (self._fetch_availability, timing.avoid_plan),
            *([(self._check_cluster, timing.dry_run_period)] if self._dry_run else []),
        ]
        for fetch, period in due:
            last = self._fetched_at.get(fetch.__name__)
            if last is not None and time.monotonic() - last < period.total_seconds():
                continue
            try:
                await fetch()
                self._fetched_at[fetch.__name__] = time.monotonic()
            except LinodeError as error:
                if not self.catalog.linode_types:
                    raise
                log.warning("catalogue not refreshed", error=str(error))

    async def _fetch_plans(self) -> None:
        plans = []
        for row in await self._linode.list("/linode/types"):
            try:
                plans.append(LinodeType.model_validate({key: value for key, value in row.items() if value is not None}))
            except ValidationError:
                log.warning("plan set aside: Linode's description of it cannot be read", plan=row["id"])
        if not plans:
            # Believing this would make every node look drifted.
            raise UnknownOutcomeError("Linode listed no plans")
        self.catalog = replace(self.catalog, linode_types=tuple(plans))

    async def _fetch_availability(self) -> None:
        """Linode lists only its scarce plans, so one that is not listed counts as available."""
        rows = (await self._linode.call("get", f"/regions/{quote(self._cluster.region, safe='')}/availability")).get(
            "data"
        )
        if not isinstance(rows, list):
            raise UnknownOutcomeError("Linode's list of available plans is not in its usual form")
        sold_out = (row.get("plan") for row in rows if isinstance(row, dict) and row.get("available") is False)
        self.catalog = replace(self.catalog, unavailable=frozenset(("", str(plan)) for plan in sold_out))

    async def _check_cluster(self) -> None:
        """Linode has no dry run of a create call. This asks for what decides one: the version, and the scopes."""
        try:
            facts = {"refusal": ""}
            if self.mode == "lke":
                reply = await self._linode.call("get", f"/lke/clusters/{self._cluster.id}")
                facts["k8s_version"] = read_reply(LkeCluster, reply).k8s_version
            else:
                await try_token(self._linode)
            if self._linode.scopes and self._linode.scopes.isdisjoint({"*", _NEEDED_SCOPES[self.mode]}):
                facts["refusal"] = f"LINODE_TOKEN lacks the scope {_NEEDED_SCOPES[self.mode]}"
        except AccountError as error:
            facts = {"refusal": f"LINODE_TOKEN cannot read the cluster ({error})"}
        self.catalog = replace(self.catalog, lke=self.catalog.lke.model_copy(update=facts))
