"""What can go wrong in a call to Kubernetes."""

import json
from http import HTTPStatus

from domain.apis.meta import Json, KubeObject

# Of one Retry-After, and of all those of one call together.
LONGEST_WAIT_SECONDS = 10
_THROTTLED = "Kubernetes is overloaded, and asked Tenon to try again later"


class KubeError(Exception):
    def __init__(self, status: int, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        # 0 when no reply came.
        self.status = status
        # The seconds that the server asked its client to wait, if it did.
        self.retry_after = retry_after

    @property
    def is_transient(self) -> bool:
        return self.status in (0, 429) or self.status >= 500


class ThrottledError(KubeError):
    """The API server turned the request away unread, as API Priority and Fairness does. It judged no object."""

    def __init__(self, retry_after: float | None) -> None:
        super().__init__(HTTPStatus.TOO_MANY_REQUESTS, _THROTTLED, retry_after=retry_after)


class UnreadableObjectError(KubeError):
    """The API server holds an object that Tenon's model refuses."""

    def __init__(self, kind: str, outline: KubeObject, fault: str) -> None:
        super().__init__(422, f"{kind} {outline.name} cannot be read: {fault}")
        self.outline = outline
        self.fault = fault


def error_of_reply(status: int, retry_after: str | None, body: bytes) -> KubeError:
    """Reads a refusal. Its body tells a PodDisruptionBudget's 429 from throttling, since their headers can be equal."""
    wait = _seconds(retry_after)
    try:
        reply = json.loads(body)
        causes = (reply.get("details") or {}).get("causes") or ()
        budget = next((cause["message"] for cause in causes if cause.get("reason") == "DisruptionBudget"), None)
        message = str(budget or reply["message"])
        # An admission webhook may refuse with 429 too, but it asks for no wait.
        is_verdict = budget is not None or wait is None
    except (ValueError, KeyError, AttributeError):
        message, is_verdict = body.decode(errors="replace").strip()[:200], False
    if status == HTTPStatus.TOO_MANY_REQUESTS and not is_verdict:
        return ThrottledError(wait)
    return KubeError(status, message, retry_after=wait)


def error_of_watch(status: Json) -> KubeError:
    """Reads the object of a watch's ERROR event."""
    wait = _seconds((status.get("details") or {}).get("retryAfterSeconds"))
    return KubeError(status.get("code", 500), status.get("message", "the watch failed"), retry_after=wait)


def _seconds(asked: object) -> float | None:
    if asked is None:
        return None
    # Kubernetes sends whole seconds. A proxy's date, like a zero, counts as the shortest wait.
    return min(max(float(text), 1), LONGEST_WAIT_SECONDS) if (text := str(asked).strip()).isdecimal() else 1
