"""What `tenon status`, `tenon why` and `tenon plan` say of the annotations that change how nodes and pods leave."""

from collections.abc import Iterator

from domain.annotations import EXPIRY, MAKE_ROOM, MOVE
from domain.cluster import Cluster
from domain.disruption.expiry import expires_gracefully
from domain.prose import some_of, workloads_of
from domain.surge.eligibility import Surges
from domain.surge.handover import deployment_key, handed_over, record_of
from domain.wire.meta import format_time
from domain.wire.nodeclaim import NodeClaim
from domain.wire.pod import Pod

_OF_POOLS = {
    (MOVE, "surge"): "moves pods by surge",
    (EXPIRY, "graceful"): "replaces expired nodes first and within budgets",
    (MAKE_ROOM, "true"): "makes room for DaemonSets",
}


def cluster_notes(cluster: Cluster) -> Iterator[str]:
    for pool in cluster.pools:
        if chosen := [text for (key, value), text in _OF_POOLS.items() if pool.annotations.get(key) == value]:
            yield f"NodePool {pool.name} {', and '.join(chosen)}."
    short: dict[str, list[str]] = {}
    for name, shortfall in sorted(cluster.daemon_shortfalls.items()):
        short.setdefault(shortfall.message, []).append(name)
    yield from (f"NodeClaim {some_of(claims)}: {message}." for message, claims in short.items())
    surges = Surges(cluster)
    told: dict[str, list[Pod]] = {}
    for pod in filter(surges.asked, cluster.pods):
        if handed_over(pod) or pod.annotations.get(MOVE) == "surge" or surges.refusal(pod):
            told.setdefault(_move_of(pod, surges, cluster), []).append(pod)
    for text, pods in sorted(told.items()):
        yield f"{text}: {workloads_of(pods)}."


def about_pod(pod: Pod, cluster: Cluster) -> Iterator[str]:
    surges = Surges(cluster)
    if surges.asked(pod):
        yield _move_of(pod, surges, cluster)
    if not pod.status.is_true("Ready") and (key := deployment_key(pod)):
        leaving = (each for each in cluster.pods if handed_over(each) and each.active and deployment_key(each) == key)
        yield from (f"Pod {each.key} waits for a twin before it is evicted" for each in leaving if each is not pod)


def about_claim(claim: NodeClaim, cluster: Cluster) -> Iterator[str]:
    if shortfall := cluster.daemon_shortfalls.get(claim.name):
        yield f"Its NodePool has {MAKE_ROOM}: {shortfall.message}"
    if claim.expires_at and not claim.leaving and expires_gracefully(cluster.pool(claim.pool_name)):
        yield f"Once expired it counts as drifted, and is replaced first and within budgets ({EXPIRY}: graceful)"
    surges = Surges(cluster)
    if moving := [pod for pod in cluster.pods_on(claim.status.node_name) if surges.applies(pod)]:
        yield f"A drain gets a twin first for {workloads_of(moving)} ({MOVE}: surge)"


def _move_of(pod: Pod, surges: Surges, cluster: Cluster) -> str:
    if record := handed_over(pod):
        return f"Moving by surge, and waiting until {format_time(record.until)} for a Ready twin"
    if refusal := surges.refusal(pod):
        return f"{MOVE}: surge is refused, as {refusal}"
    if (record := record_of(pod)) and cluster.now < record.retry_at:
        return f"A move by surge timed out, and is tried again at {format_time(record.retry_at)}"
    return f"A drain gets a twin first ({MOVE}: surge)"
