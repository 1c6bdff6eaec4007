"""A span for each step and for each call that it makes. Until a tracer is installed, nothing here does any work.

Most steps only look and find nothing to do, so a step's spans are held back until it ends, and sent only if it
mattered. No span carries an error's text, a header or a body: a server may quote a request in its reply.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from activities.contract import Admission, ClaimRef, DisruptionPlan, Verdict
from domain.apis import names
from domain.apis.decision import Decision, decision_of, is_candidate
from domain.apis.nodeclaim import NodeClaim

Attributes = Mapping[str, str | int]

_FORMAT = TraceContextTextMapPropagator()
_HEADER = "traceparent"


_tracer: Tracer | None = None

# Past every deadline of a launch. A drain can wait for days, and its trace must end all the same.
_LONGEST_TRACE = timedelta(hours=1)


@dataclass
class Call:
    """One request to Linode or Kubernetes."""

    service: str
    method: str
    route: str
    path: str
    # None while it has not been sent, and 0 if no reply came.
    status: int | None = None
    error: str = ""
    started_ns: int = field(default_factory=time.time_ns)
    ended_ns: int = 0


@dataclass
class _Step:
    span: Span
    matters: bool
    calls: list[Call] = field(default_factory=list)


_current: ContextVar[_Step | None] = ContextVar("step", default=None)


def install(tracer: Tracer | None) -> None:
    global _tracer
    _tracer = tracer


def enabled() -> bool:
    return _tracer is not None


@contextmanager
def step(name: str, attributes: Attributes, *, parent: str = "", matters: bool = False) -> Iterator[dict[str, str]]:
    """Yields the IDs to log. Without a `parent`, which is what `hand_on` gave another step, it begins a trace."""
    tracer = _tracer
    if tracer is None:
        yield {}
        return
    span = tracer.start_span(name, _FORMAT.extract({_HEADER: parent}, Context()), attributes=attributes)
    current, ids = _Step(span, matters), span.get_span_context()
    token = _current.set(current)
    try:
        yield {"trace_id": f"{ids.trace_id:032x}", "span_id": f"{ids.span_id:016x}"}
    except BaseException as error:
        current.matters = True
        _fail(span, type(error).__name__)
        raise
    finally:
        _current.reset(token)
        # A span that is never ended is never sent.
        if current.matters and span.is_recording():
            for call in current.calls:
                _send(tracer, span, call)
            span.end()


def keep(attributes: Mapping[str, int] = {}) -> None:
    """Says that the current step matters."""
    if current := _current.get():
        current.matters = True
        current.span.set_attributes(attributes)


def hand_on() -> str:
    """The current step as a W3C traceparent, for work that goes on elsewhere. Empty when nothing is traced."""
    carrier: dict[str, str] = {}
    if current := _current.get():
        current.matters = True
        _FORMAT.inject(carrier, set_span_in_context(current.span, Context()))
    return carrier.get(_HEADER, "")


def note(call: Call) -> None:
    """Adds a call that has ended to the current step, which matters if the call failed or changed something."""
    if current := _current.get():
        call.ended_ns = time.time_ns()
        current.calls.append(call)
        current.matters |= bool(call.error) or (call.method != "GET" and 200 <= (call.status or 0) < 300)


def _send(tracer: Tracer, parent: Span, call: Call) -> None:
    attributes: dict[str, str | int] = {
        "peer.service": call.service,
        "http.request.method": call.method,
        "url.template": call.route,
        "url.path": call.path,
    }
    if call.status:
        attributes["http.response.status_code"] = call.status
    span = tracer.start_span(
        f"{call.service} {call.method} {call.route}",
        set_span_in_context(parent, Context()),
        SpanKind.CLIENT,
        attributes,
        start_time=call.started_ns,
    )
    if call.error:
        _fail(span, call.error)
    span.end(call.ended_ns)


def _fail(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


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
