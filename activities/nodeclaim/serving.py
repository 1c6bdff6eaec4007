"""A node in service: its expiry, and the pauses that are sent to it."""

from datetime import UTC, datetime

from activities.clients.kube import kinds
from activities.contract import Step
from activities.nodeclaim.handle import ClaimHandle
from activities.nodeclaim.termination import return_to_service, shows_a_drain
from domain.apis import names
from domain.apis.pause import PauseRequest, after_requests, signalled_pause
from domain.nodeclaim.expiration import expires_gracefully

EXPIRED = "Expired"


async def serve(handle: ClaimHandle) -> Step:
    if handle.claim.leaving or not handle.claim.initialized:
        return handle.done()
    if shows_a_drain(handle.claim):
        # Called off while no run was draining. Its deadline would cut short the next drain, weeks from now.
        return await return_to_service(handle)
    now, expires_at = datetime.now(UTC), handle.claim.expires_at
    expired = expires_at is not None and now >= expires_at and not await _left_to_drift(handle)
    # A pause or a worker's start wakes every node at once, and only an expired one acts on what it reads.
    handle.pauses = await handle.services.live_pauses([handle.claim]) if expired else handle.watched_pauses()
    if expired and not handle.pauses:
        await handle.annotate({names.RETIRING: EXPIRED})
        return handle.done()
    moments = [moment for moment in (expires_at, *(pause.until for pause in handle.pauses)) if moment and moment > now]
    awaited = f"a pause to end, as the node has expired: {handle.pauses[0]}" if expired else "a reason to retire"
    return handle.waiting(awaited, recheck=min(moments) - now if moments else None)


async def _left_to_drift(handle: ClaimHandle) -> bool:
    pool_name = handle.claim.pool_name
    return bool(pool_name) and expires_gracefully(await handle.services.kube.get(kinds.NODE_POOLS, pool_name))


async def save_pause(handle: ClaimHandle, requests: tuple[PauseRequest, ...]) -> Step:
    before = signalled_pause(handle.claim)
    after = after_requests([before] if before else [], requests, datetime.now(UTC))
    await handle.annotate({names.SIGNALLED_PAUSE: after[0].model_dump_json(by_alias=True) if after else None})
    return handle.done()
