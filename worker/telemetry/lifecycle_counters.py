"""Counts what becomes of claims, Nodes and pods.

Claims and Nodes are counted from this replica's own writes. Each is a compare-and-set, so a change counts once, however
often a step is retried and whichever replica leads.
"""

import re
from datetime import UTC, datetime

from activities.clients.kube.cache import ClusterCache
from activities.clients.telemetry.instruments import DAYS, MINUTES, REGISTRY, counter, histogram
from activities.clients.telemetry.tracing import is_coming_up
from domain.apis import names
from domain.apis.core import Node
from domain.apis.decision import decision_of
from domain.apis.deletion_reason import DeletionCause, deletion_reason
from domain.apis.duration import parse_nillable
from domain.apis.meta import KubeObject
from domain.apis.nodeclaim import DRAINED, INSTANCE_TERMINATING, NodeClaim, NodeSpecification
from domain.apis.nodepool import NodePool
from domain.apis.pod import Pod
from worker.telemetry.page import Summary

_WHY = ("reason", "nodepool", "capacity_type", "consolidation_policy", "termination_mode")

_CLAIMS_CREATED = counter(
    "karpenter_nodeclaims_created_total", "NodeClaims created.", "reason", "nodepool", "min_values_relaxed"
)
_CLAIMS_DISRUPTED = counter("karpenter_nodeclaims_disrupted_total", "NodeClaims that Tenon began to remove.", *_WHY)
_PODS_DISRUPTED = counter("karpenter_pods_disruption_initiated_total", "Workload pods on those NodeClaims.", *_WHY)
_CLAIMS_REPAIRED = counter(
    "karpenter_nodeclaims_unhealthy_disrupted_total",
    "NodeClaims removed by repair.",
    *("condition", "nodepool", "capacity_type", "image_id"),
)
_CLAIMS_TERMINATED = counter(
    "karpenter_nodeclaims_terminated_total", "NodeClaims released.", "nodepool", "capacity_type", "zone"
)
_NODES_CREATED = counter("karpenter_nodes_created_total", "Nodes registered.", "nodepool", "zone")
_NODES_DRAINED = counter("karpenter_nodes_drained_total", "Nodes drained.", "nodepool")
_NODES_TERMINATED = counter("karpenter_nodes_terminated_total", "Nodes released.", "nodepool", "zone")
_READY_SECONDS = histogram(
    "tenon_nodeclaims_ready_duration_seconds", "Time from a NodeClaim's creation to Ready.", MINUTES, "nodepool"
)
_CLAIM_TERMINATION_SECONDS = histogram(
    "karpenter_nodeclaims_termination_duration_seconds",
    "Time from a NodeClaim's deletion to the removal of its finalizer.",
    MINUTES,
    "nodepool",
)
_MACHINE_TERMINATION_SECONDS = histogram(
    "karpenter_nodeclaims_instance_termination_duration_seconds",
    "Time that Linode took to delete a machine.",
    MINUTES,
    "nodepool",
)
_LIFETIME_SECONDS = histogram(
    "karpenter_nodes_lifetime_duration_seconds", "Age of a Node when its finalizer is removed.", DAYS, "nodepool"
)
_NODE_TERMINATION_SECONDS = Summary(
    "karpenter_nodes_termination_duration_seconds",
    "Time from the deletion of a Node or its NodeClaim to the removal of its finalizer.",
    REGISTRY,
)

# The other causes are a person's doing, or come after a drain that has been counted.
_CAUSES = {
    DeletionCause.INSUFFICIENT_CAPACITY: "insufficient_capacity",
    DeletionCause.NODECLASS_NOT_READY: "nodeclass_not_ready",
    DeletionCause.LAUNCH_TIMEOUT: "launch_timeout",
    DeletionCause.REGISTRATION_TIMEOUT: "registration_timeout",
    DeletionCause.INITIALIZATION_TIMEOUT: "initialization_timeout",
    DeletionCause.LAUNCH_FAILED: "launch_failed",
    DeletionCause.INVALID_TAINTS: "launch_failed",
    DeletionCause.UNHEALTHY: "unhealthy",
    DeletionCause.GARBAGE_COLLECTED: "garbage_collected",
}
_VOLUNTARY = ("empty", "underutilized", "drifted", "expired", "scaled_down")

_BOUND_SECONDS = histogram(
    "karpenter_pods_bound_duration_seconds", "Time from a pod's creation to its binding.", MINUTES, "dynamic_resources"
)
_STARTUP_SECONDS = Summary(
    "karpenter_pods_startup_duration_seconds", "Time from a pod's creation until it runs.", REGISTRY
)


class LifecycleCounters:
    def __init__(self, cache: ClusterCache, region: str) -> None:
        self._cache = cache
        self._region = region

    def start_series(self, pool: NodePool) -> None:
        """Starts the pool's series at 0. Prometheus sees no increase in one that is born above 0."""
        for reason in ("provisioned", "drifted", "underutilized"):
            _CLAIMS_CREATED.labels(reason, pool.name, "false")
        for reason in (*_CAUSES.values(), *_VOLUNTARY):
            _CLAIMS_DISRUPTED.labels(*self._labels(reason, pool.name, pool.spec.template.spec))
        _CLAIMS_TERMINATED.labels(pool.name, names.ON_DEMAND, self._region)
        _NODES_CREATED.labels(pool.name, self._region)
        _NODES_TERMINATED.labels(pool.name, self._region)
        _READY_SECONDS.labels(pool.name)

    def on_write(self, old: KubeObject | None, new: KubeObject) -> None:
        if isinstance(new, NodeClaim) and isinstance(old, NodeClaim):
            self._claim_changed(old, new)
        elif isinstance(new, NodeClaim):
            decision, relaxed = decision_of(new), new.annotations.get(names.MIN_VALUES_RELAXED, "false")
            _CLAIMS_CREATED.labels(decision.reason.lower() if decision else "provisioned", new.pool_name, relaxed).inc()
        elif isinstance(old, Node) and _is_released(old, new):
            self._node_released(old)

    def _claim_changed(self, old: NodeClaim, new: NodeClaim) -> None:
        pool = new.pool_name
        if new.registered and not old.registered:
            _NODES_CREATED.labels(pool, self._region).inc()
        # A machine that LKE recycled is initialized again, on a claim that may be months old.
        if new.initialized and is_coming_up(old):
            _READY_SECONDS.labels(pool).observe(_since(new.metadata.creation_timestamp))
        if new.status.is_true(DRAINED) and not old.status.is_true(DRAINED):
            _NODES_DRAINED.labels(pool).inc()
        if not old.leaving and names.DELETION_REASON not in old.annotations and (reason := self._why_it_goes(new)):
            self._disrupted(new, reason)
        if _is_released(old, new):
            _CLAIMS_TERMINATED.labels(pool, names.ON_DEMAND, self._region).inc()
            _CLAIM_TERMINATION_SECONDS.labels(pool).observe(_since(old.metadata.deletion_timestamp))
            if asked := old.status.true_since(INSTANCE_TERMINATING):
                _MACHINE_TERMINATION_SECONDS.labels(pool).observe(_since(asked))

    def _why_it_goes(self, claim: NodeClaim) -> str:
        """Returns the metrics' reason, or nothing if the claim stays or a person deleted it."""
        if claim.retiring:
            return _snake_case(claim.retiring)
        why = deletion_reason(claim)
        if why and why.cause is DeletionCause.UNHEALTHY:
            _CLAIMS_REPAIRED.labels(_snake_case(why.condition), claim.pool_name, names.ON_DEMAND, "").inc()
        return _CAUSES.get(why.cause, "") if why else ""

    def _disrupted(self, claim: NodeClaim, reason: str) -> None:
        labels, node_name = self._labels(reason, claim.pool_name, claim.spec), claim.status.node_name
        pods = self._cache.pods.objects.values() if node_name else ()
        _CLAIMS_DISRUPTED.labels(*labels).inc()
        _PODS_DISRUPTED.labels(*labels).inc(sum(pod.spec.node_name == node_name and pod.reschedulable for pod in pods))

    def _node_released(self, node: Node) -> None:
        pool = node.labels.get(names.NODE_POOL, "")
        owners = [self._cache.node_claims.objects.get(owner.name) for owner in node.metadata.owner_references]
        deletions = (each.metadata.deletion_timestamp for each in (node, *owners) if each)
        _NODES_TERMINATED.labels(pool, self._region).inc()
        _NODE_TERMINATION_SECONDS.observe(_since(min(filter(None, deletions), default=None)), nodepool=pool)
        _LIFETIME_SECONDS.labels(pool).observe(_since(node.metadata.creation_timestamp))

    def _labels(self, reason: str, pool_name: str, spec: NodeSpecification) -> tuple[str, ...]:
        pool = self._cache.node_pools.objects.get(pool_name)
        policy = pool.spec.disruption.consolidation_policy if pool and reason in ("empty", "underutilized") else ""
        mode = "forceful" if reason == "unhealthy" else _termination_mode(spec.termination_grace_period)
        return reason, pool_name, names.ON_DEMAND, _snake_case(policy), mode


def _is_released(old: KubeObject, new: KubeObject) -> bool:
    finalizer = names.TERMINATION_FINALIZER
    return finalizer in old.metadata.finalizers and finalizer not in new.metadata.finalizers


def _termination_mode(grace_period: str | None) -> str:
    grace = parse_nillable(grace_period)
    if grace is None:
        return "graceful"
    return "eventual" if grace else "forceful"


def _since(moment: datetime | None) -> float:
    return max(0.0, (datetime.now(UTC) - moment).total_seconds()) if moment else 0.0


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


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
