"""Keeps a claim tied to its machine when the claim is restored from a backup, or LKE replaces the machine."""

from datetime import UTC, datetime

from activities.clients.kube.cache import ClusterCache
from activities.clients.waiting import poll_until
from activities.cloudprovider.providers import CloudProviders
from activities.nodeclaim.applier import Applied, Applier
from domain.apis import names
from domain.apis.launch_record import LaunchRecord, inherited_record
from domain.cloudprovider.machine import Machine
from domain.cloudprovider.tags import claim_key
from domain.nodeclaim.actions import annotate
from domain.nodeclaim.recycling import await_new_linode, has_lost_its_linode, pool_to_check
from domain.nodeclaim.termination import remember_unresolved_creates


class Adopter:
    def __init__(self, cache: ClusterCache, applier: Applier, providers: CloudProviders) -> None:
        self._claims, self._apply, self._providers = cache.node_claims, applier.apply, providers

    async def adopt_if_restored(self, seen: Applied) -> Applied:
        """Gives a restored claim its old machine back. A copy of a living claim buys its own."""
        if (record := inherited_record(seen.claim)) is None:
            return seen
        await self._claims.relist()
        uid, machine = seen.claim.metadata.uid, None
        if all(claim.metadata.uid != record.claim_uid for claim in self._claims.objects.values()):
            seen = await self._apply(seen, remember_unresolved_creates(seen.claim, record))
            if record.outcome == "sent" and (bought := await self._bought_under_old_uid(seen, record)):
                # Before the machine is tagged anew, after which a retry could not find it by the old UID.
                record = record.naming(bought.mode, bought.id)
                seen = await self._apply(seen, [annotate(record.to_annotation())])
            if record.machine_id is not None:
                machine = await self._providers.of(record.mode).get(record.machine_id)
        if machine is None or machine.owner not in (claim_key(record.claim_uid), claim_key(uid)):
            return await self._apply(seen, [annotate({names.LAUNCH: None})])
        await self._providers.of(machine.mode).give_to(machine, seen.claim)
        return await self._apply(seen, [annotate(record.model_copy(update={"claim_uid": uid}).to_annotation())])

    async def adopt_if_recycled(self, seen: Applied) -> Applied | None:
        """Sends the claim back to awaiting a machine, if its pool now holds another. Otherwise returns None."""
        pool_id, provider = pool_to_check(seen), self._providers.by_mode.get("lke")
        lke_pool = await provider.get(pool_id) if provider and pool_id is not None else None
        if lke_pool is None or not has_lost_its_linode(seen.claim, lke_pool, self._claims.objects.values()):
            return None
        # A pool that shows no machine at all may only be lagging.
        if not lke_pool.instance_ids and await self._providers.instance_status(seen.claim) is not None:
            return None
        return await self._apply(seen, await_new_linode(seen, lke_pool, datetime.now(UTC)))

    async def _bought_under_old_uid(self, seen: Applied, record: LaunchRecord) -> Machine | None:
        """Finds what a create call bought that was out when the backup was taken, waiting for it to settle."""
        metadata = seen.claim.metadata.model_copy(update={"uid": record.claim_uid})
        original, found = seen.claim.model_copy(update={"metadata": metadata}), list[Machine]()

        async def settled() -> bool:
            search = await self._providers.find(original)
            found.extend(search.machines)
            return bool(found) or search.is_conclusive(record)

        await poll_until(settled, every=seen.timing.poll.total_seconds())
        return next(iter(found), None)
