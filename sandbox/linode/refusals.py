"""Linode's error replies."""

from typing import Any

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
