"""Copies Linode's delete locks onto the NodeClaims, where the search for disruptions sees them."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from activities.clients.failures import Failures
from activities.nodeclaim.applier import Applied, Applier, ClaimGoneError
from domain.apis.nodeclaim import NodeClaim
from domain.cloudprovider.delete_locks import DELETE_LOCK, lock_changes
from domain.cloudprovider.machine import Machine
from domain.nodeclaim.actions import annotate
from domain.state.failures import Chore
from domain.state.timing import Timing


async def note_delete_locks(
    machines: Sequence[Machine], claims: Collection[NodeClaim], applier: Applier, failures: Failures, timing: Timing
) -> None:
    for claim, lock in list(lock_changes(machines, claims)):
        with failures.isolated(claim, Chore.NOTE_LOCK), suppress(ClaimGoneError):
            await applier.apply(Applied(claim, None, timing), [annotate({DELETE_LOCK: lock})])
