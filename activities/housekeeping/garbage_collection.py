"""The orphan sweep: removes claims whose machine has gone, and machines that no claim wants."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import structlog
from temporalio import activity

from activities.clients.failures import Failures
from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.events import EventRecorder
from activities.clients.kube.state_store import StateStore
from activities.clients.linode.instances import InstanceClient
from activities.clients.linode.lke import LkeClient
from activities.cloudprovider.providers import CloudProviders, is_same_cluster
from activities.cluster import ClusterReader
from activities.contract import Suspect, Sweep
from activities.drain.drainer import Drainer
from activities.nodeclaim.adoption import Adopter
from activities.nodeclaim.applier import Applied, Applier, ClaimGoneError
from activities.nodeclaim.bills import MachineBills
from activities.nodeclaim.delete_locks import DeleteLocks
from domain.apis.deletion_reason import DeletionCause, DeletionReason
from domain.apis.nodeclaim import NodeClaim
from domain.cloudprovider.errors import LinodeError
from domain.cloudprovider.machine import Machine, provider_id
from domain.cloudprovider.tags import without_claim_tag
from domain.nodeclaim.drain import Drain, DrainKind
from domain.nodeclaim.garbage_collection import Duplicate, Inventory, Orphan
from domain.nodeclaim.liveness import after_loss
from domain.state.failures import Chore
from domain.state.timing import Timing

log = structlog.get_logger()


@dataclass
class GarbageCollector:
    _cache: ClusterCache
    _reader: ClusterReader
    _store: StateStore
    _events: EventRecorder
    _lke: LkeClient
    _instances: InstanceClient
    _providers: CloudProviders
    _applier: Applier
    _adopter: Adopter
    _drainer: Drainer
    _bills: MachineBills
    _locks: DeleteLocks
    _failures: Failures
    _timing: Timing
    last_sweep: Sweep | None = None

    @activity.defn(name="sweep_orphans")
    async def sweep(self, suspects: tuple[Suspect, ...]) -> Sweep:
        machines, claims = await self._list_machines(), self._cache.node_claims
        await self._reader.catch_up()
        unreadable = [error.outline.metadata.uid for error in claims.unreadable.values()]
        inventory = Inventory(machines, list(claims.objects.values()), unreadable, self._reader.state.abandoned)
        await self._locks.note(machines, inventory.claims)
        for claim, instance in inventory.unlisted_claims():
            with self._failures.isolated(claim, Chore.COLLECT), suppress(ClaimGoneError):
                await self._delete_if_machine_is_gone(claim, instance)
        for node, instance in list(inventory.stuck_nodes(self._cache.nodes.objects.values())):
            with self._failures.isolated(node, Chore.COLLECT):
                if await self._instances.get(instance) is None:
                    await self._applier.remove_node(node)
        leftovers, suspected, reports, draining = await self._report_leftovers(inventory), [], [], False
        since = {(each.mode, each.pool_id): each.since for each in suspects}
        for found in inventory.unwanted(since, self._timing, datetime.now(UTC)):
            report: str | None = ""
            with self._failures.isolated(found.machine.title, Chore.COLLECT):
                if lock := found.machine.delete_lock:
                    report = (
                        f"{found.machine.title} is not needed, but it has a {lock} lock. Lift it and Tenon removes it"
                    )
                    pool_name = found.claim.pool_name if isinstance(found, Duplicate) else ""
                    await self._bills.record(found.machine, pool_name, await self._reader.nodes_of(found.machine))
                elif isinstance(found, Duplicate):
                    draining |= not await self._remove_duplicate(found)
                elif found.due:
                    report = await self._remove_orphan(found.machine)
            if failure := self._failures.of(found.machine.title, Chore.COLLECT):
                report = f"{found.machine.title} is not needed, but could not be removed: {failure.message}"
            reports += [report] if report else []
            if isinstance(found, Orphan) and report is not None:
                suspected.append(Suspect(pool_id=found.machine.id, mode=found.machine.mode, since=found.since))
        self.last_sweep = Sweep(
            suspects=tuple(suspected), draining=draining, reports=tuple(reports), leftovers=leftovers
        )
        return self.last_sweep

    async def _list_machines(self) -> list[Machine]:
        """Lists those of both modes, since the mode may have changed. Trouble with the other one holds nothing up."""
        machines: list[Machine] = []
        for mode, provider in self._providers.by_mode.items():
            try:
                machines += await provider.everything()
            except LinodeError as error:
                if (mode == "instance") == bool(self._reader.catalog.instances):
                    raise
                log.warning(f"machines of {mode} mode were not swept", error=str(error))
        return machines

    async def _delete_if_machine_is_gone(self, claim: NodeClaim, instance: int) -> None:
        seen = Applied(claim, await self._reader.node_of(claim), self._timing)
        if await self._adopter.adopt_if_recycled(seen) or (seen.node and seen.node.ready):
            return
        # A listing can be short or older than the claim. Only Linode's "not found" for this very instance counts.
        if await self._instances.get(instance) is None:
            reason = DeletionReason(DeletionCause.GARBAGE_COLLECTED, f"Linode {instance} no longer exists")
            await self._applier.apply(seen, after_loss(seen, reason, datetime.now(UTC)))

    async def _report_leftovers(self, inventory: Inventory) -> tuple[str, ...]:
        for lke_pool in inventory.outgrown_pools():
            log.info("pool is shared now", pool=lke_pool.id)
            with self._failures.isolated(lke_pool.title, Chore.TAG):
                await self._lke.tag_pool(lke_pool.id, without_claim_tag(lke_pool.tags))
        found = list(inventory.leftovers(self._lke.cluster.id))
        with suppress(LinodeError):
            found += inventory.strays(self._instances.ownership, await self._instances.tagged())
        nodes = {node.spec.provider_id: node for node in self._cache.nodes.objects.values()}
        for instance, report in found:
            log.warning("leftover machine", report=report)
            self._events.warning(nodes.get(provider_id(instance)), "LeftoverMachine", report)
        return tuple(report for _, report in found)

    async def _remove_duplicate(self, found: Duplicate) -> bool:
        machine, claim, name = found.machine, found.claim, found.claim_name
        why = f"{machine.title} is a surplus machine for NodeClaim {name}, from a create call that finished late"
        drains = [Drain(node, DrainKind.SURPLUS, why, claim) for node in await self._reader.nodes_of(machine)]
        if any([(await self._drainer.drain(drain)).wait for drain in drains]):
            await self._bills.record(machine, claim.pool_name, [each.node for each in drains])
            return False
        await self._delete(machine, drains, why, claim.pool_name)
        self._events.warning(
            claim if claim.metadata.uid else self._reader.node_pool_of(claim), "DuplicateMachineRemoved", why
        )
        await self._store.update(lambda it: it.model_copy(update={"duplicates_removed": it.duplicates_removed + 1}))
        return True

    async def _remove_orphan(self, machine: Machine) -> str | None:
        """Returns None once the machine is deleted. Otherwise says why it stays, or nothing while it is draining."""
        unnamed, nodes = f"NodeClaim names {machine.title}", list(self._cache.nodes.objects.values())
        # A plain Linode has an owner only if it is tagged with this cluster's UID.
        if machine.mode == "lke" and not await is_same_cluster(self._lke.cluster, self._instances, nodes):
            return (
                f"No {unnamed}, but Tenon keeps it, as no Node shows that this Kubernetes cluster is that LKE cluster"
            )
        drains = [Drain(node, DrainKind.ORPHAN, f"no {unnamed}") for node in await self._reader.nodes_of(machine)]
        for drain in drains:
            if (result := await self._drainer.drain(drain)).in_use:
                report = f"No {unnamed}, but Node {drain.node.name} runs pods. Drain it and Tenon removes it"
                log.warning("orphan left running", machine=machine.title, node=drain.node.name)
                self._events.warning(drain.node, "OrphanedMachine", report)
                await self._bills.record(machine, "", [each.node for each in drains])
                return report
            if result.wait:
                return ""
        await self._delete(machine, drains, f"no {unnamed}")
        return None

    async def _delete(self, machine: Machine, drains: Sequence[Drain], why: str, pool_name: str = "") -> None:
        log.warning("deleting machine", machine=machine.title, why=why)
        bills = await self._bills.record(machine, pool_name, [each.node for each in drains])
        await self._providers.of(machine.mode).delete(machine)
        await self._bills.deleted(machine, bills, why)
        for drain in drains:
            await self._applier.remove_node(drain.node)
