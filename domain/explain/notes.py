"""The notes that `tenon status`, `why` and `plan` add about gated features, annotations and preferences."""

from collections.abc import Iterator
from dataclasses import replace

from domain.apis.formatting import counted, some_of, workloads_of
from domain.apis.meta import format_time
from domain.apis.names import DO_NOT_DISRUPT, EXPIRY, MAKE_ROOM, MOVE
from domain.apis.nodeclaim import NodeClaim
from domain.apis.pod import Pod, PodSpec
from domain.apis.surge_record import deployment_key, handed_over, record_of
from domain.explain.pool_controls import controls_notes, controls_of_claim
from domain.nodeclaim.expiration import expires_gracefully
from domain.pods.surge_eligibility import Surges
from domain.scheduling.pods.pinned import PinnedPods
from domain.scheduling.results import Results
from domain.scheduling.scheduler import plan_provisioning
from domain.state import gates
from domain.state.cluster import Cluster
from domain.state.options import SchedulingOptions
from domain.validation.annotations import mistakes
from domain.validation.overlays import resolve_overlays

_OF_POOLS = {
    (MOVE, "surge"): "moves pods by surge",
    (EXPIRY, "graceful"): "replaces expired nodes first and within budgets",
    (MAKE_ROOM, "true"): "makes room for DaemonSets",
}


def cluster_notes(cluster: Cluster) -> Iterator[str]:
    for pool in cluster.node_pools:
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
        yield from (f"Pod {each.key} waits for a surge pod before it is evicted" for each in leaving if each is not pod)


def about_claim(claim: NodeClaim, cluster: Cluster) -> Iterator[str]:
    yield from controls_of_claim(claim, cluster)
    if shortfall := cluster.daemon_shortfalls.get(claim.name):
        yield f"Its NodePool has {MAKE_ROOM}: {shortfall.message}"
    if claim.expires_at and not claim.leaving and expires_gracefully(cluster.node_pool(claim.pool_name)):
        yield f"Once expired it counts as drifted, and is replaced first and within budgets ({EXPIRY}: graceful)"
    surges = Surges(cluster)
    if moving := [pod for pod in cluster.pods_on(claim.status.node_name) if surges.applies(pod)]:
        yield f"A drain first starts a surge pod for {workloads_of(moving)} ({MOVE}: surge)"


def expiry_time(claim: NodeClaim, cluster: Cluster) -> Iterator[str]:
    if claim.expires_at:
        yield f"It {'expires' if cluster.now < claim.expires_at else 'expired'} at {format_time(claim.expires_at)}"


def expiry_warnings(claim: NodeClaim, cluster: Cluster) -> Iterator[str]:
    """Warns of what keeps a serving node now but will not keep it when it expires."""
    node = cluster.node_of(claim)
    if claim.expires_at is None or node is None or expires_gracefully(cluster.node_pool(claim.pool_name)):
        return
    drained = f"it is drained and deleted from {format_time(claim.expires_at)}, unless disruption is paused"
    if node.annotations.get(DO_NOT_DISRUPT) == "true":
        yield f"The Node's {DO_NOT_DISRUPT} does not stop expiry: {drained}"
    if pinned := PinnedPods(cluster).on(node):
        yield f"Expiry will remove it although {pinned}: {drained}. Any data on its disk is then lost"


def _move_of(pod: Pod, surges: Surges, cluster: Cluster) -> str:
    if record := handed_over(pod):
        if cluster.now >= record.until:
            return "A move by surge timed out, and is undone as soon as that costs no available pod"
        return f"Moving by surge, and waiting until {format_time(record.until)} for a Ready surge pod"
    if refusal := surges.refusal(pod):
        return f"{MOVE}: surge is refused, as {refusal}"
    if (record := record_of(pod)) and cluster.now < record.retry_at:
        return f"A move by surge timed out, and is tried again at {format_time(record.retry_at)}"
    return f"A drain first starts a surge pod for it ({MOVE}: surge)"


def feature_notes(cluster: Cluster) -> Iterator[str]:
    """What a reader of a plan or a status should know about the features, and about objects that have no effect."""
    yield from map(str, mistakes(cluster))
    yield from cluster_notes(cluster)
    yield from controls_notes(cluster)
    if gates.NODE_OVERLAY in cluster.gates:
        yield from _overlay_notes(cluster)
    elif cluster.overlays:
        yield "NodeOverlays are not used without FEATURE_GATES=NodeOverlay=true."
    if cluster.buffers and gates.CAPACITY_BUFFER not in cluster.gates:
        yield "CapacityBuffers are not used without FEATURE_GATES=CapacityBuffer=true."
    if cluster.autoscalers and gates.PREDICTION not in cluster.gates:
        yield "VerticalPodAutoscalers are not used without FEATURE_GATES=PredictionEnabled=true."


def _overlay_notes(cluster: Cluster) -> Iterator[str]:
    resolution = resolve_overlays(cluster)
    for name, problem in sorted(resolution.problems.items()):
        rival = f", {resolution.conflicts_with[name]}" if name in resolution.conflicts_with else ""
        yield f"NodeOverlay {name} is not used: {problem.message}{rival}."
    if any(each.price is not None for each in resolution.overlaid.values()):
        yield (
            "NodeOverlays change the prices by which instance types are chosen. The prices shown are what Linode bills."
        )


def cost_of_preferences(result: Results, cluster: Cluster, options: SchedulingOptions) -> str | None:
    """A sentence on what the plan would cost with `PREFERENCE_POLICY=Ignore`, if that is less for as many pods."""
    if options.preference_policy == "Ignore" or not result.launches:
        return None
    pods = [*(each.pods for each in result.launches), *(each.pods for each in result.existing)]
    if not any(_has_preference(pod.spec, options) for some in pods for pod in some):
        return None
    plain = plan_provisioning(cluster, replace(options, preference_policy="Ignore"))
    cost = round(result.hourly_price - plain.hourly_price, 6)
    if cost <= 0 or len(plain.unschedulable) > len(result.unschedulable):
        return None
    return (
        f"The pods' preferences (preferred affinity, ScheduleAnyway spread) cost ${cost:g} an hour: with "
        f"PREFERENCE_POLICY=Ignore, Tenon would buy {counted(len(plain.launches), 'node')} for "
        f"${round(plain.hourly_price, 6):g} an hour."
    )


def _has_preference(spec: PodSpec, options: SchedulingOptions) -> bool:
    affinity = spec.affinity
    if affinity.node_affinity.preferred or affinity.pod_affinity.preferred or affinity.pod_anti_affinity.preferred:
        return True
    constraints = spec.topology_spread_constraints or options.default_spread
    return any(each.when_unsatisfiable == "ScheduleAnyway" for each in constraints)
