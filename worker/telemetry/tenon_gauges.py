"""What Karpenter has no name for: the bill, pauses, breakers, and what an observer would do."""

from collections import Counter
from datetime import datetime

from domain.apis.nodeclaim import DRAINED, NodeClaim
from domain.apis.pause import pauses_covering
from domain.explain.dry_run import DryRun
from domain.explain.statuses import launch_problem, pool_conditions
from domain.nodeclaim.phases import phase_of
from domain.state.cluster import Cluster
from domain.state.learned import State
from domain.state.options import SchedulingOptions
from worker.telemetry.page import Page


def describe_as_tenon(page: Page, cluster: Cluster, state: State, options: SchedulingOptions) -> None:
    _claims(page, cluster)
    _pauses(page, cluster, state)
    _pools(page, cluster, state)
    page.family("tenon_max_nodes", "MAX_NODES.")(options.max_nodes)
    duplicates = page.family(
        "tenon_duplicates_removed_total", "Duplicate machines ever bought for a NodeClaim.", "counter"
    )
    duplicates(state.duplicates_removed)


def describe_dry_run(page: Page, outcome: DryRun) -> None:
    planned, proposal = outcome.provisioning, outcome.disruption
    launches = page.family("tenon_would_launch_nodes", "With OBSERVE_ONLY, nodes that Tenon would launch.")
    for (pool, plan), count in Counter((each.pool.name, each.instance_type.name) for each in planned.launches).items():
        launches(count, nodepool=pool, instance_type=plan)
    price = sum(each.instance_type.billed_price for each in planned.launches)
    page.family(
        "tenon_would_spend_hourly_dollars", "With OBSERVE_ONLY, what the nodes that Tenon would launch would cost."
    )(round(price, 6))
    refused = page.family(
        "tenon_would_leave_pending_pods", "With OBSERVE_ONLY, pods that Tenon could find no node for."
    )
    refused(len(planned.unschedulable))
    disruptions = page.family(
        "tenon_would_disrupt_nodes", "With OBSERVE_ONLY, nodes that the next decision would remove."
    )
    if proposal:
        disruptions(len(proposal.candidates), reason=proposal.reason.lower())
    saving = page.family("tenon_would_save_hourly_dollars", "With OBSERVE_ONLY, what the next decision would save.")
    saving(proposal.hourly_saving if proposal else 0)


def _claims(page: Page, cluster: Cluster) -> None:
    price = page.family("tenon_hourly_price_dollars", "What Linode bills for the NodeClaims.")
    for (pool, plan), count in Counter((each.pool_name, each.instance_type) for each in cluster.node_claims).items():
        price(round(count * (cluster.catalog.hourly_price(plan) or 0), 6), nodepool=pool, instance_type=plan)
    claims = page.family("tenon_nodeclaims", "NodeClaims, by the phase of their life.")
    for (pool, phase), count in Counter((each.pool_name, phase_of(each)) for each in cluster.node_claims).items():
        claims(count, nodepool=pool, phase=phase)


def _pauses(page: Page, cluster: Cluster, state: State) -> None:
    pauses = state.all_pauses(cluster)
    page.family("tenon_disruption_paused", "1 while the whole cluster is paused.")(
        any(pause.cluster_wide for pause in pauses)
    )
    page.family("tenon_paused_nodeclaims", "NodeClaims that any pause covers.")(
        sum(bool(pauses_covering(claim, pauses, cluster.now)) for claim in cluster.node_claims)
    )
    paused = page.family("tenon_nodepool_paused", "1 while a NodePool or the whole cluster is paused.")
    for pool in cluster.node_pools:
        paused(any(pause.cluster_wide or pause.node_pool == pool.name for pause in pauses), nodepool=pool.name)
    longest = page.family("tenon_nodepool_longest_removal_seconds", "Age of the oldest removal that is not paused.")
    starts: dict[str, list[datetime]] = {pool.name: [] for pool in cluster.node_pools}
    for claim in cluster.node_claims:
        if (since := _leaving_since(claim)) and (claim.deleting or not pauses_covering(claim, pauses, cluster.now)):
            starts.setdefault(claim.pool_name, []).append(since)
    for name, moments in starts.items():
        longest((cluster.now - min(moments, default=cluster.now)).total_seconds(), nodepool=name)


def _pools(page: Page, cluster: Cluster, state: State) -> None:
    breaker = page.family("tenon_nodepool_breaker_open", "1 while repeated failures stop launches or replacements.")
    failing = page.family("tenon_nodepool_condition_false", "1 while a condition of a NodePool is False.")
    for pool in cluster.node_pools:
        health = state.health_of(pool, cluster)
        breaker(bool(launch_problem(pool, cluster, state)), nodepool=pool.name, breaker="launches")
        breaker(bool(health.disruption_stop(cluster.now)), nodepool=pool.name, breaker="replacements")
        for condition in pool_conditions(pool, cluster, state):
            failing(condition.status == "False", nodepool=pool.name, condition=condition.type)


def _leaving_since(claim: NodeClaim) -> datetime | None:
    drain = claim.status.condition(DRAINED) if claim.leaving else None
    moments = claim.metadata.deletion_timestamp, drain.last_transition_time if drain else None
    return min(filter(None, moments), default=None)
