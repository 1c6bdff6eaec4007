"""The first step of every run: read the claim, and settle what it inherited from a backup or a copy."""

import asyncio

from activities.cloudprovider.modes import find_machines, supplier_for
from activities.contract import Step
from activities.nodeclaim.handle import ClaimHandle
from activities.nodeclaim.late_calls import abandon_calls
from domain.apis import names
from domain.apis.launch_record import LaunchRecord, inherited_record
from domain.cloudprovider.tags import claim_key


async def first_look(handle: ClaimHandle) -> Step:
    if inherited := inherited_record(handle.claim):
        await _inherit(handle, inherited)
    return handle.done()


async def _inherit(handle: ClaimHandle, record: LaunchRecord) -> None:
    """A claim restored from a backup takes its old machine back. A copy of a living claim buys its own."""
    services, key = handle.services, claim_key(handle.claim.metadata.uid)
    original_lives = any(claim.metadata.uid == record.claim_uid for claim in await services.live_claims())
    machine = None
    if not original_lives:
        await abandon_calls(services, handle.claim, record)
        if record.outcome == "sent":
            record = await _clear_up(handle, record)
        if record.machine_id is not None:
            machine = await supplier_for(services, record.mode).get(record.machine_id)
    if machine is None or machine.owner not in (claim_key(record.claim_uid), key):
        await handle.annotate({names.LAUNCH: None})
        return
    await machine.give_to(handle.claim)
    await handle.annotate(record.model_copy(update={"claim_uid": handle.claim.metadata.uid}).to_annotation())


async def _clear_up(handle: ClaimHandle, record: LaunchRecord) -> LaunchRecord:
    """The backup was taken while a create call was out. What that bought carries the old UID."""
    metadata = handle.claim.metadata.model_copy(update={"uid": record.claim_uid})
    original = handle.claim.model_copy(update={"metadata": metadata})
    while not (search := await find_machines(handle.services, original)).conclusive:
        await asyncio.sleep(handle.services.timing.poll.total_seconds())
    if search.machines:
        # Before the machine is tagged anew, after which a retry could not find it by the old UID.
        record = record.naming(search.machines[0].mode, search.machines[0].id)
        await handle.annotate(record.to_annotation())
    return record
