"""How long pods take to be bound and to start. Every replica watches them, so only the reporter counts."""

from datetime import datetime

from activities.clients.telemetry.instruments import MINUTES, REGISTRY, histogram
from domain.apis.pod import Pod
from worker.telemetry.summary import Summary

_BOUND_SECONDS = histogram(
    "karpenter_pods_bound_duration_seconds", "Time from a pod's creation to its binding.", MINUTES, "dynamic_resources"
)
_STARTUP_SECONDS = Summary("karpenter_pods_startup_duration_seconds", "Time from a pod's creation until it runs.")
REGISTRY.register(_STARTUP_SECONDS)


def time_pod(old: Pod | None, new: Pod | None, now: datetime) -> None:
    if old is None or new is None or (created := new.metadata.creation_timestamp) is None:
        return
    if new.spec.node_name and not old.spec.node_name:
        bound = new.status.true_since("PodScheduled") or now
        _BOUND_SECONDS.labels(str(bool(new.spec.resource_claims)).lower()).observe(_between(created, bound))
    if (old.status.phase, new.status.phase) == ("Pending", "Running"):
        _STARTUP_SECONDS.observe(_between(created, new.status.true_since("Ready") or now))


def _between(start: datetime, end: datetime) -> float:
    return max(0.0, (end - start).total_seconds())
