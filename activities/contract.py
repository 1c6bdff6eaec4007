"""The names and payloads that histories hold. Releases depend on them: give every new field a default."""

from datetime import datetime, timedelta

from pydantic import AwareDatetime, BaseModel
from temporalio.common import SearchAttributeKey

from domain.apis.decision import Decision
from domain.apis.launch_record import Mode
from domain.apis.meta import Json, WireModel
from domain.apis.pause import Pause, PauseRequest
from domain.apis.records import Bill, Event
from domain.explain.claim_view import ClaimView, EvictedPod
from domain.state.timing import Timing

SCHEDULING = "scheduling"
HOUSEKEEPING = "housekeeping"
NODE_CLAIM = "nodeclaim"
DISRUPTION = "disruption"
MIGRATION = "migration"
RECORD = "record"
SUMMARIES = {
    SCHEDULING: "Buys nodes for waiting pods, and chooses nodes to disrupt",
    HOUSEKEEPING: "Updates statuses, restarts lost workflows and deletes orphaned machines",
}

PAUSE = "pause-disruption"
RESUME = "resume-disruption"
STATUS = "status"
# Sent by the worker and by other workflows, not by people.
CHANGED = "changed"
PODS_PENDING = "pods-pending"
CONFIGURE = "configure"
ADMIT = "admit"
ADMITTED = "admitted"
EVICTED = "evicted"
UNSAVED_PAUSES = "unsaved-pauses"

NODE_POOL_ATTRIBUTE = SearchAttributeKey.for_keyword("TenonNodePool")
INSTANCE_TYPE_ATTRIBUTE = SearchAttributeKey.for_keyword("TenonInstanceType")
NODE_ATTRIBUTE = SearchAttributeKey.for_keyword("TenonNode")
PHASE_ATTRIBUTE = SearchAttributeKey.for_keyword("TenonPhase")
SEARCH_ATTRIBUTES = (NODE_POOL_ATTRIBUTE, INSTANCE_TYPE_ATTRIBUTE, NODE_ATTRIBUTE, PHASE_ATTRIBUTE)
# A decision can have several nodes and NodePools, of which the attributes above hold only the first.
NODES_ATTRIBUTE = SearchAttributeKey.for_keyword_list("TenonNodes")
NODE_POOLS_ATTRIBUTE = SearchAttributeKey.for_keyword_list("TenonNodePools")
LIST_ATTRIBUTES = (NODES_ATTRIBUTE, NODE_POOLS_ATTRIBUTE)

CLUSTER_MEMO = "cluster"
# A run without this key was recorded by release 0.1.0. Each event has a key of its own, so that it is written once.
BILLS_MEMO = "cost"
EVENT_MEMO = "event-"
# Temporal refuses a summary of over 400 bytes.
_LONGEST_SUMMARY = 300


class ClaimRef(BaseModel, frozen=True):
    name: str
    # Empty for whichever claim has the name.
    uid: str
    # Here and below, a W3C traceparent. Empty when nothing is traced.
    trace: str = ""


class Step(BaseModel, frozen=True):
    """The result of one step of a node's life. With nothing to wait for, the step is done."""

    # Completes "waiting for ...".
    waiting_for: str = ""
    # A `WaitReason`, as text so that a worker can read one that a later release adds.
    wait_reason: str = ""
    # No watch will tell when the wait ends, so it has to be polled.
    polling: bool = False
    recheck: timedelta | None = None
    deadline: datetime | None = None
    # What happens then, or why there is no deadline.
    at_deadline: str = ""
    # Release 0.1.0 joined a step's sentences in `happened`. Now each is in `events`, after its `EventKind`.
    happened: str = ""
    events: tuple[tuple[str, str], ...] = ()
    # None once the claim has gone.
    claim: ClaimView | None = None


class StoryLine(WireModel):
    at: datetime
    text: str


class NodeClaimInput(BaseModel, frozen=True):
    claim: ClaimRef
    timing: Timing = Timing()
    searchable: bool = False
    story: tuple[StoryLine, ...] = ()
    phase: str = ""
    phase_since: datetime | None = None
    view: ClaimView | None = None
    unsaved: tuple[PauseRequest, ...] = ()
    evicted: tuple[EvictedPod, ...] = ()
    # Whether the story so far is in the last run's memo. Release 0.1.0 wrote none.
    story_in_memo: bool = False


class NodePauseChange(BaseModel, frozen=True):
    claim: ClaimRef
    requests: tuple[PauseRequest, ...]


class Admission(BaseModel, frozen=True):
    """NodeClaims to create. Their names are in a history before they exist, so a retry makes no second one."""

    manifests: tuple[Json, ...] = ()
    planned_at: AwareDatetime
    # The decision that they are replacements for, if any.
    decision: str = ""
    trace: str = ""


class ProvisioningRound(BaseModel, frozen=True):
    admission: Admission | None = None
    # The plan was too large for one payload, and the rest is planned next.
    more: bool = False
    unschedulable_pods: int = 0
    pauses: tuple[Pause, ...] = ()
    # How soon another round is due even if nothing changes.
    recheck: timedelta | None = None
    # The names of those that exist, so that a pause of any other can be pointed out.
    node_pools: tuple[str, ...] | None = None


class SchedulingInput(BaseModel, frozen=True):
    timing: Timing = Timing()
    pauses: tuple[Pause, ...] = ()
    admissions: tuple[Admission, ...] = ()
    unheeded_resume: str = ""
    unsaved: tuple[PauseRequest, ...] = ()


class DisruptionPlan(BaseModel, frozen=True):
    decision: Decision
    # Lost with Temporal's database. A decision that is resumed without them goes on only if they already exist.
    replacements: tuple[Json, ...] = ()
    trace: str = ""


class DisruptionInput(BaseModel, frozen=True):
    plan: DisruptionPlan
    timing: Timing = Timing()


class Verdict(BaseModel, frozen=True):
    """What one step of a decision found."""

    # Without the candidates that have dropped out.
    decision: Decision
    waiting_for: str = ""
    # Why the decision is undone. Empty while it stands.
    undo: str = ""
    replacement_failed: bool = False
    # Once the drains are over: the candidates whose drain was called off.
    stayed: tuple[str, ...] = ()


class Progress(BaseModel, frozen=True):
    """What one step of moving a decision's pods did."""

    # Empty once no pod is left to steer.
    waiting_for: str = ""
    evicted: int = 0
    # Whether a pause covers all of the nodes, and whether one covers any.
    paused: bool = False
    any_paused: bool = False


class MigrationInput(BaseModel, frozen=True):
    lke_pool: str
    timing: Timing = Timing()


class MigrationProgress(BaseModel, frozen=True):
    """What one step of a migration found."""

    # A `Phase`, as text so that a worker can read one that a later release adds.
    phase: str
    note: str = ""
    nodes: int = 0
    drained: int = 0
    # By node, why its pods cannot move.
    kept: dict[str, str] = {}
    # The next step need not wait.
    advanced: bool = False


class Suspect(BaseModel, frozen=True):
    """A machine that no claim named when a sweep last looked."""

    # In instance mode, the Linode's ID.
    pool_id: int
    mode: Mode = "lke"
    since: datetime


class Sweep(BaseModel, frozen=True):
    suspects: tuple[Suspect, ...] = ()
    draining: bool = False
    reports: tuple[str, ...] = ()
    # Of machines that no claim names, and that Tenon never deletes.
    leftovers: tuple[str, ...] = ()


class HousekeepingInput(BaseModel, frozen=True):
    timing: Timing = Timing()
    suspects: tuple[Suspect, ...] = ()


class Records(BaseModel, frozen=True):
    """What belongs to no node's or decision's workflow."""

    events: tuple[Event, ...] = ()
    bills: tuple[Bill, ...] = ()


def as_memo(records: Records, first_number: int = 1) -> dict[str, object]:
    events = {f"{EVENT_MEMO}{n:04}": each.to_memo() for n, each in enumerate(records.events, first_number)}
    # In an object, since Temporal takes an empty list for the removal of a key.
    return {BILLS_MEMO: {"bills": [bill.to_memo() for bill in records.bills]}, **events}


def claim_workflow_id(claim_name: str) -> str:
    return f"{NODE_CLAIM}/{claim_name}"


def decision_workflow_id(decision_id: str) -> str:
    return f"{DISRUPTION}/{decision_id}"


def migration_workflow_id(lke_pool: str) -> str:
    return f"{MIGRATION}/{lke_pool}"


def as_summary(text: str) -> str:
    # In JSON, as it is sent, a backslash takes two bytes and any other letter than ASCII's six.
    clipped = text.encode("ascii", errors="replace").decode()
    return clipped[: _LONGEST_SUMMARY - min(clipped.count("\\"), _LONGEST_SUMMARY // 2)]
