"""Which pods are a sleeping NodePool's, so that no other pool buys nodes for them."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from domain.apis.pod import Pod
from domain.apis.sleep_record import Share, SleepRecord
from domain.apis.surge_record import deployment_key
from domain.state.cluster import Cluster
from domain.state.sleep import sleeps

# A CronJob's Job ends in its scheduled minute since 1970. Those before 2019 are left out, as dates look like them.
_SCHEDULED_JOB = re.compile(r"(.+)-(?:2[6-9]|[3-9][0-9])[0-9]{6}")


def workload_of(pod: Pod) -> str:
    """Returns a key that outlasts the pod, a rollout of its Deployment, and a run of its CronJob."""
    if deployment := deployment_key(pod):
        return deployment.replace("/", "/Deployment/")
    owner = pod.controller
    if owner and owner.kind == "Job" and (scheduled := _SCHEDULED_JOB.fullmatch(owner.name)):
        return f"{pod.namespace}/CronJob/{scheduled[1]}"
    return f"{pod.namespace}/{owner.kind}/{owner.name}" if owner else f"{pod.namespace}/Pod/{pod.name}"


def pool_name_of(pod: Pod, cluster: Cluster) -> str:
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
            pool_name = pool_name_of(pod, cluster)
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
    """A CapacityBuffer keeps the room that it had on other nodes, unless all of its workload sleeps."""
    by_buffer, held = defaultdict(list), dict[str, str]()
    for pod in pods:
        by_buffer[workload_of(pod)].append(pod)
    for buffer in cluster.buffers:
        own, ref = f"{buffer.namespace}/CapacityBuffer/{buffer.name}", buffer.spec.scalable_ref
        for name, workloads in records.items():
            followed = workloads.get(f"{buffer.namespace}/{ref.kind}/{ref.name}") if ref else None
            if share := followed if followed and not followed.elsewhere else workloads.get(own):
                held.update((pod.key, name) for pod in by_buffer[own][share.elsewhere :])
    return held
