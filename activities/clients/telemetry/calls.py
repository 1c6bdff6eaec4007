"""Measuring one request to Linode or Kubernetes, for the metrics and for the current step's trace."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

from temporalio import activity

from activities.clients.kube.errors import KubeError
from activities.clients.linode.errors import LinodeError, MissingError, RateLimitedError, SoldOutError
from activities.clients.telemetry import tracing
from activities.clients.telemetry.instruments import SECONDS, counter, histogram
from activities.clients.telemetry.tracing import Call

_PROVIDER = ("controller", "method", "provider")
_PROVIDER_SECONDS = histogram("karpenter_cloudprovider_duration_seconds", "Time of a Linode call.", SECONDS, *_PROVIDER)
_PROVIDER_ERRORS = counter("karpenter_cloudprovider_errors_total", "Linode calls that failed.", *_PROVIDER, "error")
_LINODE_REQUESTS = counter(
    "tenon_linode_requests_total", "Requests sent to Linode. The code is 0 if no reply came.", "method", "route", "code"
)
_THROTTLED = counter(
    "tenon_linode_throttled_total", "Calls that Linode said to make later, or that Tenon then held back.", "source"
)
_THROTTLED_BY = {name: _THROTTLED.labels(name) for name in ("linode", "tenon")}
LINODE_QUEUE_SECONDS = counter(
    "tenon_linode_rate_limit_wait_seconds_total", "Time that calls waited for Tenon's own rate limit."
)
_KUBE_REQUESTS = counter(
    "tenon_kubernetes_requests_total", "Requests sent to Kubernetes, but for watches.", "method", "code"
)

_KARPENTER_METHODS = {"POST": "Create", "DELETE": "Delete", "GET": "Get", "PUT": "Update"}
_KARPENTER_ERRORS = {SoldOutError: "InsufficientCapacityError", MissingError: "NodeClaimNotFoundError"}
_LINODE_ID = re.compile(r"/[^/]*\d[^/]*")
_KUBE_PATH = re.compile(r"(?:/api/v1|/apis/[^/]+/[^/]+)(?:/namespaces/[^/]+(?=/))?/([^/]+)(/[^/]+)?(/.+)?")
# Replies that the callers expect: gone, changed by another writer, and a spent PodDisruptionBudget.
_ORDINARY_REFUSALS = (404, 409, 429)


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
