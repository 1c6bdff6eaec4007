"""What Tenon keeps in its workflows' memos for `tenon history` and `tenon cost`.

Temporal's listings include memos, so both commands read them without a worker and without fetching any history.
"""

from collections.abc import Iterable
from enum import StrEnum

from domain.apis.meta import Json, Time, WireModel

CLUSTER = "cluster"


class EventKind(StrEnum):
    REQUEST = "request"
    PURCHASE = "purchase"
    READY = "ready"
    FAILURE = "failure"
    DRIFT = "drift"
    DECISION = "decision"
    DRAIN = "drain"
    EVICTION = "eviction"
    REMOVAL = "removal"
    BREAKER = "breaker"
    PAUSE = "pause"
    RESUME = "resume"
    # A step that only the node's own page shows.
    PROGRESS = "progress"


class _Record(WireModel):
    def to_memo(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)


class Event(_Record):
    time: Time
    # An `EventKind`, as text so that a command can read one that a later release adds.
    kind: str
    # As kubectl names an object, or else a workflow's ID or `cluster`.
    object: str
    # For an eviction, only the cause.
    message: str
    node_pools: tuple[str, ...] = ()
    # The names of the NodeClaims and Nodes that it concerns.
    nodes: tuple[str, ...] = ()
    # Of an eviction: the pods and their workloads, as NAMESPACE/NAME, and whether they were deleted at a deadline.
    pods: tuple[str, ...] = ()
    workloads: tuple[str, ...] = ()
    forced: bool = False
    # Of a consolidation that has finished.
    hourly_saving: float | None = None


class Bill(_Record):
    """One Linode's time on the invoice. Several workflows may each know a part of it."""

    # The LKE pool or plain Linode, such as `lke/5002`. Empty for one that the Go provider bought.
    machine: str = ""
    # None if it was deleted before Linode named it.
    instance: int | None = None
    node_pool: str = ""
    instance_type: str
    hourly_price: float | None = None
    monthly_cap: float | None = None
    start: Time
    end: Time | None = None
    served: bool = False
    # Bought to take another node's pods, and not for pending ones.
    replacement: bool = False

    def joined(self, other: "Bill") -> "Bill":
        """Returns what two records say of one Linode together."""
        known = other.model_dump(exclude_defaults=True) | self.model_dump(exclude_defaults=True)
        end = self.end and other.end and max(self.end, other.end)
        return Bill.model_validate({**known, "start": min(self.start, other.start), "end": end})


def joined_bills(bills: Iterable[Bill]) -> list[Bill]:
    """Returns one bill for each Linode."""
    found: dict[int | str, Bill] = {}
    for bill in bills:
        key = bill.instance or bill.machine
        found[key] = found[key].joined(bill) if key in found else bill
    named = {bill.machine for bill in found.values() if bill.instance}
    return [bill for bill in found.values() if bill.instance or bill.machine not in named]
