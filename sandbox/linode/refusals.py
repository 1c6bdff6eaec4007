"""Linode's error replies."""

from collections.abc import Sequence
from typing import Any

from sandbox.linode.assumptions import Assumptions

SOLD_OUT = (
    "The Linode plan you chose is not currently available in the selected region. "
    "Please select another region or plan type, or contact Support for assistance."
)
ACCOUNT_LIMIT = (
    "You've reached a limit for the number of active services on your account. Please contact Support "
    "to request an increase and provide the total number of services you may need."
)


class Refusal(Exception):
    def __init__(self, status: int, reason: str, field: str | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.reason = reason
        self.field = field

    def to_json(self) -> dict[str, Any]:
        return {"errors": [{"reason": self.reason} | ({"field": self.field} if self.field else {})]}


def not_found() -> Refusal:
    return Refusal(404, "Not found")


def invalid(field: str, reason: str) -> Refusal:
    return Refusal(400, reason, field)


def check_unlocked(locks: Sequence[str], assume: Assumptions) -> None:
    if locks and assume.locked_reply == "bare 403":
        raise Refusal(403, "Unauthorized")
    if locks:
        raise Refusal(400, f"This cannot be deleted while it has a {locks[0]} lock")


def check_not_gated(gated: bool, assume: Assumptions) -> None:
    replies = {
        "400": invalid("type", "A valid plan type by that ID was not found"),
        "403": Refusal(403, "Unauthorized"),
        "account limit": Refusal(400, ACCOUNT_LIMIT),
    }
    if gated and assume.gated_plan_reply in replies:
        raise replies[assume.gated_plan_reply]
