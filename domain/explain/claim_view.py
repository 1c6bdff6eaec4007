"""The one explanation of a node, which its page, its `status` query and `tenon why` share."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from domain.apis.decision import Member
from domain.apis.formatting import counted, some_of
from domain.apis.meta import WireModel, format_time
from domain.apis.pause import Pause
from domain.apis.records import Bill
from domain.nodeclaim.actions import WaitReason

# Enough for a full node of standard LKE.
_MOST_PODS_NAMED = 120


class ClaimView(WireModel):
    """What a node's workflow shows of its claim."""

    node_pool: str = ""
    instance_type: str = ""
    hourly_price: float | None = None
    node: str = ""
    provider_id: str = ""
    bought_for: str = ""
    # That of its last create call: "sent", "refused" or "created". Empty if none was made.
    create_outcome: str = ""
    launched: bool = False
    registered: bool = False
    initialized: bool = False
    deleting: bool = False
    # Why the node is being drained. Empty while it is not.
    leaving_because: str = ""
    # Whether it is leaving because its launch failed or its machine broke.
    failed: bool = False
    drift: str = ""
    # What keeps a drifted node, once the leader has worked it out.
    kept_because: str = ""
    decision: str = ""
    # The other side of its decision.
    replacements: tuple[Member, ...] = ()
    replaces: tuple[Member, ...] = ()
    expires_at: datetime | None = None
    pauses: tuple[Pause, ...] = ()
    bill: Bill | None = None

    @property
    def decision_workflow(self) -> str:
        return self.decision.partition(" ")[0]


class Waiting(WireModel):
    """What a node's workflow waits for, and until when."""

    waiting_for: str = ""
    wait_reason: str = ""
    deadline: datetime | None = None
    # What happens at the deadline, or why there is none.
    at_deadline: str = ""


class EvictedPod(WireModel):
    at: datetime
    pod: str
    # Deleted at the end of `terminationGracePeriod`, whatever its PodDisruptionBudget allowed.
    forced: bool = False


def is_protected(view: ClaimView, waiting: Waiting, pauses: Sequence[Pause]) -> bool:
    """Whether a pause holds the node. A deletion goes ahead, unless its drain has found that it must stop."""
    return bool(pauses) and (not view.deleting or waiting.wait_reason == WaitReason.PAUSED)


def explain_node(
    view: ClaimView, waiting: Waiting, pauses: Sequence[Pause], evicted: Sequence[EvictedPod], *, gone: bool
) -> Iterator[str]:
    """Yields sentences, the most telling first."""
    if view.leaving_because:
        yield f"It {'went' if gone else 'is leaving'} because: {view.leaving_because}"
    elif gone:
        yield "It went because: its NodeClaim was removed by force"
    if not gone:
        yield from _wait(view, waiting)
        protected = is_protected(view, waiting, pauses)
        for pause in pauses:
            because = "Paused" if protected else "The pause does not protect this node, because it is being deleted"
            yield f"{because}: {pause.with_remedy()}"
    if view.drift:
        yield f"It {'had' if gone else 'has'} drifted: {view.drift}"
    if view.replacements:
        yield f"Its pods {'went' if gone else 'go'} to {member_names(view.replacements)} ({view.decision_workflow})"
    if view.replaces:
        yield f"It replaces {member_names(view.replaces)} ({view.decision_workflow})"
    yield from _evictions(evicted)


def awaited(view: ClaimView, waiting: Waiting) -> str:
    """Completes "waiting for ...". A drifted node that still serves has a reason to retire already."""
    if waiting.wait_reason == WaitReason.IN_SERVICE and view.decision and not view.replaces:
        return f"{view.decision_workflow} to begin its drain"
    if waiting.wait_reason == WaitReason.IN_SERVICE and view.drift:
        return f"its replacement to begin: {view.kept_because}" if view.kept_because else "its turn to be replaced"
    return waiting.waiting_for


def member_names(members: Sequence[Member]) -> str:
    return some_of([f"nodeclaim/{each.claim}" + (f" (Node {each.node})" if each.node else "") for each in members], 10)


def describe_eviction(pods: Sequence[str], *, forced: bool) -> str:
    count, named = counted(len(pods), "pod"), some_of(pods, _MOST_PODS_NAMED)
    if forced:
        return f"Deleted {count} at the deadline, past any PodDisruptionBudget and do-not-disrupt annotation: {named}"
    return f"Evicted {count}: {named}"


def _wait(view: ClaimView, waiting: Waiting) -> Iterator[str]:
    if not waiting.waiting_for:
        return
    serving, chosen = waiting.wait_reason == WaitReason.IN_SERVICE, bool(view.decision) and not view.replaces
    if not serving or view.drift or chosen:
        yield f"It is waiting for {awaited(view, waiting)}"
    if serving and chosen:
        yield "The decision is undone if a replacement is not ready by the deadline on the decision's page"
    elif serving and view.drift:
        yield "Its replacement has no deadline"
    if waiting.deadline:
        yield f"At {format_time(waiting.deadline)} {waiting.at_deadline}"
    else:
        what = "Its service" if serving else "This wait"
        yield f"{what} has no deadline" + (f": {waiting.at_deadline}" if waiting.at_deadline else "")


def _evictions(evicted: Sequence[EvictedPod]) -> Iterator[str]:
    for forced in (False, True):
        if pods := [each.pod for each in evicted if each.forced is forced]:
            yield describe_eviction(pods, forced=forced)
