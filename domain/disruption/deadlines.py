"""When the clock alone can next change a decision or a status, so that an idle cluster needs no polling."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from domain.apis import names
from domain.apis.nodepool import NodePool
from domain.apis.pool_controls import controls_of
from domain.disruption.budgets import allowance
from domain.disruption.candidates import consolidatable_at, last_pod_event
from domain.disruption.hourly_billing import is_hourly, move_window_opens
from domain.disruption.rate import rate_use
from domain.disruption.search import eligible_candidates
from domain.nodeclaim.repair import repair_times
from domain.pods.protection import do_not_disrupt_for
from domain.scheduling.waste import binding_deadline
from domain.state.cluster import Cluster
from domain.state.gates import NODE_REPAIR
from domain.state.late_labels import settles_at
from domain.state.learned import State
from domain.state.options import SchedulingOptions
from domain.state.sleep import sleep_of
from domain.state.timing import Timing

# How often `lastPodEventTime` may be written.
POD_EVENT_RESOLUTION = timedelta(seconds=10)


def until_next_deadline(cluster: Cluster, state: State, options: SchedulingOptions, timing: Timing) -> timedelta | None:
    moments = filter(None, _moments(cluster, state, options, timing))
    return min((moment - cluster.now for moment in moments if moment > cluster.now), default=None)


def _breaker_moments(cluster: Cluster, state: State, timing: Timing) -> Iterator[datetime | None]:
    for avoidance in state.avoided:
        yield from (avoidance.unavailable_until, avoidance.until)
    for health in state.pool_health.values():
        yield from (each.open_until for each in (health.replacements, *health.initializations.values()))
        yield from (each.retrying_until for each in health.initializations.values())
        yield from (each.forgotten_at for each in health.late_labels.values())
    yield from (each.open_until for each in state.workload_streaks(cluster).values())
    pods_wait = any(pod.unschedulable for pod in cluster.pods)
    for claim in cluster.node_claims:
        known = state.pool_health.get(claim.pool_name)
        yield binding_deadline(claim, timing) if pods_wait else None
        yield settles_at(claim) if known and (known.workloads or known.late_labels) else None


def _pool_moments(pool: NodePool, cluster: Cluster) -> Iterator[datetime | None]:
    yield allowance(pool, cluster).changes_at(cluster.now)
    if use := rate_use(pool, cluster):
        yield use.next_at
    if sleep := sleep_of(pool, cluster):
        yield from (sleep.buys_at, sleep.ends_at)
    elif schedule := controls_of(pool).sleep:
        yield schedule.next_start(cluster.now)


def _moments(cluster: Cluster, state: State, options: SchedulingOptions, timing: Timing) -> Iterator[datetime | None]:
    yield from (each.until for each in state.all_pauses(cluster))
    yield from (each.retry_at for each in state.failures)
    yield from _breaker_moments(cluster, state, timing)
    for pool in cluster.node_pools:
        yield from _pool_moments(pool, cluster)
    for claim in cluster.node_claims:
        yield from (claim.expires_at, consolidatable_at(claim, cluster))
        if (written := claim.status.last_pod_event_time) and written < (last_pod_event(claim, cluster) or written):
            yield written + POD_EVENT_RESOLUTION
    for node in cluster.nodes if NODE_REPAIR in cluster.gates else ():
        yield from (due for due, _ in repair_times(node, timing))
    for pod in cluster.pods:
        if names.DO_NOT_DISRUPT in pod.annotations and pod.status.start_time and (length := do_not_disrupt_for(pod)):
            yield pod.status.start_time + length
    if any(map(is_hourly, cluster.node_pools)):
        found = eligible_candidates(cluster, state, options)
        yield from (each.until for each in found.kept.values())
        yield from (move_window_opens(each.claim, cluster) for each in found.candidates if is_hourly(each.pool))
