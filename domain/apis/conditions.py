"""Conditions as Karpenter writes them, with `Ready` derived from the others."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from domain.apis.meta import Condition
from domain.apis.nodeclaim import INITIALIZED, LAUNCHED, READY, REGISTERED

VALIDATION_SUCCEEDED = "ValidationSucceeded"
NODE_CLASS_READY = "NodeClassReady"
NODE_REGISTRATION_HEALTHY = "NodeRegistrationHealthy"
DISRUPTION_HEALTHY = "DisruptionHealthy"
LAUNCHES_HEALTHY = "LaunchesHealthy"

CLAIM_READY_WHEN = (LAUNCHED, REGISTERED, INITIALIZED)
POOL_READY_WHEN = (VALIDATION_SUCCEEDED, NODE_CLASS_READY)
CLASS_READY_WHEN = (VALIDATION_SUCCEEDED,)
OVERLAY_READY_WHEN = (VALIDATION_SUCCEEDED,)

_LONGEST_MESSAGE = 1000


@dataclass(frozen=True)
class Problem:
    reason: str
    message: str


def true(kind: str, reason: str = "", message: str = "") -> Condition:
    return Condition(type=kind, status="True", reason=reason or kind, message=message[:_LONGEST_MESSAGE])


def false(kind: str, reason: str, message: str) -> Condition:
    return Condition(type=kind, status="False", reason=reason, message=message[:_LONGEST_MESSAGE])


def unknown(kind: str, reason: str = "AwaitingReconciliation", message: str = "") -> Condition:
    return Condition(type=kind, status="Unknown", reason=reason, message=message[:_LONGEST_MESSAGE])


def unless(kind: str, problem: Problem | None) -> Condition:
    return false(kind, problem.reason, problem.message) if problem else true(kind)


def merged(
    current: Sequence[Condition],
    changes: Iterable[Condition],
    *,
    ready_when: Sequence[str],
    generation: int,
    now: datetime,
    without: Collection[str] = (),
) -> tuple[Condition, ...]:
    """The whole list after the changes. A condition keeps its transition time for as long as its status stays."""
    before = {condition.type: condition for condition in current}
    after = {kind: condition for kind, condition in before.items() if kind not in without}

    def put(condition: Condition) -> None:
        old = before.get(condition.type)
        since = old.last_transition_time if old and old.status == condition.status else now.replace(microsecond=0)
        after[condition.type] = condition.model_copy(
            update={"last_transition_time": since, "observed_generation": generation}
        )

    for condition in (*(unknown(kind) for kind in ready_when if kind not in after), *changes):
        put(condition)
    put(_ready([after[kind] for kind in ready_when]))
    return tuple(after.values())


def _ready(inputs: Sequence[Condition]) -> Condition:
    unmet = ", ".join(f"{each.type}={each.status}" for each in inputs if each.status != "True")
    if any(each.status == "False" for each in inputs):
        return false(READY, "UnhealthyDependents", unmet)
    return unknown(READY, "ReconcilingDependents", unmet) if unmet else true(READY)
