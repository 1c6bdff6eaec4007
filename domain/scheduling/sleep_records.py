"""Keeps the record of each NodePool with a sleep schedule: how long its nodes take to launch, and what runs on it.

An evicted pod's successor does not say where the pod ran, so the pool's workloads are recorded before its nodes drain.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from itertools import islice

from domain.apis.nodeclaim import INITIALIZED, NodeClaim
from domain.apis.nodepool import NodePool
from domain.apis.planned_pods import planned_pods
from domain.apis.pool_controls import controls_of
from domain.apis.sleep_record import Share, SleepRecord
from domain.scheduling.pods.waiting import is_fresh, planned_pod_owner
from domain.scheduling.scheduler import Simulator
from domain.scheduling.sleeping_pods import pool_name_of, workload_of
from domain.state.cluster import Cluster
from domain.state.options import SchedulingOptions
from domain.state.sleep import sleep_of, sleeps

# For each pool. It keeps `tenon-state` below the size that a ConfigMap may have.
_MOST_WORKLOADS = 2000
# A claim that took longer was restored from a backup, or LKE has recycled its machine since.
_LONGEST_LAUNCH = timedelta(minutes=30)


def sleep_records(known: Mapping[str, SleepRecord], cluster: Cluster) -> dict[str, SleepRecord]:
    """Returns the records of the pools that have a sleep schedule, with what the cluster shows now."""
    pools = (pool for pool in cluster.node_pools if controls_of(pool).sleep)
    return {pool.name: _updated(known, pool, cluster) for pool in pools}


def _updated(records: Mapping[str, SleepRecord], pool: NodePool, cluster: Cluster) -> SleepRecord:
    known = records.get(pool.name)
    if sleep_of(pool, cluster) is None:
        return SleepRecord(launch_seconds=_launch_seconds(known, pool, cluster))
    # The time stays as it is through a sleep, or a quick launch would put a waking pool back to sleep.
    record = known or SleepRecord(launch_seconds=_launch_seconds(None, pool, cluster))
    if not any(claim.pool_name == pool.name for claim in cluster.node_claims):
        return record
    counts, shares = _pods_by_pool(cluster), dict(record.workloads)
    if cluster.buffers and not shares:
        # Only at first, since it takes a simulation.
        for placement in Simulator(cluster, SchedulingOptions()).buffer_placements:
            claim = cluster.node_claim(placement.claim)
            counts[claim.pool_name if claim else ""].update(map(workload_of, placement.pods))
    elsewhere = sum((each for name, each in counts.items() if name != pool.name), Counter[str]())
    others = [records[name].workloads for name in sleeps(cluster) if name != pool.name and name in records]
    for key, count in counts[pool.name].items():
        share = shares.get(key) or _first_share(count, elsewhere[key], [each[key] for each in others if key in each])
        shares[key] = share.model_copy(update={"here": max(count, share.here)})
    return record.model_copy(update={"workloads": dict(islice(shares.items(), _MOST_WORKLOADS))})


def _first_share(here: int, elsewhere: int, asleep: Sequence[Share]) -> Share:
    """Counts as elsewhere the pods of pools that are already asleep, which are on no node.

    It takes the largest count and not the sum, since some of those pods may have found room and been counted there.
    """
    others = (each.here + each.elsewhere - here for each in asleep)
    return Share(here=here, elsewhere=max(elsewhere, sum(each.here for each in asleep), *others))


def _launch_seconds(known: SleepRecord | None, pool: NodePool, cluster: Cluster) -> int | None:
    own = _slowest_launch(claim for claim in cluster.node_claims if claim.pool_name == pool.name)
    return own or (known and known.launch_seconds) or _slowest_launch(cluster.node_claims)


def _slowest_launch(claims: Iterable[NodeClaim]) -> int | None:
    times = ((claim.metadata.creation_timestamp, claim.status.true_since(INITIALIZED)) for claim in claims)
    launches = (end - start for start, end in times if start and end)
    return max((max(1, round(each.total_seconds())) for each in launches if each <= _LONGEST_LAUNCH), default=None)


def _pods_by_pool(cluster: Cluster) -> defaultdict[str, Counter[str]]:
    """Counts each workload's pods by the pool that they are on, or are planned for. Other nodes have the empty name."""
    counts, pending = defaultdict[str, Counter[str]](Counter), defaultdict(list)
    for pod in cluster.pods:
        if pod.spec.node_name and pod.reschedulable:
            counts[pool_name_of(pod, cluster)][workload_of(pod)] += 1
        elif pod.unschedulable:
            pending[planned_pod_owner(pod)].append(pod)
    for claim in cluster.node_claims:
        if claim.leaving or not is_fresh(claim, cluster.now):
            continue
        arrived = Counter(map(planned_pod_owner, cluster.pods_on(claim.status.node_name)))
        owners = Counter(key.rpartition("/")[0] for key in planned_pods(claim).pods.elements())
        for owner, count in (owners - arrived).items():
            counts[claim.pool_name].update(map(workload_of, pending[owner][:count]))
            del pending[owner][:count]
    return counts
