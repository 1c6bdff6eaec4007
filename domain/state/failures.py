"""Steps that keep failing, each recorded on the one object that it concerns."""

from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum

from domain.apis.meta import KubeObject, Time, WireModel, format_time
from domain.state.timing import Timing

_LONGEST_MESSAGE = 500
_MOST_DOUBLINGS = 20


class Chore(StrEnum):
    """A kind of work on one object. A whole step that fails goes by its activity's name instead."""

    LIFECYCLE = "NodeLifecycle"
    CALL_LINODE = "CallingLinode"
    GIVE_UP = "GivingUp"
    PLAN = "Planning"
    CREATE = "CreatingNodeClaims"
    CHOOSE = "ChoosingForDisruption"
    TAINT = "TaintingForDisruption"
    RETIRE = "Retiring"
    RELEASE = "EndingDisruption"
    NOMINATE = "Nominating"
    STEER = "SteeringPods"
    END_MOVE = "EndingSteering"
    RESERVE = "ReservingForPods"
    MIGRATE = "Migrating"
    SCALE_DOWN = "ScalingDown"
    EVICT = "Evicting"
    DELETE_POD = "DeletingPod"
    UPDATE_STATUS = "UpdatingStatus"
    REMEMBER = "StoringState"
    PUBLISH = "PublishingSettings"
    REPAIR = "Repairing"
    TAG = "Tagging"
    NOTE_LOCK = "NotingDeleteLock"
    PROPAGATE_TAINTS = "PropagatingTaints"
    UNDO_SURGE = "UndoingSurge"
    COLLECT = "CollectingGarbage"


class Failure(WireModel):
    # As kubectl names an object, such as `nodeclaim/web-x7k2p`, or else a workflow's ID or a machine's title.
    subject: str
    step: str
    # In the server's own words.
    message: str
    since: Time
    last_at: Time
    retry_at: Time
    attempts: int = 1

    def __str__(self) -> str:
        return f"{self.step} has been failing for {self.subject} since {format_time(self.since)}: {self.message}"


def subject_of(about: KubeObject | str) -> str:
    return about if isinstance(about, str) else f"{type(about).__name__.lower()}/{about.key}"


def after_attempt(
    earlier: Failure | None, subject: str, step: str, message: str, timing: Timing, now: datetime
) -> Failure:
    """Returns the record of one more failed attempt. The wait doubles each time, up to `resync_period`."""
    attempts = earlier.attempts + 1 if earlier else 1
    wait = min(timing.poll * 2 ** min(attempts, _MOST_DOUBLINGS), timing.resync_period)
    times = {"since": earlier.since if earlier else now, "last_at": now, "retry_at": now + wait}
    return Failure(subject=subject, step=step, message=message[:_LONGEST_MESSAGE], attempts=attempts, **times)


def is_obsolete(failure: Failure, timing: Timing, now: datetime) -> bool:
    """Whether nothing has tried the step again for so long that it is no longer needed."""
    return now > failure.retry_at + 2 * timing.resync_period


def backing_off(failures: Iterable[Failure], step: Chore, now: datetime) -> dict[str, Failure]:
    """Returns, by subject, the failures of this step that are not to be tried again yet."""
    return {each.subject: each for each in failures if each.step == step and now < each.retry_at}
