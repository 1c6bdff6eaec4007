"""Makes the calls to Linode that the launch decisions ask for."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import structlog

from activities.clients.kube import kinds
from activities.clients.kube.bootstrap import NotJoinableError
from activities.clients.kube.client import KubeClient
from activities.cloudprovider.catalog import ClassChecks
from activities.cloudprovider.providers import CloudProviders
from activities.cluster import ClusterReader
from activities.nodeclaim.applier import Applied, Applier
from domain.apis.decision import decision_of
from domain.apis.launch_record import Mode, launch_record
from domain.cloudprovider.errors import LinodeError, RefusedError, SoldOutError
from domain.cloudprovider.machine import Boot, Machine, Search
from domain.nodeclaim import launch
from domain.nodeclaim.actions import ANOTHER_WRITER, Request, Wait, WaitReason
from domain.nodeclaim.launch import BringUp
from domain.nodeclaim.taint_propagation import with_current_taints

log = structlog.get_logger()

_CREATING = {"lke": "creating LKE pool", "instance": "creating Linode"}


@dataclass
class Launcher:
    _kube: KubeClient
    _reader: ClusterReader
    _applier: Applier
    _providers: CloudProviders
    _class_checks: ClassChecks
    _mode: Mode
    _call_timeout: timedelta

    async def launch(self, seen: Applied) -> Applied:
        seen = await self._applier.apply(seen, launch.begin_launch(seen.claim))
        while isinstance(request := seen.next, Request):
            try:
                if isinstance(request, BringUp):
                    seen = await self._bring_up(seen, request)
                else:
                    seen = await (self._look_up if isinstance(request, launch.LookUp) else self._create)(seen)
            except LinodeError as error:
                seen = replace(seen, next=Wait(WaitReason.LINODE_ERROR, f"Linode to answer ({error})", polling=True))
            except NotJoinableError as error:
                seen = await self._applier.apply(seen, launch.not_joinable(seen.claim, str(error)))
        if request is None:
            return seen
        return await self._applier.apply(seen, launch.decide_launch_deadline(seen, request, datetime.now(UTC)))

    async def _look_up(self, seen: Applied) -> Applied:
        record, search = launch_record(seen.claim), Search((), datetime.now(UTC))
        if record and record.outcome == "sent":
            search = await self._providers.find(seen.claim)
        elif record and record.outcome == "created":
            provider = self._providers.of(record.mode)
            machine = await provider.recorded(seen.claim, record) or await provider.retagged(seen.claim, record)
            search = replace(search, machines=(machine,) if machine else ())
        return await self._applier.apply(
            seen, launch.decide_launch(seen, search, self._reader.catalog, datetime.now(UTC))
        )

    async def _create(self, seen: Applied) -> Applied:
        provider = self._providers.of(self._mode)
        async with provider.turn() as turn:
            if not turn.granted:
                return replace(seen, next=launch.CREATE_QUEUED)
            if node_class := await self._kube.get(kinds.NODE_CLASSES, seen.claim.spec.node_class_ref.name):
                await self._class_checks.ensure(node_class)
            cluster = await self._reader.snapshot()
            seen = await self._applier.apply(seen, launch.choose_instance_type(seen.claim, node_class, cluster))
            if not isinstance(choice := seen.next, launch.Send):
                return seen
            claim = with_current_taints(seen.claim, cluster)
            request = await provider.create_request(claim, choice.node_class, choice.instance_type, cluster)
            if (decision := decision_of(claim)) and (pause := await self._reader.pause_undoing(decision.id)):
                awaited = f"disruption/{decision.id} to be undone, as {pause}"
                return replace(seen, next=Wait(WaitReason.PAUSED, awaited, polling=True))
            record = launch.next_record(seen, request.record, self._call_timeout, now := datetime.now(UTC))
            if (seen := await self._applier.apply(seen, launch.stamp(seen.claim, record, request.annotations))).next:
                return seen
            log.info(_CREATING[self._mode], nodeclaim=claim.name, plan=record.plan, attempt=record.creates)
            turn.used = True
            try:
                reply: Machine | LinodeError = await request.send((now + launch.SEND_WINDOW).timestamp())
            except LinodeError as error:
                log.warning("create call failed", nodeclaim=claim.name, plan=record.plan, error=str(error))
                reply = error
        return await self._applier.apply(
            seen, launch.after_create(seen, record, reply, cluster.catalog, datetime.now(UTC))
        )

    async def _bring_up(self, seen: Applied, request: BringUp) -> Applied:
        if launch.is_overtaken(seen.claim, request.record):
            return replace(seen, next=ANOTHER_WRITER)
        try:
            provider = self._providers.of(request.record.mode)
            boot: Boot | LinodeError = await provider.bring_up(seen.claim, request.record, request.machine)
        except (RefusedError, SoldOutError) as error:
            boot = error
        cluster = await self._reader.snapshot()
        return await self._applier.apply(seen, launch.after_bring_up(seen, request, boot, cluster, datetime.now(UTC)))
