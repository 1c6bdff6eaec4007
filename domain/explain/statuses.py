"""The conditions that report on pools and claims. Decisions never read them: they ask the same functions."""

from domain.apis import conditions
from domain.apis.conditions import Problem
from domain.apis.meta import Condition
from domain.apis.names import SLEEP_SCHEDULE
from domain.apis.nodeclaim import CONSISTENT_STATE_FOUND, CONSOLIDATABLE, DRIFTED, NodeClaim
from domain.apis.nodepool import NodePool
from domain.apis.pool_controls import controls_of
from domain.apis.quantity import format_amount
from domain.disruption.candidates import consolidatable_at
from domain.disruption.drift import drift_of
from domain.scheduling.results import RefusalCause
from domain.scheduling.waste import workload_stop
from domain.state.cluster import Cluster
from domain.state.learned import State
from domain.validation.node_pool import class_unusable, pool_spec_problem

_LEAST_SHARE_OF_PREDICTION = 0.9


def pool_conditions(pool: NodePool, cluster: Cluster, state: State) -> list[Condition]:
    health = state.health_of(pool, cluster)
    disruption_problem = None
    if (controls := controls_of(pool)).problem:
        reason = "InvalidBudget" if controls.problem_is_a_budget else "InvalidAnnotation"
        no_sleep = " and the NodePool does not sleep" if SLEEP_SCHEDULE in pool.annotations else ""
        disruption_problem = Problem(reason, f"{controls.problem}, so no node is disrupted{no_sleep}")
    elif stop := health.disruption_stop(cluster.now):
        disruption_problem = Problem("ReplacementsFailing", stop)
    elif upgrade := cluster.catalog.upgrade_stops.get(pool.name):
        disruption_problem = Problem("UpgradeStopped", str(upgrade))
    return [
        conditions.unless(conditions.VALIDATION_SUCCEEDED, pool_spec_problem(pool, cluster.gates)),
        conditions.unless(
            conditions.NODE_CLASS_READY, class_unusable(pool.class_name, cluster.node_class(pool.class_name), cluster)
        ),
        health.registration_condition(),
        conditions.unless(conditions.LAUNCHES_HEALTHY, launch_problem(pool, cluster, state)),
        conditions.unless(conditions.DISRUPTION_HEALTHY, disruption_problem),
    ]


def launch_problem(pool: NodePool, cluster: Cluster, state: State) -> Problem | None:
    """Returns why the breaker stops the pool's purchases, or those for one of its workloads."""
    if stop := next(iter(state.launch_stops(pool, cluster).values()), None):
        return Problem("InitializationFailing", stop)
    stop = workload_stop(pool.name, state, cluster)
    return Problem(RefusalCause.PURCHASES_WASTED.value, stop) if stop else None


def claim_conditions(claim: NodeClaim, cluster: Cluster) -> list[Condition]:
    """Returns the claim's conditions. `Consolidatable` and `Drifted` are either True or left out."""
    found = []
    if (due := consolidatable_at(claim, cluster)) and due <= cluster.now:
        found.append(conditions.true(CONSOLIDATABLE))
    if drift := drift_of(claim, cluster):
        found.append(conditions.true(DRIFTED, drift.reason, drift.message))
    if claim.initialized:
        found.append(conditions.unless(CONSISTENT_STATE_FOUND, _shortfall(claim, cluster)))
    return found


def _shortfall(claim: NodeClaim, cluster: Cluster) -> Problem | None:
    node = cluster.node_of(claim)
    if node is None:
        return None
    for name, requested in claim.spec.resources.requests.items():
        predicted, real = claim.status.capacity.get(name, 0), node.status.capacity.get(name, 0)
        if requested and real < predicted * _LEAST_SHARE_OF_PREDICTION:
            message = (
                f"expected {format_amount(name, predicted)} of {name}, but the Node has {format_amount(name, real)}"
            )
            return Problem("ConsistencyCheckFailed", message)
    return None
