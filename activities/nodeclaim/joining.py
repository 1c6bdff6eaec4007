"""From a launched machine to a node that takes pods: registration, then initialization."""

from datetime import UTC, datetime, timedelta

from activities.cloudprovider.modes import revoke_token
from activities.contract import Step
from activities.nodeclaim.handle import ClaimHandle
from activities.nodeclaim.startup_gate import GateOpener, pods_waiting_for
from domain.apis import conditions, names
from domain.apis.core import Node
from domain.apis.decision import decision_of
from domain.apis.duration import format_duration
from domain.apis.formatting import some_of
from domain.apis.launch_record import launch_record
from domain.apis.nodeclaim import INITIALIZED, LAUNCHED, REGISTERED
from domain.nodeclaim.initialization import Unready, shortfall, undeclared_taints, why_not_initialized
from domain.nodeclaim.registration import registration_patch, startup_gate_patch, still_booting
from domain.nodeclaim.taint_propagation import ownership
from domain.state.breakers import PoolHealth, Streak
from domain.state.gates import DRA, TAINT_PROPAGATION

_NO_TIME = timedelta(0)


async def register(handle: ClaimHandle) -> Step:
    claim, node, services = handle.claim, handle.node, handle.services
    if claim.leaving or claim.registered or not claim.launched:
        return handle.done()
    twins = [
        each.name for each in services.cache.nodes.objects.values() if each.spec.provider_id == claim.status.provider_id
    ]
    if len(twins) > 1:
        message = f"{some_of(sorted(twins))} all have the provider ID {claim.status.provider_id}"
        await handle.set_status(conditions.false(REGISTERED, "MultipleNodesFound", message))
        return await _await_node(handle, f"there to be one Node for the machine ({message})")
    if node is None or not node.spec.provider_id:
        await handle.update_node(lambda current: startup_gate_patch(current) if still_booting(current) else {})
        await handle.set_status(conditions.unknown(REGISTERED, "NodeNotFound", "Node not registered with cluster"))
        return await _await_node(
            handle, f"Node {node.name} to get its provider ID" if node else "the machine to join the cluster"
        )
    await _take_node(handle)
    await revoke_token(services, claim)
    await services.update_health(claim.pool_name, lambda health: health.after_registration(claim.name))
    await handle.set_status(conditions.true(REGISTERED), nodeName=node.name)
    return handle.done(f"Node {node.name} joined, and was given its labels and taints")


async def _take_node(handle: ClaimHandle) -> None:
    effective, record = await handle.effective_claim(), launch_record(handle.claim)
    born_with = record.build.taints if record and record.build else ()
    # Those that the pool has dropped since the launch are Tenon's to remove too.
    owned = ownership({each.identity: each for each in (*born_with, *effective.spec.taints)}.values())
    # A startup taint that the kubelet registered with may have been lifted already, and must not come back.
    had = {taint.identity for taint in born_with}
    startup = tuple(taint for taint in effective.spec.startup_taints if taint.identity not in had)
    wanted = effective.model_copy(update={"spec": effective.spec.model_copy(update={"startup_taints": startup})})
    # A node that has never been open can be held however late this is.
    await handle.update_node(lambda node: startup_gate_patch(node) if node.has_taint(names.UNREGISTERED_TAINT) else {})
    annotations = owned if TAINT_PROPAGATION in handle.services.gates else {}
    await handle.update_node(lambda node: registration_patch(wanted, node, annotations))


async def _await_node(handle: ClaimHandle, awaited: str) -> Step:
    claim, deadline = handle.claim, handle.services.timing.registration_deadline
    left = handle.time_left(deadline, after=LAUNCHED)
    if left > _NO_TIME:
        return handle.waiting(awaited, recheck=left)
    why = f"not registered within {format_duration(deadline)}; it was waiting for {awaited}"
    await handle.services.update_health(claim.pool_name, lambda health: health.after_registration(claim.name, why))
    return await handle.give_up("RegistrationTimeout", why)


async def initialize(handle: ClaimHandle, opener: GateOpener) -> Step:
    if handle.claim.leaving or handle.claim.initialized or not handle.claim.registered:
        return handle.done()
    timing = handle.services.timing
    hold_left = handle.time_left(timing.opening_hold, after=REGISTERED)
    happened = ""
    # Lifted before startup taints are awaited: the DaemonSets that lift those may not tolerate this one.
    if _held(handle.node) and handle.node and (not still_booting(handle.node) or hold_left <= _NO_TIME):
        happened = await opener.open(handle, handle.node)
    effective = await handle.effective_claim()
    slices = handle.services.cache.resource_slices.objects.values() if DRA in handle.services.gates else None
    lack = why_not_initialized(effective, handle.node, slices)
    if lack:
        return await _await_readiness(handle, lack, hold_left if _held(handle.node) else None, happened)
    if undeclared := some_of(
        [str(taint) for taint in undeclared_taints(effective, handle.node)] if handle.node else []
    ):
        return await _bear_undeclared(handle, undeclared, happened)
    if short := shortfall(handle.claim, await handle.services.snapshot()):
        # The node may serve other pods, but the next one bought for this pod would be just as short.
        why = f"its pods need {short.awaited}"
        handle.services.events.warning(handle.claim, short.reason, f"The node is ready, but {why}")
        await _count_failure(handle, short.resource, why)
    else:
        requested = tuple(name for name, amount in handle.claim.spec.resources.requests.items() if amount)
        await handle.services.update_health(handle.claim.pool_name, lambda health: _proven(handle, health, requested))
    await _mark_initialized(handle)
    return handle.done(f"{happened}. The node is ready" if happened else "The node is ready")


def _held(node: Node | None) -> bool:
    return node is not None and node.has_taint(names.OPENING_TAINT)


async def _await_readiness(handle: ClaimHandle, lack: Unready, hold_left: timedelta | None, happened: str) -> Step:
    deadline = handle.services.timing.initialization_deadline
    left = handle.time_left(deadline, after=REGISTERED)
    await handle.set_status(conditions.unknown(INITIALIZED, lack.reason, f"waiting for {lack.awaited}"))
    if left > _NO_TIME:
        return handle.waiting(lack.awaited, recheck=min(left, hold_left or left), happened=happened)
    why = f"not initialized within {format_duration(deadline)}; it was waiting for {lack.awaited}"
    await _count_failure(handle, lack.resource, why)
    return await handle.give_up("InitializationTimeout", why)


async def _bear_undeclared(handle: ClaimHandle, taints: str, happened: str) -> Step:
    """Until it is initialized the node counts as room for its pods, so this wait is what stops a second purchase."""
    wait = handle.services.timing.undeclared_taint_wait
    message = (
        f"The Node has {taints}, which its NodePool does not declare. Tenon waits up to {format_duration(wait)} "
        "for that to go; list it under startupTaints if it is temporary, or under taints if it stays"
    )
    handle.services.events.warning(handle.claim, "UndeclaredTaint", message)
    handle.services.events.warning(handle.node, "UndeclaredTaint", message)
    await handle.set_status(conditions.unknown(INITIALIZED, "UndeclaredTaintsExist", message))
    waiting_since = max(
        filter(None, (handle.claim.status.true_since(REGISTERED), _ready_since(handle.node))), default=None
    )
    left = waiting_since + timedelta(seconds=1) + wait - datetime.now(UTC) if waiting_since else _NO_TIME
    if left > _NO_TIME:
        return handle.waiting(
            f"taints that the NodePool does not declare to be lifted: {taints}", recheck=left, happened=happened
        )
    if await pods_waiting_for(handle):
        await _count_failure(handle, "", f"its pods cannot run on it because of {taints}")
    await _mark_initialized(handle)
    return handle.done(f"The node is ready, but still has {taints}")


def _ready_since(node: Node | None) -> datetime | None:
    return node.status.true_since("Ready") if node else None


async def _count_failure(handle: ClaimHandle, resource: str, why: str) -> None:
    claim, now, hold = handle.claim, datetime.now(UTC), handle.services.timing.breaker_hold
    await handle.services.update_health(
        claim.pool_name, lambda health: health.after_failed_initialization(claim, resource, why, now, hold)
    )


def _proven(handle: ClaimHandle, health: PoolHealth, requested: tuple[str, ...]) -> PoolHealth:
    health = health.after_initialization(requested)
    # A replacement proves nothing until its whole decision has worked.
    return health if decision_of(handle.claim) else health.with_replacements(Streak())


async def _mark_initialized(handle: ClaimHandle) -> None:
    label = {"metadata": {"labels": {names.INITIALIZED: "true"}}}
    await handle.update_node(lambda node: {} if names.INITIALIZED in node.labels else label)
    await handle.set_status(conditions.true(INITIALIZED))
