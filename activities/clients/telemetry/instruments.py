"""Counters and histograms, and the measuring of each request to Linode or Kubernetes.

They use Prometheus' own client: OpenTelemetry's exporter has no summaries, and rewrites names that must stay exact.
"""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics
from temporalio import activity

from activities.clients.kube.errors import KubeError
from activities.clients.telemetry import tracing
from activities.clients.telemetry.tracing import Call
from domain.apis.decision import Decision
from domain.cloudprovider.errors import LinodeError, MissingError, RateLimitedError, SoldOutError

REGISTRY = CollectorRegistry()

SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 30, 60)
MINUTES = (1, 2, 5, 10, 20, 30, 45, 60, 90, 120, 150, 180, 240, 300, 450, 600, 900, 1800, 3600)
DAYS = tuple(hours * 3600 for hours in (0.25, 0.5, 1, 2, 4, 8, 12, 24, 48, 120, 240, 480, 720, 1440))

PROVISIONER = "provisioner"


_DECISION = ("decision", "reason", "consolidation_type")
UNFINISHED_PLANNING = Gauge(
    "karpenter_scheduler_unfinished_work_seconds",
    "How long this replica's current scheduling simulation has been running.",
    ("controller", "scheduling_id"),
    registry=REGISTRY,
).labels(PROVISIONER, "")

_PROVIDER = ("controller", "method", "provider")

_KARPENTER_METHODS = {"POST": "Create", "DELETE": "Delete", "GET": "Get", "PUT": "Update"}
_KARPENTER_ERRORS = {SoldOutError: "InsufficientCapacityError", MissingError: "NodeClaimNotFoundError"}
_LINODE_ID = re.compile(r"/[^/]*\d[^/]*")
_KUBE_PATH = re.compile(r"(?:/api/v1|/apis/[^/]+/[^/]+)(?:/namespaces/[^/]+(?=/))?/([^/]+)(/[^/]+)?(/.+)?")
# Replies that the callers expect: gone, changed by another writer, and a spent PodDisruptionBudget.
_ORDINARY_REFUSALS = (404, 409, 429)

disable_created_metrics()  # type: ignore[no-untyped-call]


def counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(name, meaning, labels, registry=REGISTRY)


def histogram(name: str, meaning: str, buckets: Sequence[float], *labels: str) -> Histogram:
    return Histogram(name, meaning, labels, buckets=buckets, registry=REGISTRY)


def consolidation_type(reason: str, candidates: int) -> str:
    return {"Empty": "empty", "Underutilized": "multi" if candidates > 1 else "single"}.get(reason, "")


def decision_labels(decision: Decision) -> tuple[str, str, str]:
    action = "replace" if decision.replacements else "delete"
    return action, decision.reason.lower(), consolidation_type(decision.reason, len(decision.candidates))


BILLED_DOLLARS = counter(
    "tenon_billed_dollars_total",
    "Dollars that Linode has billed, counted at the start of each billed hour.",
    "nodepool",
    "instance_type",
)
PLANNING_SECONDS = histogram(
    "karpenter_scheduler_scheduling_duration_seconds", "Duration of one scheduling simulation.", SECONDS, "controller"
).labels(PROVISIONER)
POD_DECISION_SECONDS = histogram(
    "karpenter_pods_scheduling_decision_duration_seconds",
    "Time from a pod being found unschedulable to a node being planned for it.",
    MINUTES,
)
SEARCH_SECONDS = histogram(
    "karpenter_voluntary_disruption_decision_evaluation_duration_seconds",
    "Time to search for a disruption.",
    SECONDS,
    "reason",
    "consolidation_type",
)
DECISIONS = counter("karpenter_voluntary_disruption_decisions_total", "Decisions that were begun.", *_DECISION)
POOL_DECISIONS = counter(
    "karpenter_voluntary_disruption_decisions_by_nodepool_total",
    "Decisions that were begun, once for each NodePool that they take nodes from.",
    "nodepool",
    *_DECISION,
)
FAILED_DECISIONS = counter(
    "karpenter_voluntary_disruption_queue_failures_total", "Decisions undone by a failed replacement.", *_DECISION
)
FAILED_VALIDATIONS = counter(
    "karpenter_voluntary_disruption_failed_validations_total",
    "Disruption candidates that failed validation.",
    "consolidation_type",
)
EVICTIONS = counter("karpenter_pods_eviction_requests_total", "Eviction requests, by reply.", "code")
DRAINED_PODS = counter("karpenter_pods_drained_total", "Pods evicted or deleted by a drain.", "reason")
SURGES = counter("tenon_surge_moves_total", "Moves by surge that have ended.", "outcome")
STEPS = counter("tenon_steps_total", "Attempts at a workflow's step.", "step", "outcome")

# Prometheus sees no increase in a series that is born above 0.
for _code in (200, 429):
    EVICTIONS.labels(_code)
for _outcome in ("moved", "timed_out", "called_off"):
    SURGES.labels(_outcome)
_PROVIDER_SECONDS = histogram("karpenter_cloudprovider_duration_seconds", "Time of a Linode call.", SECONDS, *_PROVIDER)
_PROVIDER_ERRORS = counter("karpenter_cloudprovider_errors_total", "Linode calls that failed.", *_PROVIDER, "error")
_LINODE_REQUESTS = counter(
    "tenon_linode_requests_total", "Requests sent to Linode. The code is 0 if no reply came.", "method", "route", "code"
)
_THROTTLED = counter(
    "tenon_linode_throttled_total", "Calls that Linode said to make later, or that Tenon delayed as a result.", "source"
)
_THROTTLED_BY = {name: _THROTTLED.labels(name) for name in ("linode", "tenon")}
LINODE_QUEUE_SECONDS = counter(
    "tenon_linode_rate_limit_wait_seconds_total", "Time that calls waited for Tenon's own rate limit."
)
_KUBE_REQUESTS = counter(
    "tenon_kubernetes_requests_total", "Requests sent to Kubernetes, excluding watches.", "method", "code"
)


@contextmanager
def linode_call(method: str, target: str) -> Iterator[Call]:
    """The caller sets the call's status, since only it knows whether anything was sent."""
    path, _, query = target.partition("?")
    call, began = Call("linode", method.upper(), _LINODE_ID.sub("/{id}", path), path), time.monotonic()
    controller = activity.info().workflow_type if activity.in_activity() else "worker"
    labels = controller, "List" if query else _KARPENTER_METHODS.get(call.method, call.method), "linode"
    try:
        yield call
    except LinodeError as error:
        call.error = "" if isinstance(error, MissingError) else type(error).__name__
        _PROVIDER_ERRORS.labels(*labels, _KARPENTER_ERRORS.get(type(error), type(error).__name__)).inc()
        if isinstance(error, RateLimitedError):
            _THROTTLED_BY["tenon" if call.status is None else "linode"].inc()
        raise
    finally:
        if call.status is not None:
            _LINODE_REQUESTS.labels(call.method, call.route, call.status).inc()
            _PROVIDER_SECONDS.labels(*labels).observe(time.monotonic() - began)
        tracing.note(call)


@contextmanager
def kube_call(method: str, path: str) -> Iterator[Call]:
    """The caller sets the status of a call that succeeds."""
    call = Call("kubernetes", method, _kube_route(path), path)
    try:
        yield call
    except KubeError as error:
        call.status, call.error = error.status, "" if error.status in _ORDINARY_REFUSALS else type(error).__name__
        raise
    finally:
        if call.status is not None:
            _KUBE_REQUESTS.labels(method, call.status).inc()
        tracing.note(call)


def _kube_route(path: str) -> str:
    found = _KUBE_PATH.fullmatch(path)
    return f"{found[1]}{'/{name}' if found[2] else ''}{found[3] or ''}" if found else path
