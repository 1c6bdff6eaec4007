"""Observes for the termination decisions, and makes the calls to Linode that they ask for."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import structlog

from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.client import KubeClient
from activities.cloudprovider.providers import CloudProviders
from activities.cluster import ClusterReader
from activities.drain.drainer import Drainer
from activities.nodeclaim.applier import Applied, Applier
from activities.nodeclaim.bills import MachineBills
from activities.nodeclaim.delete_locks import DeleteLocks
from domain.apis.core import Node
from domain.cloudprovider.errors import LinodeError, LockedError
from domain.cloudprovider.machine import Machine, instance_id
from domain.nodeclaim import termination
from domain.nodeclaim.actions import Observed, Wait, WaitReason
from domain.nodeclaim.drain import stopped_by

log = structlog.get_logger()


@dataclass
class Terminator:
    _kube: KubeClient
    _cache: ClusterCache
    _reader: ClusterReader
    _applier: Applier
    _providers: CloudProviders
    _drainer: Drainer
    _bills: MachineBills
    _locks: DeleteLocks

    async def drain(self, seen: Applied) -> Applied:
        if termination.heeds_lock(seen.claim) and await self._locks.reread(seen.claim):
            seen = await self._applier.apply(seen, termination.call_off_for_lock())
        now, result = datetime.now(UTC), None
        if (drain := termination.own_drain(seen, now)) and not await self._machine_is_gone(seen):
            result = await self._drainer.drain(drain)
        elif seen.claim.retiring and not seen.claim.deleting and (pauses := await self._reader.pauses([seen.claim])):
            result = stopped_by(pauses, now)
        return await self._applier.apply(seen, termination.after_drain(seen, result, now))

    async def await_volumes(self, seen: Applied) -> Applied:
        if seen.node is None or not seen.claim.deleting or await self._machine_is_gone(seen):
            return seen
        attachments = (each.spec for each in self._cache.attachments.objects.values())
        attached = [each.source.persistent_volume_name for each in attachments if each.node_name == seen.node.name]
        staying = [pod for pod in await self._kube.pods_on(seen.node.name) if not pod.finished] if attached else []
        volume_of = {key: pvc.spec.volume_name for key, pvc in self._cache.pvcs.objects.items()}
        volumes = termination.blocking_volumes(attached, staying, volume_of)
        return await self._applier.apply(seen, termination.decide_detachment(seen, volumes, datetime.now(UTC)))

    async def delete_machine(self, seen: Applied) -> Applied:
        if not seen.claim.deleting:
            return seen
        try:
            search = await self._providers.find_to_delete(seen.claim)
            nodes = await self._reader.nodes_of(search.machines[0]) if search.machines else []
            status = None if search.machines else await self._providers.instance_status(seen.claim)
            seen = await self._applier.apply(seen, termination.decide_deletion(seen.claim, search, nodes, status))
            if isinstance(seen.next, termination.DeleteMachine):
                return await self._delete(seen, seen.next.machine, nodes)
        except LockedError as error:
            return replace(seen, next=termination.awaiting_unlock(str(error)))
        except LinodeError as error:
            awaited = f"Linode to confirm the deletion ({error})"
            return replace(seen, next=Wait(WaitReason.LINODE_ERROR, awaited, polling=True))
        return seen

    async def _delete(self, seen: Applied, machine: Machine, nodes: Sequence[Node]) -> Applied:
        # The last look before the point of no return, which also covers a Node that joined late and a duplicate's.
        for node in nodes:
            result = await self._drainer.drain(termination.drain_of(seen.claim, node, now := datetime.now(UTC)))
            if wait := result.wait:
                wait = wait if result.pauses else replace(wait, message=f"{wait.message} (Node {node.name})")
                return await self._applier.apply(seen, [*termination.keep_clock(seen.claim, node, result, now), wait])
        # The node's own workflow bills only the Linode that its claim names.
        own = machine.instance_ids == {instance_id(seen.claim.status.provider_id)}
        bills = [] if own else await self._bills.record(machine, seen.claim.pool_name, nodes)
        log.info("deleting machine", nodeclaim=seen.claim.name, machine=machine.title)
        deleted = await self._providers.of(machine.mode).delete(machine)
        await self._bills.deleted(machine, bills)
        return await self._applier.apply(seen, termination.after_deletion(deleted))

    async def _machine_is_gone(self, seen: Observed) -> bool:
        """Whether Linode says so. A Ready Node is believed over Linode, since its pods are still running somewhere."""
        if instance_id(seen.claim.status.provider_id) is None or (seen.node and seen.node.ready):
            return False
        with suppress(LinodeError):
            return await self._providers.instance_status(seen.claim) is None
        return False
