"""Which trace a step belongs to. The context travels in payloads and on claims, so workflow code knows none of it."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from activities.contract import Admission, ClaimRef, DisruptionPlan, Verdict
from domain.apis import names
from domain.apis.decision import Decision, decision_of, is_candidate
from domain.apis.nodeclaim import NodeClaim

# Past every deadline of a launch. A drain can wait for days, and its trace must end all the same.
_LONGEST_TRACE = timedelta(hours=1)


class Lineage(NamedTuple):
    parent: str = ""
    # Whether the step is sent even if it only looks.
    matters: bool = False


def lineage_of(argument: object, claims: Mapping[str, NodeClaim]) -> Lineage:
    match argument:
        case ClaimRef():
            return _of_claim(argument, claims.get(argument.name))
        case Admission() | DisruptionPlan() if argument.trace:
            return Lineage(argument.trace, matters=True)
        case DisruptionPlan() | Verdict():
            return _of_decision(argument.decision, claims)
        case Decision():
            return _of_decision(argument, claims)
    return Lineage()


def is_coming_up(claim: NodeClaim) -> bool:
    return not claim.initialized and _is_recent(claim.metadata.creation_timestamp)


def _of_claim(ref: ClaimRef, claim: NodeClaim | None) -> Lineage:
    # This replica's watch may not show a claim that another has only just made.
    if claim is None or is_coming_up(claim):
        return Lineage(ref.trace, matters=bool(ref.trace))
    decision = decision_of(claim)
    if decision and is_candidate(claim) and _is_recent(decision.decided_at):
        return Lineage(claim.annotations.get(names.TRACE, ""))
    return Lineage()


def _of_decision(decision: Decision, claims: Mapping[str, NodeClaim]) -> Lineage:
    for member in (*decision.candidates, *decision.replacements) if _is_recent(decision.decided_at) else ():
        claim = claims.get(member.claim)
        if claim and (recorded := decision_of(claim)) and recorded.id == decision.id:
            return Lineage(claim.annotations.get(names.TRACE, ""), matters=True)
    return Lineage()


def _is_recent(moment: datetime | None) -> bool:
    return moment is not None and datetime.now(UTC) - moment < _LONGEST_TRACE
