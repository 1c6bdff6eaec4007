"""Which pods are a sleeping NodePool's, so that no other pool buys nodes for them.

An evicted pod's successor does not say where the pod ran, so the pool's workloads are recorded before its nodes drain.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from itertools import islice

from domain.apis.nodeclaim import INITIALIZED, NodeClaim
from domain.apis.nodepool import NodePool
from domain.apis.planned_pods import planned_pods
from domain.apis.pod import Pod
from domain.apis.pool_controls import controls_of
from domain.apis.sleep_record import Share, SleepRecord
from domain.apis.surge_record import deployment_key
from domain.scheduling.pods.waiting import is_fresh, planned_pod_owner
from domain.state.cluster import Cluster
from domain.state.sleep import sleep_of, sleeps

# For each pool. It keeps `tenon-state` below the size that a ConfigMap may have.
MOST_WORKLOADS = 2000
# A claim that took longer was restored from a backup, or LKE has recycled its machine since.
_LONGEST_LAUNCH = timedelta(minutes=30)


def workload_of(pod: Pod) -> str:
    """Returns a key that outlasts the pod, and a rollout of its Deployment."""
    if deployment := deployment_key(pod):
        return deployment.replace("/", "/Deployment/")
    owner = pod.controller
    return f"{pod.namespace}/{owner.kind}/{owner.name}" if owner else f"{pod.namespace}/Pod/{pod.name}"


def sleep_records(known: Mapping[str, SleepRecord], cluster: Cluster) -> dict[str, SleepRecord]:
    """Returns the records of the pools that have a sleep schedule, with what the cluster shows now."""
    pools = (pool for pool in cluster.node_pools if controls_of(pool).sleep)
    return {pool.name: _updated(known.get(pool.name), pool, cluster) for pool in pools}


def _updated(known: SleepRecord | None, pool: NodePool, cluster: Cluster) -> SleepRecord:
    if sleep_of(pool, cluster) is None:
        return SleepRecord(launch_seconds=_launch_seconds(known, pool, cluster))
    # The time stays as it is through a sleep, or a quick launch would put a waking pool back to sleep.
    record = known or SleepRecord(launch_seconds=_launch_seconds(None, pool, cluster))
    if not any(claim.pool_name == pool.name for claim in cluster.node_claims):
        return record
    counts, shares = _pods_by_pool(cluster), dict(record.workloads)
    elsewhere = sum((each for name, each in counts.items() if name != pool.name), Counter[str]())
    for key, count in counts[pool.name].items():
        share = shares.get(key, Share(here=count, elsewhere=elsewhere[key]))
        shares[key] = share.model_copy(update={"here": max(count, share.here)})
    return record.model_copy(update={"workloads": dict(islice(shares.items(), MOST_WORKLOADS))})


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
            counts[_pool_of(pod, cluster)][workload_of(pod)] += 1
        elif pod.unschedulable:
            pending[planned_pod_owner(pod)].append(pod)
    for claim in cluster.node_claims:
        planned = planned_pods(claim)
        counts[claim.pool_name].update({key.replace("/", "/CapacityBuffer/"): n for key, n in planned.buffers.items()})
        if claim.leaving or not is_fresh(claim, cluster.now):
            continue
        arrived = Counter(map(planned_pod_owner, cluster.pods_on(claim.status.node_name)))
        owners = Counter(key.rpartition("/")[0] for key in planned.pods.elements())
        for owner, count in (owners - arrived).items():
            counts[claim.pool_name].update(map(workload_of, pending[owner][:count]))
            del pending[owner][:count]
    return counts


def _pool_of(pod: Pod, cluster: Cluster) -> str:
    claim = cluster.claim_of(pod.spec.node_name)
    return claim.pool_name if claim else ""


def sleeping_pods(cluster: Cluster, pending: Sequence[Pod], buffer_pods: Sequence[Pod]) -> dict[str, str]:
    """Returns, by pod, the sleeping or waking pool that alone may buy a node for it."""
    records = {name: cluster.sleep_records.get(name, SleepRecord()).workloads for name in sleeps(cluster)}
    if not records:
        return {}
    held, running = {}, defaultdict[str, Counter[str]](Counter)
    for pod in cluster.pods:
        if pod.spec.node_name and pod.reschedulable:
            pool_name = _pool_of(pod, cluster)
            running[workload_of(pod)][pool_name if pool_name in records else ""] += 1
            if pool_name in records:
                held[pod.key] = pool_name
    waiting = defaultdict(list)
    for pod in sorted(pending, key=lambda each: each.metadata.creation_timestamp or cluster.now):
        waiting[workload_of(pod)].append(pod)
    for key, pods in waiting.items():
        shares = {name: workloads[key] for name, workloads in records.items() if key in workloads}
        held.update(zip((pod.key for pod in pods), _pools_waited_for(len(pods), shares, running[key]), strict=False))
    return held | _sleeping_buffer_pods(buffer_pods, records, cluster)


def _pools_waited_for(pending: int, shares: Mapping[str, Share], running: Counter[str]) -> list[str]:
    """Returns a pool's name for each of a workload's pending pods that waits.

    `running` counts its pods by sleeping pool, and those on any other node under the empty name.
    """
    if not shares:
        return []
    sleeping = sum(share.here for share in shares.values())
    awake = max(share.here + share.elsewhere for share in shares.values()) - sleeping
    pools = [name for name, share in shares.items() for _ in range(share.here - running[name])]
    if awake <= 0:
        # It ran nowhere else, so the pods of a rollout or a scale-up wait too.
        return pools + [next(iter(shares))] * pending
    return pools[: max(0, pending - max(0, awake - running[""]))]


def _sleeping_buffer_pods(
    pods: Sequence[Pod], records: Mapping[str, Mapping[str, Share]], cluster: Cluster
) -> dict[str, str]:
    """A CapacityBuffer sleeps if only that pool bought nodes for it, or if it keeps room for a sleeping workload."""
    pools = {}
    for buffer in cluster.buffers:
        own, ref = f"{buffer.namespace}/CapacityBuffer/{buffer.name}", buffer.spec.scalable_ref
        keys = [own, f"{buffer.namespace}/{ref.kind}/{ref.name}"] if ref else [own]
        for name, workloads in records.items():
            if any(key in workloads and not workloads[key].elsewhere for key in keys):
                pools[own] = name
    return {pod.key: pools[key] for pod in (pods if pools else ()) if (key := workload_of(pod)) in pools}
