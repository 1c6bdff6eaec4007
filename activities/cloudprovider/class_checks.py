"""Looks up, in instance mode, what classes name. The findings go into this process's catalogue, for validation."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from urllib.parse import quote

import structlog

from activities.clients.kube.bootstrap import Bootstrap, NotJoinableError
from activities.clients.kube.errors import KubeError
from activities.clients.kube.informer import Informer
from activities.clients.linode.client import LinodeClient
from activities.clients.linode.errors import AccountError, LinodeError, MissingError
from activities.clients.linode.models import read_reply
from activities.cloudprovider.catalog import CatalogSource
from domain.apis.instance_settings import instance_settings
from domain.apis.meta import Json
from domain.apis.nodeclass import LinodeNodeClass
from domain.cloudprovider.facts import CLUSTER, Finding, Reference
from domain.state.timing import Timing
from domain.validation.instance_class import field_problem

log = structlog.get_logger()

_PATHS = {
    "region": "/regions",
    "image": "/images",
    "firewall": "/networking/firewalls",
    "VPC": "/vpcs",
    "placement group": "/placement/groups",
}
_SCOPES = {"image": "images:read_only", "firewall": "firewall:read_only"}
_READ_AS_THEY_ARE = ("label", "region", "status", "deprecated", "size", "capabilities")


class ClassChecks:
    def __init__(
        self, linode: LinodeClient, bootstrap: Bootstrap, plans: CatalogSource, classes: Informer[LinodeNodeClass]
    ) -> None:
        self._linode = linode
        self._bootstrap = bootstrap
        self._plans = plans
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
        catalog = self._plans.catalog
        if catalog.instances is None:
            return []
        sound = [instance_settings(each) for each in classes if not field_problem(each)]
        return list(
            dict.fromkeys(each for fields in sound for each in catalog.instances.needed(fields, catalog.region))
        )

    async def _look_up(self, reference: Reference) -> None:
        try:
            if reference == CLUSTER:
                await self._bootstrap.control_plane()
                finding = Finding()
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
        if facts := self._plans.catalog.instances:
            findings = {**facts.findings, str(reference): finding}
            kept = {key: each for key, each in sorted(findings.items()) if each}
            self._plans.catalog = replace(self._plans.catalog, instances=facts.model_copy(update={"findings": kept}))
        if finding:
            self._looked_at[reference] = time.monotonic()
        else:
            self._looked_at.pop(reference, None)


def _finding(reply: Json) -> Finding:
    fields = {name: reply[name] for name in _READ_AS_THEY_ARE if reply.get(name) is not None}
    subnets = [{"id": each.get("id"), "has_ipv6": bool(each.get("ipv6"))} for each in reply.get("subnets") or ()]
    return read_reply(Finding, {**fields, "subnets": subnets})
