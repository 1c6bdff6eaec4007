"""Counters and histograms. Each thing is counted by the one replica that did it, so their sum counts it once.

They use Prometheus' own client: OpenTelemetry's exporter has no summaries, and rewrites names that must stay exact.
"""

from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics

from domain.apis.decision import Decision

REGISTRY = CollectorRegistry()

SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 30, 60)
MINUTES = (1, 2, 5, 10, 20, 30, 45, 60, 90, 120, 150, 180, 240, 300, 450, 600, 900, 1800, 3600)
DAYS = tuple(hours * 3600 for hours in (0.25, 0.5, 1, 2, 4, 8, 12, 24, 48, 120, 240, 480, 720, 1440))

PROVISIONER = "provisioner"


_DECISION = ("decision", "reason", "consolidation_type")
UNFINISHED_PLANNING = Gauge(
    "karpenter_scheduler_unfinished_work_seconds",
    "Age of the plan that this replica is making.",
    ("controller", "scheduling_id"),
    registry=REGISTRY,
).labels(PROVISIONER, "")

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


PLANNING_SECONDS = histogram(
    "karpenter_scheduler_scheduling_duration_seconds", "Time to plan one round.", SECONDS, "controller"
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
    "Candidates that no longer qualified at a second look.",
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
