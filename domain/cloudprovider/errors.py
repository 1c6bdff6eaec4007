"""Linode's failures, as a few kinds named for what the caller must do."""

import re
from collections.abc import Mapping

_SOLD_OUT = re.compile(r"not currently available in the selected region|does not have any availability", re.I)
_ACCOUNT_LIMIT = re.compile(r"reached a limit|limit reached", re.I)
_PERMISSION = re.compile(r"authoriz|permission|grant|token|scope", re.I)
_ABOUT_A_TYPE = re.compile(r"\b(plan|type)s?\b", re.I)
_BUSY = re.compile(r"linode busy", re.I)
_TAKEN = re.compile(r"label must be unique", re.I)
# No recording shows the words of the next two refusals.
_LOCKED = re.compile(r"cannot_delete|(delete|deletion|resource) lock", re.I)
_INTERFACE_GENERATION = re.compile(
    r"interface.generation|legacy.(config|interface)|linode.interfaces|linode_only", re.I
)
FORBIDDEN = "Forbidden"
_USUAL_WAIT_SECONDS = 5.0
_LONGEST_WAIT_SECONDS = 120.0


class LinodeError(Exception):
    """Unless it is a `UnknownOutcomeError`, the call certainly changed nothing."""


class UnknownOutcomeError(LinodeError):
    """No usable reply came. A write may have taken effect, or may yet."""


class RateLimitedError(LinodeError):
    """Throttled, or in maintenance: the same call will do later."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class SoldOutError(LinodeError):
    """Use another plan."""


class AccountError(LinodeError):
    """A person must mend the token, its grants or the account's limit.

    No other plan would help, unless the reason is `FORBIDDEN`: a 403 whose words do not say what is not allowed.
    """

    def __init__(self, message: str, reason: str, status: int = 0) -> None:
        super().__init__(message)
        self.reason, self.status = reason, status


class RefusedError(LinodeError):
    """Linode will not do this as it was asked."""


class BusyError(RefusedError):
    """The Linode is in the middle of another job: the same call will do once that has ended."""


class TakenError(RefusedError):
    """An instance of that label exists, and may be the very one that was asked for."""


class LockedError(RefusedError):
    """Someone has locked the machine against deletion, and only a person can lift that."""


class InterfaceGenerationError(RefusedError):
    """The account allows only the other kind of network interface."""


class MissingError(RefusedError):
    """Linode itself says that the object does not exist."""


def classify(status: int, body: object, headers: Mapping[str, str]) -> LinodeError:
    reasons = _reasons(body)
    message = f"Linode answered {status}: {reasons or 'no reason given'}"
    if status == 429 or (status == 503 and "X-Maintenance-Mode" in headers):
        return RateLimitedError(message, _retry_after(headers))
    # A reply that is not in Linode's format came from its edge, which cannot know what the API did.
    if not reasons or status == 408 or status >= 500:
        return UnknownOutcomeError(message)
    if _SOLD_OUT.search(reasons):
        return SoldOutError(message)
    if _LOCKED.search(reasons):
        return LockedError(message)
    if _INTERFACE_GENERATION.search(reasons):
        return InterfaceGenerationError(message)
    if _ACCOUNT_LIMIT.search(reasons):
        return AccountError(message, "AccountLimitReached", status)
    if status == 403 and (_ABOUT_A_TYPE.search(reasons) or not _PERMISSION.search(reasons)):
        return AccountError(message, FORBIDDEN, status)
    if status in (401, 403):
        return AccountError(message, "Unauthorized", status)
    if _BUSY.search(reasons):
        return BusyError(message)
    if _TAKEN.search(reasons):
        return TakenError(message)
    return MissingError(message) if status == 404 else RefusedError(message)


def _reasons(body: object) -> str:
    errors = body.get("errors") if isinstance(body, dict) else None
    if not isinstance(errors, list):
        return ""
    return "; ".join(
        f"{each['field']}: {each['reason']}" if each.get("field") else str(each["reason"])
        for each in errors
        if isinstance(each, dict) and "reason" in each
    )[:300]


def _retry_after(headers: Mapping[str, str]) -> float:
    text = headers.get("Retry-After", "")
    return min(max(float(text), 1), _LONGEST_WAIT_SECONDS) if text.isdecimal() else _USUAL_WAIT_SECONDS
