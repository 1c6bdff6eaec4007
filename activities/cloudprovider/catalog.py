"""The leader's copy of what Linode sells, and of what it says of the cluster and of the things that classes name."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from urllib.parse import quote

import structlog
from pydantic import ValidationError

from activities.clients.kube.bootstrap import Bootstrap, NotJoinableError
from activities.clients.kube.errors import KubeError
from activities.clients.kube.informer import Informer
from activities.clients.linode.client import LinodeClient
from activities.clients.linode.instances import try_token
from activities.clients.linode.lke import list_clusters
from activities.clients.linode.models import LkeCluster, read_reply
from domain.apis.launch_record import Mode
from domain.apis.meta import Json
from domain.apis.nodeclass import LinodeNodeClass, instance_settings
from domain.cloudprovider.errors import AccountError, LinodeError, MissingError, UnknownOutcomeError
from domain.cloudprovider.facts import CLUSTER, Finding, InstanceFacts, LkeFacts, Reference
from domain.cloudprovider.instance_types import Catalog
from domain.cloudprovider.linode_types import LinodeType
from domain.state.timing import Timing
from domain.validation.node_class import field_problem

log = structlog.get_logger()

_NEEDED_SCOPES = {"lke": "lke:read_write", "instance": "linodes:read_write"}

_PATHS = {
    "region": "/regions",
    "image": "/images",
    "firewall": "/networking/firewalls",
    "VPC": "/vpcs",
    "placement group": "/placement/groups",
}
_SCOPES = {"image": "images:read_only", "firewall": "firewall:read_only"}
_READ_AS_THEY_ARE = ("label", "region", "status", "deprecated", "size", "capabilities")


class CatalogSource:
    def __init__(
        self, linode: LinodeClient, cluster: LkeCluster, memory_overhead: float, *, dry_run: bool, mode: Mode = "lke"
    ) -> None:
        lke, instances = LkeFacts(enterprise=cluster.enterprise, dry_run=dry_run), InstanceFacts(dry_run=dry_run)
        self.catalog = Catalog(
            (), cluster.region, memory_overhead, lke=lke, instances=instances if mode == "instance" else None
        )
        self.mode = mode
        self._linode = linode
        self._cluster = cluster
        self._dry_run = dry_run
        self._fetched_at: dict[str, float] = {}

    async def follow(self, timing: Timing) -> None:
        while True:
            await self.refresh(timing)
            await asyncio.sleep(min(timing.supervision_period, timing.dry_run_period).total_seconds())

    async def refresh(self, timing: Timing) -> None:
        """Fetches whatever is due. Raises only while there are no types at all: otherwise the last answer stands."""
        due: list[tuple[Callable[[], Awaitable[None]], timedelta]] = [
            (self._fetch_types, timing.catalog_period),
            (self._fetch_availability, timing.avoid_plan),
            *([(self._check_cluster, timing.dry_run_period)] if self._dry_run else []),
        ]
        if self._cluster.id:
            # In every round, since nothing in Kubernetes announces an upgrade.
            due.append((self._fetch_version, timedelta(0)))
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

    async def _fetch_types(self) -> None:
        linode_types, unreadable = [], set()
        for row in await self._linode.list("/linode/types"):
            try:
                linode_types.append(
                    LinodeType.model_validate({key: value for key, value in row.items() if value is not None})
                )
            except ValidationError:
                log.warning("Linode's description of a plan cannot be read", plan=row["id"])
                # It still exists, so its nodes must not drift. The last description that could be read stands.
                unreadable.add(str(row["id"]))
        if not linode_types:
            # Believing this would make every node look drifted.
            raise UnknownOutcomeError("Linode listed no instance types")
        linode_types += [each for each in self.catalog.linode_types if each.id in unreadable]
        self.catalog = replace(self.catalog, linode_types=tuple(linode_types), unreadable=frozenset(unreadable))

    async def _fetch_availability(self) -> None:
        """Notes what is sold out. Linode lists only its scarce types, so one that is not listed counts as available."""
        rows = (await self._linode.call("get", f"/regions/{quote(self._cluster.region, safe='')}/availability")).get(
            "data"
        )
        if not isinstance(rows, list):
            raise UnknownOutcomeError("Linode's list of available instance types is not in its usual form")
        sold_out = (row.get("plan") for row in rows if isinstance(row, dict) and row.get("available") is False)
        self.catalog = replace(self.catalog, unavailable=frozenset(("", str(plan)) for plan in sold_out))

    async def _fetch_version(self) -> None:
        for cluster in await list_clusters(self._linode):
            if cluster.id == self._cluster.id:
                lke = self.catalog.lke.model_copy(update={"k8s_version": cluster.k8s_version})
                self.catalog = replace(self.catalog, lke=lke)

    async def _check_cluster(self) -> None:
        """Checks the cluster's version and the token's scopes, since Linode has no dry run of a create call."""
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


class ClassChecks:
    def __init__(
        self, linode: LinodeClient, bootstrap: Bootstrap, source: CatalogSource, classes: Informer[LinodeNodeClass]
    ) -> None:
        self._linode = linode
        self._bootstrap = bootstrap
        self._source = source
        self._classes = classes
        self._looked_at: dict[Reference, float] = {}

    async def ensure(self, node_class: LinodeNodeClass) -> None:
        """Looks up what has never been, so that no verdict on the class is pending."""
        for reference in self._needed([node_class]):
            if reference not in self._looked_at:
                await self._look_up(reference)

    async def refresh(self, period: timedelta) -> None:
        """Looks up what is due. Where there is no answer, the last one stands."""
        needed = self._needed(self._classes.objects.values())
        stale_before = time.monotonic() - period.total_seconds()
        for reference in [each for each, at in self._looked_at.items() if each not in needed and at < stale_before]:
            self._note(reference, None)
        for reference in needed:
            if self._looked_at.get(reference, stale_before) <= stale_before:
                try:
                    await self._look_up(reference)
                except (LinodeError, KubeError) as error:
                    log.warning("a class could not be checked", looking_up=str(reference), error=str(error))

    async def follow(self, timing: Timing) -> None:
        edited = asyncio.Event()
        self._classes.on_change(lambda *_: edited.set())
        while True:
            edited.clear()
            await self.refresh(timing.dry_run_period)
            with suppress(TimeoutError):
                await asyncio.wait_for(edited.wait(), min(timing.slow_poll, timing.dry_run_period).total_seconds())

    def _needed(self, classes: Iterable[LinodeNodeClass]) -> list[Reference]:
        catalog = self._source.catalog
        if catalog.instances is None:
            return []
        sound = [instance_settings(each) for each in classes if not field_problem(each)]
        return list(
            dict.fromkeys(each for fields in sound for each in catalog.instances.needed(fields, catalog.region))
        )

    async def _look_up(self, reference: Reference) -> None:
        try:
            if reference == CLUSTER:
                finding = Finding(version=(await self._bootstrap.control_plane()).version)
            else:
                path = f"{_PATHS[reference.kind]}/{quote(reference.id, safe='')}"
                finding = _finding(await self._linode.call("get", path))
        except NotJoinableError as error:
            finding = Finding(refusal=str(error))
        except MissingError:
            finding = Finding(exists=False)
        except AccountError as error:
            scope = f"; it needs the scope {_SCOPES[reference.kind]}" if reference.kind in _SCOPES else ""
            finding = Finding(refusal=f"LINODE_TOKEN cannot read {reference} ({error}){scope}")
        self._note(reference, finding)

    def _note(self, reference: Reference, finding: Finding | None) -> None:
        if facts := self._source.catalog.instances:
            findings = {**facts.findings, str(reference): finding}
            kept = {key: each for key, each in sorted(findings.items()) if each}
            self._source.catalog = replace(self._source.catalog, instances=facts.model_copy(update={"findings": kept}))
        if finding:
            self._looked_at[reference] = time.monotonic()
        else:
            self._looked_at.pop(reference, None)


def _finding(reply: Json) -> Finding:
    fields = {name: reply[name] for name in _READ_AS_THEY_ARE if reply.get(name) is not None}
    subnets = [{"id": each.get("id"), "has_ipv6": bool(each.get("ipv6"))} for each in reply.get("subnets") or ()]
    return read_reply(Finding, {**fields, "subnets": subnets})
