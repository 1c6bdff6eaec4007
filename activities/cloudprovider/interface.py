"""What a mode must provide."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime

from activities.clients.linode.instances import Turn
from activities.clients.linode.models import Member
from activities.cluster import Services
from domain.apis.launch_record import InstanceBuild, LaunchRecord, Mode
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodeclass import LinodeNodeClass
from domain.cloudprovider.instance_types import InstanceType
from domain.cloudprovider.tags import tagged_claim


class Machine(ABC):
    """What Linode bills a claim for: a pool, a node of a shared pool, or a plain Linode."""

    mode: Mode
    id: int
    title: str
    plan: str
    tags: tuple[str, ...]
    members: tuple[Member, ...]

    @property
    def owner(self) -> str | None:
        """The key of the claim that it was bought for."""
        return tagged_claim(self.tags)

    @abstractmethod
    async def give_to(self, claim: NodeClaim) -> None: ...

    @abstractmethod
    async def delete(self) -> str:
        """Returns what was deleted."""


@dataclass(frozen=True)
class Search:
    machines: tuple[Machine, ...]
    # False while a create call might still land, so that finding nothing proves nothing.
    conclusive: bool = True


@dataclass(frozen=True)
class CreateRequest:
    """One create call, ready to be sent by a time.time()."""

    send: Callable[[float], Awaitable[Machine]]
    # The rest is written on the claim first.
    annotations: Mapping[str, str | None] = field(default_factory=dict)
    node_name: str = ""
    build: InstanceBuild | None = None


@dataclass(frozen=True)
class Progress:
    """Of a machine that has been bought. It is launched once nothing is awaited."""

    awaited: str = ""
    happened: str = ""


class CloudProvider(ABC):
    mode: Mode

    def __init__(self, services: Services) -> None:
        self._services = services

    def turn(self) -> AbstractAsyncContextManager[Turn]:
        """Held from before an order is made until its call has ended."""
        return nullcontext(Turn())

    @abstractmethod
    async def order(self, claim: NodeClaim, node_class: LinodeNodeClass, plan: InstanceType) -> CreateRequest:
        """`claim` has the taints that its node should have."""

    @abstractmethod
    async def bring_up(self, claim: NodeClaim, record: LaunchRecord, machine: Machine | None) -> Progress:
        """Takes the next steps that a look at the machine calls for, so it can go on from any of them."""

    @abstractmethod
    async def get(self, machine_id: int) -> Machine | None:
        """Like all that follows, only ever what has our tags for this cluster."""

    @abstractmethod
    async def everything(self) -> Sequence[Machine]: ...

    @abstractmethod
    async def find(self, claim: NodeClaim, record: LaunchRecord | None) -> Search: ...

    @abstractmethod
    async def is_this_clusters(self) -> bool:
        """Whether this Kubernetes is certainly the one that the machines were bought for."""

    async def recorded(self, claim: NodeClaim, record: LaunchRecord) -> Machine | None:
        return None if record.machine_id is None else await self.get(record.machine_id)


async def search_twice(listed: Callable[[], Awaitable[Sequence[Machine]]], record: LaunchRecord | None) -> Search:
    began = datetime.now(UTC)
    if found := await listed():
        return Search(tuple(found))
    if record and record.outcome == "sent" and record.unsettled(began):
        return Search((), conclusive=False)
    # One listing can come back short.
    return Search(tuple(await listed()))
