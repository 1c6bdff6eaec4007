"""Gated features change what a cluster looks like to a decision, so that the decisions need not know of them."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from domain.apis import names
from domain.apis.launch_check import is_launch_check
from domain.apis.meta import Taint
from domain.apis.nodeclaim import NodeClaim, NodeSpecification
from domain.apis.nodepool import NodePool
from domain.pods.dra.counting import with_devices
from domain.scheduling.daemonset_fit import with_daemon_shortfalls
from domain.scheduling.sleep_records import sleep_records
from domain.scheduling.stuck_groups import with_stuck_pods
from domain.scheduling.waste import after_judging, stopped_workloads
from domain.state import gates
from domain.state.cluster import Cluster
from domain.state.learned import State
from domain.state.predictions import Predictions
from domain.state.timing import Timing
from domain.validation.labels import taint_faults
from domain.validation.node_pool import class_unusable, pool_spec_problem
from domain.validation.overlays import with_overlays

SpecT = TypeVar("SpecT", bound=NodeSpecification)


def with_effective_taints(cluster: Cluster) -> Cluster:
    """Returns the cluster with the Always taints as `taints`, and the OnInitialization ones as `startupTaints`."""
    return replace(
        cluster,
        node_pools=[_effective_pool(pool, cluster) for pool in cluster.node_pools],
        node_claims=[effective_claim(claim, cluster) or claim for claim in cluster.node_claims],
    )


def effective_claim(claim: NodeClaim, cluster: Cluster) -> NodeClaim | None:
    """Returns the claim with its pool's current taints, or None while the pool or class is unusable."""
    if is_launch_check(claim):
        # It was made with its pool's effective taints, and must keep its own.
        return claim
    # A claim's spec cannot be edited, so the taints come from its pool.
    pool = cluster.node_pool(claim.pool_name)
    if claim.pool_name and (pool is None or pool_spec_problem(pool, cluster.gates)):
        return None
    # A change of class is drift, and reaches a node only by replacing it, within budgets.
    if pool and pool.spec.template.spec.node_class_ref != claim.spec.node_class_ref:
        return None
    spec = _merged(claim.spec, pool.spec.template.spec if pool else claim.spec, cluster)
    return claim.model_copy(update={"spec": spec}) if spec else None


def _effective_pool(pool: NodePool, cluster: Cluster) -> NodePool:
    template = pool.spec.template
    spec = _merged(template.spec, template.spec, cluster)
    if spec is None:
        # Left as written, for validation to report.
        return pool
    return pool.model_copy(
        update={"spec": pool.spec.model_copy(update={"template": template.model_copy(update={"spec": spec})})}
    )


def _merged(target: SpecT, source: NodeSpecification, cluster: Cluster) -> SpecT | None:
    node_class = cluster.node_class(source.node_class_ref.name)
    if node_class is None or class_unusable(node_class.name, node_class, cluster):
        return None
    if any(taint_faults((*source.taints, *source.startup_taints), cluster.gates)):
        return None
    # Later entries win, so the pool's value and propagation beat the class's.
    listed = (
        (node_class.spec.taints, "Always"),
        (source.taints, "Always"),
        (source.startup_taints, "OnInitialization"),
    )
    chosen = {taint.identity: (taint, taint.propagation or default) for taints, default in listed for taint in taints}
    # Registration lifts this one, so propagation must not put it back.
    chosen = {identity: each for identity, each in chosen.items() if identity[0] != names.UNREGISTERED_TAINT}

    def having(propagation: str) -> tuple[Taint, ...]:
        return tuple(
            taint.model_copy(update={"propagation": None}) for taint, its in chosen.values() if its == propagation
        )

    return target.model_copy(update={"taints": having("Always"), "startup_taints": having("OnInitialization")})


_FEATURES: dict[str, Callable[[Cluster], Cluster]] = {
    gates.TAINT_PROPAGATION: with_effective_taints,
    gates.NODE_OVERLAY: with_overlays,
    gates.PREDICTION: lambda it: replace(it, predictions=Predictions(it.autoscalers, it.pod_owners)),
    gates.DRA: with_devices,
}


def prepared(cluster: Cluster, state: State) -> Cluster:
    """Returns the cluster as decisions see it: with what has been learned, and with what its gates change."""
    cluster = replace(
        cluster,
        catalog=state.learned_catalog(cluster),
        pauses=state.all_pauses(cluster),
        sleep_records=sleep_records(state.sleep, cluster),
        disruption_starts=state.disruptions,
    )
    cluster = with_features(cluster)
    # A node that failed a moment ago counts too. The default waits stand in until its failure has been stored.
    stops = stopped_workloads(after_judging(state, cluster, Timing()), cluster)
    return replace(cluster, stopped_workloads=stops) if stops or cluster.stopped_workloads else cluster


def with_features(cluster: Cluster) -> Cluster:
    for gate, feature in _FEATURES.items():
        if gate in cluster.gates:
            cluster = feature(cluster)
    return with_stuck_pods(with_daemon_shortfalls(cluster))
