"""A decision to disrupt, as it is recorded on its candidates and replacements so that it outlives its workflow."""

from collections.abc import Iterable
from typing import Literal, get_args

from pydantic import ValidationError

from domain.apis import names
from domain.apis.formatting import dollars_per_hour, tally
from domain.apis.meta import Time, WireModel
from domain.apis.nodeclaim import NodeClaim

Reason = Literal["Empty", "Drifted", "Underutilized"]
REASONS: tuple[Reason, ...] = get_args(Reason)


class Member(WireModel):
    claim: str
    node_pool: str
    plan: str
    # What Linode bills.
    hourly_price: float
    overlay_price: float | None = None
    # Its Node's name, once it has one.
    node: str = ""

    @property
    def assumed_price(self) -> float:
        return self.hourly_price if self.overlay_price is None else self.overlay_price


class Decision(WireModel):
    id: str
    reason: Reason
    decided_at: Time
    candidates: tuple[Member, ...]
    replacements: tuple[Member, ...] = ()
    pods_to_move: int = 0

    @property
    def hourly_saving(self) -> float:
        before, after = (sum(each.hourly_price for each in side) for side in (self.candidates, self.replacements))
        return round(before - after, 6)

    @property
    def summary(self) -> str:
        old, new = (tally(each.plan for each in side) for side in (self.candidates, self.replacements))
        action = f"replace {old} with {new}" if new else f"remove {old}"
        before, after = (sum(each.assumed_price for each in side) for side in (self.candidates, self.replacements))
        assumed = round(before - after, 6)
        aside = "" if assumed == self.hourly_saving else f" (at overlay prices: {_effect(assumed)})"
        return f"{self.reason}: {action}, {_effect(self.hourly_saving)}{aside}"

    def to_annotation(self) -> dict[str, str]:
        return {names.DECISION: self.model_dump_json(by_alias=True)}


def _effect(saving: float) -> str:
    return f"{'saves' if saving > 0 else 'adds'} {dollars_per_hour(abs(saving))}" if saving else "same price"


def decision_of(claim: NodeClaim) -> Decision | None:
    text = claim.annotations.get(names.DECISION)
    if text is None:
        return None
    try:
        return Decision.model_validate_json(text)
    except ValidationError:
        return None


def is_candidate(claim: NodeClaim) -> bool:
    decision = decision_of(claim)
    return decision is not None and any(each.claim == claim.name for each in decision.candidates)


def is_moving(claim: NodeClaim) -> bool:
    """Whether the claim's decision is evicting its pods, so that its own drain has to wait."""
    return names.MOVING in claim.annotations and bool(claim.retiring) and not claim.deleting and is_candidate(claim)


def belongs_to(claim: NodeClaim, decision: Decision) -> bool:
    recorded = decision_of(claim)
    return recorded is not None and recorded.id == decision.id


def undoable_candidates(decision_id: str, claims: Iterable[NodeClaim]) -> list[NodeClaim]:
    """Returns the decision's candidates that are not draining yet. A pause of any of them undoes the decision."""
    return [
        claim
        for claim in claims
        if is_candidate(claim) and not claim.retiring and (its := decision_of(claim)) and its.id == decision_id
    ]
