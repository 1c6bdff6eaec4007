"""Pauses: reading a signal of any shape, and deciding whom a pause covers."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime

from pydantic import ValidationError

from domain.apis import names
from domain.apis.duration import parse_period
from domain.apis.meta import Time, WireModel, format_time
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodepool import NodePool

_LONGEST_TEXT = 500
_FIELDS = ("reason", "for", "nodePool")


class Pause(WireModel):
    """With neither a NodePool nor a NodeClaim, it covers the cluster."""

    node_pool: str = ""
    node_claim: str = ""
    reason: str = ""
    since: Time | None = None
    until: Time | None = None
    not_understood: str = ""
    # It comes from `tenon/paused`, which no resume lifts.
    annotated: bool = False

    @property
    def subject(self) -> str:
        """What it covers, as kubectl names it. Empty for the cluster."""
        if self.node_claim:
            return f"nodeclaim/{self.node_claim}"
        return f"nodepool/{self.node_pool}" if self.node_pool else ""

    @property
    def scope(self) -> str:
        if self.node_claim:
            return f"NodeClaim {self.node_claim}"
        return f"NodePool {self.node_pool}" if self.node_pool else "the cluster"

    @property
    def cluster_wide(self) -> bool:
        return not self.node_pool and not self.node_claim

    def active(self, now: datetime) -> bool:
        return self.until is None or now < self.until

    def covers(self, claim: NodeClaim) -> bool:
        return self.node_claim in ("", claim.name) and self.node_pool in ("", claim.pool_name)

    def __str__(self) -> str:
        until = f" until {format_time(self.until)}" if self.until else ""
        reason = f" ({self.reason})" if self.reason else ""
        return f"disruption of {self.scope} is paused{until}{reason}"

    def with_remedy(self) -> str:
        return (
            f"{self}. To lift it, run: kubectl annotate {self.subject} {names.PAUSED}-" if self.annotated else str(self)
        )


class PauseRequest(WireModel):
    """One pause or resume signal, as far as it was understood."""

    pause: Pause
    resume: bool = False


def read_signal(arguments: Sequence[object], now: datetime, *, resume: bool, node_claim: str = "") -> PauseRequest:
    """Never raises. What cannot be read is noted, and makes a pause wider or longer, never narrower or shorter."""
    given = [argument for argument in arguments if argument is not None]
    fields, unread = _fields(given[0] if given else {})
    if len(given) > 1:
        unread.append(f"{len(given) - 1} more argument(s)")
    until = None
    if "for" in fields:
        try:
            until = now + parse_period(fields["for"])
        except ValueError as error:
            unread.append(f"for: {error}")
    if node_claim and fields.pop("nodePool", ""):
        unread.append("nodePool: a signal to one node covers that node")
    pause = Pause(
        node_pool=fields.get("nodePool", ""),
        node_claim=node_claim,
        reason=fields.get("reason", ""),
        since=now,
        until=until,
        not_understood=_clipped("; ".join(unread)),
    )
    return PauseRequest(pause=pause, resume=resume)


def after_requests(pauses: Iterable[Pause], requests: Iterable[PauseRequest], now: datetime) -> tuple[Pause, ...]:
    """The pauses in force once the requests are applied in order. Each scope has at most one."""
    return apply_requests(pauses, requests, now)[0]


def apply_requests(
    pauses: Iterable[Pause], requests: Iterable[PauseRequest], now: datetime
) -> tuple[tuple[Pause, ...], list[Pause]]:
    """Returns the pauses in force after the requests, and the scopes of the resumes that were heeded."""
    by_scope, resumed = {pause.scope: pause for pause in pauses}, []
    for request in requests:
        if _is_older(request.pause, by_scope.get(request.pause.scope), now):
            # Temporal held this signal while `tenon pause` wrote to Kubernetes.
            continue
        if not request.resume:
            by_scope[request.pause.scope] = _replacing(by_scope.get(request.pause.scope), request.pause)
        elif not request.pause.not_understood:
            # A misspelt `nodePool` must not lift the pause of the whole cluster.
            by_scope.pop(request.pause.scope, None)
            resumed.append(request.pause)
    return tuple(pause for pause in by_scope.values() if pause.active(now)), resumed


def _is_older(asked: Pause, stored: Pause | None, now: datetime) -> bool:
    # A time in the future came from a wrong clock, and would outrank every request until then.
    return bool(stored and stored.since and asked.since and asked.since < stored.since <= now)


def _replacing(old: Pause | None, new: Pause) -> Pause:
    # With a misspelt `nodePool`, a short pause meant for one pool would otherwise end the cluster's freeze.
    if old and new.not_understood and new.until and (old.until is None or old.until > new.until):
        return old.model_copy(update={"not_understood": new.not_understood})
    return new


def signalled_pause(claim: NodeClaim) -> Pause | None:
    text = claim.annotations.get(names.SIGNALLED_PAUSE)
    if text is None:
        return None
    try:
        return Pause.model_validate_json(text).model_copy(update={"node_claim": claim.name, "node_pool": ""})
    except ValidationError:
        return Pause(node_claim=claim.name, not_understood=f"the annotation {names.SIGNALLED_PAUSE}")


def annotated_pauses(pools: Iterable[NodePool], claims: Iterable[NodeClaim]) -> list[Pause]:
    pauses = [
        Pause(node_pool=pool.name, reason=_clipped(pool.annotations[names.PAUSED]), annotated=True)
        for pool in pools
        if names.PAUSED in pool.annotations
    ]
    for claim in claims:
        if names.PAUSED in claim.annotations:
            pauses.append(
                Pause(node_claim=claim.name, reason=_clipped(claim.annotations[names.PAUSED]), annotated=True)
            )
        if pause := signalled_pause(claim):
            pauses.append(pause)
    return pauses


def pauses_covering(claim: NodeClaim, pauses: Iterable[Pause], now: datetime) -> tuple[Pause, ...]:
    return tuple(pause for pause in pauses if pause.covers(claim) and pause.active(now))


def _fields(argument: object) -> tuple[dict[str, str], list[str]]:
    if isinstance(argument, str):
        return {"reason": _clipped(argument)}, []
    if not isinstance(argument, dict):
        return {}, [f"{_shown(argument)} is neither a reason nor an object"]
    fields, unread = {}, []
    for key, value in argument.items():
        if key not in _FIELDS:
            unread.append(f"{_shown(key)} is not one of {', '.join(_FIELDS)}")
        elif key == "nodePool" and value is not None and not _could_name_a_pool(value):
            unread.append(f"nodePool: {_shown(value)} is not the name of a NodePool")
        elif isinstance(value, str):
            fields[key] = _clipped(value)
        elif value is not None:
            unread.append(f"{key}: {_shown(value)} is not text")
    return fields, unread


def _could_name_a_pool(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(r"[a-z0-9][-a-z0-9.]{0,252}", value) is not None


def _shown(value: object) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    return json.dumps(value)[:60] if isinstance(value, str | int | float) else "input that is not JSON"


def _clipped(text: str) -> str:
    # JSON can carry half of a surrogate pair, which nothing downstream could encode.
    return text[:_LONGEST_TEXT].encode(errors="replace").decode()
