"""What each of the two modes must provide."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from activities.clients.linode.instances import Turn
from domain.apis.launch_record import LaunchRecord
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodeclass import LinodeNodeClass
from domain.cloudprovider.errors import FORBIDDEN, AccountError, LinodeError, LockedError, RefusedError
from domain.cloudprovider.instance_types import InstanceType
from domain.cloudprovider.machine import Boot, Machine, Search
from domain.cloudprovider.tags import claim_key, tagged_claim
from domain.state.cluster import Cluster


@dataclass(frozen=True)
class CreateRequest:
    """One create call, ready to be sent by a time.time()."""

    send: Callable[[float], Awaitable[Machine]]
    # These two are written on the claim first.
    record: LaunchRecord
    annotations: Mapping[str, str | None]


class CloudProvider(ABC):
    """Deals only with machines that have our tags for this cluster, or that a claim's own create call has just made."""

    def turn(self) -> AbstractAsyncContextManager[Turn]:
        """Waits for the right to create, which is kept from before a request is built until its call has ended."""
        return nullcontext(Turn())

    @abstractmethod
    async def create_request(
        self, claim: NodeClaim, node_class: LinodeNodeClass, instance_type: InstanceType, cluster: Cluster
    ) -> CreateRequest:
        """Builds the call. `claim` has the taints that its node should have."""

    @abstractmethod
    async def bring_up(self, claim: NodeClaim, record: LaunchRecord, machine: Machine | None) -> Boot:
        """Takes the next steps towards booting. Each is chosen from what exists, so it can go on from any of them."""

    @abstractmethod
    async def get(self, machine_id: int) -> Machine | None: ...

    @abstractmethod
    async def everything(self) -> Sequence[Machine]: ...

    @abstractmethod
    async def find(self, claim: NodeClaim, record: LaunchRecord | None) -> Sequence[Machine]: ...

    @abstractmethod
    async def give_to(self, machine: Machine, claim: NodeClaim) -> None:
        """Tags the machine as bought for this claim."""

    @abstractmethod
    async def _whatever_its_tags(self, machine_id: int, record: LaunchRecord) -> Machine | None:
        """Returns the machine, if it looks like one that a create call of Tenon's made."""

    @abstractmethod
    async def _tag_again(self, machine: Machine, claim: NodeClaim) -> None: ...

    @abstractmethod
    async def _delete(self, machine: Machine) -> str: ...

    async def delete(self, machine: Machine) -> str:
        """Deletes the machine, and says what that was. Raises LockedError if someone has locked it."""
        _check_unlocked(machine)
        try:
            return await self._delete(machine)
        except (RefusedError, AccountError):
            # It may have been locked since it was read, and the words in which Linode says so are not known.
            _check_unlocked(await self.get(machine.id))
            raise

    async def recorded(self, claim: NodeClaim, record: LaunchRecord) -> Machine | None:
        """Returns the machine that a successful create call bought."""
        return None if record.machine_id is None else await self.get(record.machine_id)

    async def untagged(self, claim: NodeClaim, record: LaunchRecord) -> Machine | None:
        """Returns the machine of a claim that has not launched, by its recorded ID, when no tag finds it.

        Once a claim has launched, its machine did have its tags, and whoever removed them meant to keep it.
        """
        if record.machine_id is None or record.is_damaged or claim.status.provider_id:
            return None
        machine = await self._whatever_its_tags(record.machine_id, record)
        unclaimed = machine and tagged_claim(machine.tags) in (None, claim_key(claim.metadata.uid))
        return machine if machine and unclaimed and machine.instance_type == record.plan else None

    async def retagged(self, claim: NodeClaim, record: LaunchRecord) -> Machine | None:
        """Tags the claim's untagged machine again. If that fails, it has a fault, which ends in its deletion."""
        if (machine := await self.untagged(claim, record)) is None:
            return None
        with suppress(LinodeError):
            await self._tag_again(machine, claim)
        fault = f"Linode made {machine.title} without its tags, and they could not be set"
        return await self.recorded(claim, record) or replace(machine, fault=fault)


def _check_unlocked(machine: Machine | None) -> None:
    if machine and machine.delete_lock:
        raise LockedError(f"{machine.title} has the lock {machine.delete_lock}")


async def buying(instance_type: InstanceType, create: Awaitable[Machine]) -> Machine:
    """Awaits a create call. A gated instance type may be refused in any words, so another type is then worth a try."""
    try:
        return await create
    except AccountError as error:
        if instance_type.gated and error.status != 401:
            raise AccountError(str(error), FORBIDDEN, error.status) from error
        raise


async def list_twice(
    listed: Callable[[], Awaitable[Sequence[Machine]]], record: LaunchRecord | None
) -> Sequence[Machine]:
    """Lists again if the first listing is empty and would be believed, since one can come back short."""
    believed = Search((), datetime.now(UTC)).is_conclusive(record)
    return await listed() or (await listed() if believed else ())
