"""Initialization: waits until a registered node is ready for the pods that it was bought for."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from domain.apis import conditions, names
from domain.apis.core import Node
from domain.apis.decision import decision_of
from domain.apis.deletion_reason import DeletionCause
from domain.apis.devices import ResourceSlice
from domain.apis.duration import format_duration
from domain.apis.formatting import some_of
from domain.apis.meta import Taint
from domain.apis.nodeclaim import INITIALIZED, REGISTERED, NodeClaim
from domain.apis.patches import missing_labels_patch
from domain.apis.pod import Pod
from domain.apis.quantity import CPU, MEMORY, PODS, STORAGE, format_amount
from domain.apis.records import EventKind
from domain.apis.taints import is_ephemeral
from domain.cloudprovider.capacity import CLAIMED_GPUS, NVIDIA_DRIVER
from domain.nodeclaim import actions as do
from domain.nodeclaim.actions import NO_TIME, Actions, Observed, Wait, WaitReason
from domain.nodeclaim.failures import count_failure, move_on
from domain.nodeclaim.startup_gate import pods_to_nominate, still_booting
from domain.nodeclaim.taint_propagation import with_current_taints
from domain.pods.dra.counting import complete_slices, whole_gpus
from domain.pods.requests import pod_requests
from domain.state.breakers import PoolHealth, Streak
from domain.state.cluster import Cluster
from domain.state.gates import DRA
from domain.state.options import SchedulingOptions

_TAINTS_ACCEPTED = "the node counts as ready with those taints, and pods that do not tolerate them are planned again"


@dataclass(frozen=True)
class Unready:
    reason: str
    # Completes "waiting for ...".
    awaited: str
    resource: str = ""


def may_open_gate(seen: Observed, now: datetime) -> bool:
    """Whether to lift the startup gate. It goes before the startup taints, whose DaemonSets may not tolerate it."""
    left = _gate_time_left(seen, now)
    return _is_due(seen.claim) and left is not None and not (left > NO_TIME and seen.node and still_booting(seen.node))


def decide_initialization(seen: Observed, cluster: Cluster, options: SchedulingOptions, now: datetime) -> Actions:
    claim, node = seen.claim, seen.node
    if not _is_due(claim):
        return
    effective = with_current_taints(claim, cluster)
    if unready := why_not_initialized(effective, node, cluster.resource_slices if DRA in cluster.gates else None):
        yield from await_readiness(seen, unready, now)
    elif node and (taints := some_of([str(taint) for taint in undeclared_taints(effective, node)])):
        yield from _await_undeclared(seen, node, taints, lambda: pods_to_nominate([claim.name], cluster, options), now)
    elif short := shortfall(claim, cluster):
        # The node may serve other pods, but the next one bought for this pod would be just as short.
        yield do.RecordEvent(claim, short.reason, f"The node is ready, but its pods need {short.awaited}")
        yield count_failure(seen, f"its pods need {short.awaited}", now, short.resource)
        yield from _initialized("The node is ready")
    else:
        yield do.UpdateHealth(lambda health: _after_success(health, claim))
        yield do.UpdateState(lambda state: state.after_working_node(claim))
        yield from _initialized("The node is ready")


def _is_due(claim: NodeClaim) -> bool:
    return claim.registered and not claim.initialized and not claim.leaving


def _gate_time_left(seen: Observed, now: datetime) -> timedelta | None:
    gated = seen.node and seen.node.has_taint(names.OPENING_TAINT)
    return seen.time_left(seen.timing.opening_hold, now, after=REGISTERED) if gated else None


def await_readiness(seen: Observed, unready: Unready, now: datetime) -> Actions:
    deadline = seen.timing.initialization_deadline
    yield do.SetStatus([conditions.unknown(INITIALIZED, unready.reason, f"waiting for {unready.awaited}")])
    if (left := seen.time_left(deadline, now, after=REGISTERED)) > NO_TIME:
        wait = Wait(WaitReason.NOT_INITIALIZED, unready.awaited, recheck=min(left, _gate_time_left(seen, now) or left))
        yield wait.until(now + left, do.GIVEN_UP)
        return
    why = f"not initialized within {format_duration(deadline)}; it was waiting for {unready.awaited}"
    if unready.resource:
        # What advertises a resource is the cluster's, so a dearer instance type would only fail at a higher price.
        yield count_failure(seen, why, now, unready.resource)
    else:
        yield from move_on(seen, why, deadline, now)
    yield from do.give_up(seen.claim, DeletionCause.INITIALIZATION_TIMEOUT, why)


def _await_undeclared(
    seen: Observed, node: Node, taints: str, waiting_pods: Callable[[], dict[str, list[Pod]]], now: datetime
) -> Actions:
    """Waits for the taints to go. Meanwhile the node counts as capacity, which stops a second purchase."""
    wait = seen.timing.undeclared_taint_wait
    message = (
        f"The Node has {taints}, which its NodePool does not declare. Tenon waits up to {format_duration(wait)} "
        "for that to go; list it under startupTaints if it is temporary, or under taints if it stays"
    )
    yield from (do.RecordEvent(about, "UndeclaredTaint", message) for about in (seen.claim, node))
    yield do.SetStatus([conditions.unknown(INITIALIZED, "UndeclaredTaintsExist", message)])
    since = max(filter(None, (seen.claim.status.true_since(REGISTERED), node.status.true_since("Ready"))), default=None)
    if since and (left := since + timedelta(seconds=1) + wait - now) > NO_TIME:
        awaited = f"taints that the NodePool does not declare to be lifted: {taints}"
        yield Wait(WaitReason.NOT_INITIALIZED, awaited, recheck=left).until(now + left, _TAINTS_ACCEPTED)
        return
    if waiting_pods()[seen.claim.name]:
        yield count_failure(seen, f"its pods cannot run on it because of {taints}", now)
    yield from _initialized(f"The node is ready, but still has {taints}")


def _after_success(health: PoolHealth, claim: NodeClaim) -> PoolHealth:
    health = health.after_initialization(
        tuple(name for name, amount in claim.spec.resources.requests.items() if amount)
    )
    # A replacement proves nothing until its whole decision has worked.
    return health if decision_of(claim) else health.with_replacements(Streak())


def _initialized(happened: str) -> Actions:
    yield do.PatchNode(lambda node: missing_labels_patch(node, {names.INITIALIZED: "true"}))
    yield do.SetStatus([conditions.true(INITIALIZED)])
    yield do.Happened(happened, EventKind.READY)


def why_not_initialized(
    claim: NodeClaim, node: Node | None, slices: Iterable[ResourceSlice] | None = None
) -> Unready | None:
    """Returns what the node still lacks. `slices` is None while DRA is ignored, and then none is waited for."""
    if node is None:
        return Unready("NodeNotFound", "its Node, which no longer exists")
    if not node.ready:
        return Unready("NodeNotReady", f"Node {node.name} to be Ready")
    startup = {taint.identity for taint in claim.spec.startup_taints}
    if remaining := [str(taint) for taint in node.spec.taints if taint.identity in startup]:
        return Unready("StartupTaintsExist", f"startup taints to be lifted: {some_of(remaining)}")
    # A pool may declare one of the boot taints as a lasting taint of its own.
    lasting = {taint.identity for taint in claim.spec.taints}
    booting = [taint for taint in node.spec.taints if is_ephemeral(taint) and taint.identity not in lasting]
    if booting:
        shown = [str(taint) for taint in booting if taint.key != names.OPENING_TAINT] or [str(booting[0])]
        return Unready("KnownEphemeralTaintsExist", f"boot taints to be lifted: {some_of(shown)}")
    for resource, amount in claim.spec.resources.requests.items():
        if amount and resource != CLAIMED_GPUS and not node.status.allocatable.get(resource):
            return Unready("ResourceNotRegistered", f"Node {node.name} to advertise {resource}", resource)
    return None if slices is None else _unpublished(claim, node, list(slices))


def _unpublished(claim: NodeClaim, node: Node, slices: Sequence[ResourceSlice]) -> Unready | None:
    wanted = {name.strip() for name in claim.annotations.get(names.REQUESTED_DRA_DRIVERS, "").split(",")} - {""}
    published = {spec.driver for spec in complete_slices(slices) if spec.node_name == node.name} if wanted else set()
    if missing := sorted(wanted - published):
        awaited = f"the DRA driver {some_of(missing)} to publish the ResourceSlices of Node {node.name}"
        return Unready("DRADriverPoolsNotPublished", awaited, CLAIMED_GPUS if NVIDIA_DRIVER in missing else "")
    if claim.spec.resources.requests.get(CLAIMED_GPUS) and not whole_gpus(slices).get(node.name):
        return Unready(
            "DRADriverPoolsNotPublished", f"the DRA driver to publish a usable GPU of Node {node.name}", CLAIMED_GPUS
        )
    return None


def shortfall(claim: NodeClaim, cluster: Cluster) -> Unready | None:
    """Returns an extended resource of which the node has some, but too little for a pod that it was bought for."""
    node = cluster.node_of(claim)
    for resource, requested in claim.spec.resources.requests.items():
        real = node.status.allocatable.get(resource, 0) if node else 0
        # The other four are learned from the node, so the same mistake is not made twice.
        if resource in (CPU, MEMORY, STORAGE, PODS) or not 0 < real < requested:
            continue
        if any(pod.unschedulable and real < pod_requests(pod).get(resource, 0) <= requested for pod in cluster.pods):
            return Unready(
                "ResourceNotRegistered", f"more {resource} than its {format_amount(resource, real)}", resource
            )
    return None


def undeclared_taints(claim: NodeClaim, node: Node) -> list[Taint]:
    """Returns the taints that keep pods away and that nobody told Tenon about, such as a network plugin's."""
    declared = {taint.identity for taint in (*claim.spec.taints, *claim.spec.startup_taints)}
    return [
        taint
        for taint in node.spec.taints
        if taint.effect != "PreferNoSchedule" and taint.identity not in declared and not is_ephemeral(taint)
    ]
