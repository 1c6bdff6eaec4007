"""What Linode bills a NodeClaim for, in one form for both modes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime

from domain.apis.launch_record import LaunchRecord, Mode
from domain.apis.meta import Taint
from domain.apis.nodeclaim import NodeClaim
from domain.cloudprovider.instance_request import is_a_given_label
from domain.cloudprovider.tags import claim_key, tagged_claim

_PROVIDER_PREFIX = "linode://"


def provider_id(instance_id: int) -> str:
    return f"{_PROVIDER_PREFIX}{instance_id}"


def instance_id(provider: str) -> int | None:
    digits = provider.removeprefix(_PROVIDER_PREFIX)
    return int(digits) if provider.startswith(_PROVIDER_PREFIX) and digits.isdecimal() else None


@dataclass(frozen=True)
class MachineNode:
    """One node of an LKE pool, or a plain Linode."""

    instance_id: int | None
    # What its Node is likely to be called. Only the provider ID is certain.
    name: str
    # Its ID within its LKE pool.
    id: str = ""


@dataclass(frozen=True)
class Machine:
    """An LKE pool, a claim's part of a shared pool, or a plain Linode."""

    mode: Mode
    id: int
    instance_type: str
    nodes: tuple[MachineNode, ...]
    tags: tuple[str, ...] = ()
    # The key of the claim that it was bought for. None for one that the Go provider bought.
    owner: str | None = None
    # Of an LKE pool. `nodes` can lag behind `count`.
    count: int = 1
    taints: tuple[Taint, ...] = ()
    shared: bool = False
    # Of a plain Linode.
    status: str = ""
    # Whether its network is set in its configuration profile, and not by Linode interfaces.
    legacy_interfaces: bool = True
    locks: tuple[str, ...] = ()
    # Why a machine that has just been bought will never serve.
    fault: str = ""
    # Whether it has already been deleted for that fault.
    deleted: bool = False
    # The tags that the reply to its create call lacked.
    dropped_tags: tuple[str, ...] = ()

    @property
    def delete_lock(self) -> str:
        """The name of the lock that forbids deleting it, or "" if it has none."""
        return next((lock for lock in self.locks if lock.startswith("cannot_delete")), "")

    @property
    def title(self) -> str:
        return f"LKE pool {self.id}" if self.mode == "lke" else f"Linode {self.id}"

    @property
    def instance_ids(self) -> set[int]:
        return {node.instance_id for node in self.nodes if node.instance_id}

    def part_of(self, claim: NodeClaim, claims: Iterable[NodeClaim]) -> "Machine | None":
        """Returns what of this LKE pool is the claim's: all of it, one node, or nothing."""
        key, instance = claim_key(claim.metadata.uid), instance_id(claim.status.provider_id)
        # After a switch back, the Go provider grows Tenon's pools too. The other nodes are then other claims'.
        if self.owner == key and (instance is None or (self.count <= 1 and not self.serves_another(claim, claims))):
            return self
        ours = tuple(node for node in self.nodes if instance is not None and node.instance_id == instance)
        # A node that is still being added belongs to someone else.
        shared = ours != self.nodes or self.count > 1
        return replace(self, nodes=ours, shared=shared) if ours and self.owner in (None, key) else None

    def serves_another(self, claim: NodeClaim, claims: Iterable[NodeClaim]) -> bool:
        """Whether another claim names one of its nodes, as when a pool was grown and then lost this claim's own."""
        others = self.instance_ids - {instance_id(claim.status.provider_id)}
        return bool(others) and any(
            instance_id(each.status.provider_id) in others for each in claims if each.name != claim.name
        )


@dataclass(frozen=True)
class Search:
    """The machines that a look at Linode found for one claim."""

    machines: tuple[Machine, ...]
    began_at: datetime

    def is_conclusive(self, record: LaunchRecord | None) -> bool:
        """False if a create call might have landed after the look began, so that finding nothing proves nothing."""
        return not (record and record.outcome == "sent" and record.unsettled(self.began_at))


@dataclass(frozen=True)
class Boot:
    """How far a machine that has been bought has come. It is launched once nothing is awaited."""

    awaited: str = ""
    happened: str = ""


def is_a_copy(linode: Machine) -> bool:
    """Whether a plain Linode is a clone. It gets all of its source's tags, so only its label tells."""
    return tagged_claim(linode.tags) is not None and not is_a_given_label(linode.nodes[0].name)
