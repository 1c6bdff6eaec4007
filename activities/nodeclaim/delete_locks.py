"""Copies Linode's delete locks onto the NodeClaims, where the search for disruptions sees them."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from activities.clients.failures import Failures
from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.cloudprovider.providers import CloudProviders
from domain.apis import names
from domain.apis.nodeclaim import NodeClaim
from domain.cloudprovider.delete_locks import lock_changes
from domain.cloudprovider.errors import LinodeError
from domain.cloudprovider.machine import Machine
from domain.nodeclaim.actions import annotate
from domain.state.failures import Chore


@dataclass
class DeleteLocks:
    _kube: KubeClient
    _providers: CloudProviders
    _failures: Failures

    async def note(self, machines: Sequence[Machine], claims: Collection[NodeClaim]) -> None:
        for claim, lock in list(lock_changes(machines, claims)):
            with self._failures.isolated(claim, Chore.NOTE_LOCK):
                await self._write(claim, lock)

    async def reread(self, claim: NodeClaim) -> bool:
        """Returns whether the claim's machine is locked. While Linode does not answer, the last sweep's word stands."""
        with suppress(LinodeError):
            for _, lock in lock_changes((await self._providers.find(claim)).machines, [claim]):
                # A write that fails must fail the step, or expiry would start the same drain again at once.
                await self._write(claim, lock)
                return lock is not None
        return names.DELETE_LOCK in claim.annotations

    async def _write(self, claim: NodeClaim, lock: str | None) -> None:
        await self._kube.update(kinds.NODE_CLAIMS, claim, annotate({names.DELETE_LOCK: lock}).change)
