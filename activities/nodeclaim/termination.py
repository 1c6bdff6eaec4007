"""Giving a node back: drain, let volumes detach, delete the machine, release the objects.

Each step rereads its mandate, which is the claim's deletion or its `tenon/retiring` annotation.
"""

from datetime import UTC, datetime, timedelta

import structlog

from activities.clients.kube import kinds
from activities.clients.linode.errors import LinodeError
from activities.clients.linode.models import instance_id
from activities.cloudprovider.interface import Machine
from activities.cloudprovider.modes import find_machines, revoke_token
from activities.contract import Step
from activities.drain.drainer import close_and_list, evict_batch, reopening_patch
from activities.nodeclaim.handle import ClaimHandle, leaving_because
from activities.nodeclaim.late_calls import abandon_calls
from domain.apis import conditions, names
from domain.apis.core import Node
from domain.apis.decision import is_moving
from domain.apis.deletion_reason import works_though_given_up
from domain.apis.formatting import some_of
from domain.apis.grace_period import run_clock, stop_clock, termination_deadline
from domain.apis.launch_record import launch_record
from domain.apis.meta import format_time
from domain.apis.nodeclaim import DISRUPTION_REASON, DRAINED, INSTANCE_TERMINATING, VOLUMES_DETACHED, NodeClaim
from domain.apis.patches import finalizer_patch
from domain.nodeclaim.drain import blocking_volumes

log = structlog.get_logger()

AWAITING_RESUME = "a pause to end"
_LATE_POD = "any pod that was bound just before the node closed"
_DRAIN_MARKS = (names.TERMINATION_TIMESTAMP, names.GRACE_LEFT, names.MOVING)


async def drain(handle: ClaimHandle) -> Step:
    if not handle.claim.leaving:
        return await return_to_service(handle)
    if not handle.claim.deleting and await _is_paused(handle):
        return await _hold(handle)
    if is_moving(handle.claim):
        return handle.waiting("its decision to move its pods to their new nodes")
    if handle.node is None or handle.claim.status.is_true(INSTANCE_TERMINATING) or await _machine_is_gone(handle):
        await handle.annotate(run_clock(handle.claim, datetime.now(UTC)))
        return await _drained(handle, "")
    awaited = await _evict_unless_paused(handle, handle.node)
    if awaited is None:
        return await _hold(handle)
    if not awaited and handle.claim.status.is_true(DRAINED):
        return await _drained(handle, "")
    await handle.set_status(conditions.unknown(DRAINED, "Draining", f"waiting for {awaited}" if awaited else ""))
    if awaited:
        return handle.waiting(awaited, polling=True)
    # A pod that kube-scheduler chose this node for just before the taint may still be on its way.
    if (left := _minimum_left(handle)) > timedelta(0):
        return handle.waiting(_LATE_POD, recheck=left)
    return await _drained(handle, "The node is drained")


async def _is_paused(handle: ClaimHandle) -> bool:
    handle.pauses = await handle.services.live_pauses([handle.claim])
    return bool(handle.pauses)


async def _evict_unless_paused(handle: ClaimHandle, node: Node) -> str | None:
    """What is still awaited, or None if a pause holds the pods that came to a node after Tenon gave up on it."""
    services = handle.services
    # One list decides both the hold and the batch, or a pod that was bound in between would be evicted.
    pods = await close_and_list(services, node)
    in_use = works_though_given_up(handle.claim, node) and any(pod.reschedulable for pod in pods)
    if in_use and await _is_paused(handle):
        return None
    await handle.annotate(run_clock(handle.claim, datetime.now(UTC)))
    if deadline := termination_deadline(handle.claim):
        for about in (handle.claim, node):
            message = f"All pods will be deleted by {format_time(deadline)}"
            services.events.warning(about, "TerminationGracePeriodExpiring", message)
    return await evict_batch(services, node, pods, leaving_because(handle.claim), deadline)


def _minimum_left(handle: ClaimHandle) -> timedelta:
    now, draining = datetime.now(UTC), handle.claim.status.condition(DRAINED)
    return ((draining and draining.last_transition_time) or now) + handle.services.timing.minimum_drain - now


async def _drained(handle: ClaimHandle, happened: str) -> Step:
    if handle.node is not None:
        await handle.set_status(conditions.true(DRAINED))
    # Only now, since a deletion cannot be taken back, and a drain can.
    if handle.claim.retiring:
        await handle.delete(leaving_because(handle.claim))
    return handle.done(happened)


async def _hold(handle: ClaimHandle) -> Step:
    now, pauses = datetime.now(UTC), handle.pauses or ()
    await handle.annotate(stop_clock(handle.claim, min(pause.since or now for pause in pauses)))
    ends = [pause.until - now for pause in pauses if pause.until]
    return handle.waiting(f"{AWAITING_RESUME}: {pauses[0]}", recheck=min(ends, default=None))


def shows_a_drain(claim: NodeClaim) -> bool:
    return claim.status.condition(DRAINED) is not None or any(key in claim.annotations for key in _DRAIN_MARKS)


async def return_to_service(handle: ClaimHandle) -> Step:
    """The node also leaves its decision, which would otherwise wait on it, or retire it again."""
    await handle.update_node(reopening_patch)
    await handle.annotate(dict.fromkeys((*_DRAIN_MARKS, names.DECISION)))
    await handle.set_status(without=(DRAINED, DISRUPTION_REASON))
    return handle.done(f"The drain was called off: {names.RETIRING} was removed")


async def _machine_is_gone(handle: ClaimHandle) -> bool:
    """A Ready Node is believed over Linode: its pods are still running somewhere."""
    instance = instance_id(handle.claim.status.provider_id)
    if instance is None or (handle.node and handle.node.ready):
        return False
    try:
        return await handle.services.instances.get(instance) is None
    except LinodeError:
        return False


async def await_volumes(handle: ClaimHandle) -> Step:
    services, node = handle.services, handle.node
    if node is None or not handle.claim.deleting or await _machine_is_gone(handle):
        return handle.done()
    attachments = services.cache.attachments.objects.values()
    attached = [each.spec.source.persistent_volume_name for each in attachments if each.spec.node_name == node.name]
    staying = [pod for pod in await services.kube.pods_on(node.name) if not pod.finished] if attached else []
    volume_of = {key: claim.spec.volume_name for key, claim in services.cache.pvcs.objects.items()}
    volumes = some_of(blocking_volumes(attached, staying, volume_of))
    if not volumes:
        await handle.set_status(conditions.true(VOLUMES_DETACHED))
        return handle.done()
    now, deadline = datetime.now(UTC), termination_deadline(handle.claim)
    if deadline and now >= deadline:
        await handle.set_status(conditions.false(VOLUMES_DETACHED, "TerminationGracePeriodElapsed", volumes))
        return handle.done(f"The grace period ended with volumes still attached: {volumes}")
    await handle.set_status(conditions.unknown(VOLUMES_DETACHED, "AwaitingVolumeDetachment", volumes))
    services.events.normal(node, "AwaitingVolumeDetachment", f"Awaiting the detachment of {volumes}")
    return handle.waiting(f"volumes to detach: {volumes}", polling=True, recheck=deadline - now if deadline else None)


async def delete_machine(handle: ClaimHandle) -> Step:
    """Ends by releasing the finalizers, in the same step that saw nothing left, so no history can skip the look."""
    if not handle.claim.deleting:
        return handle.done()
    services, instance = handle.services, instance_id(handle.claim.status.provider_id)
    try:
        search = await find_machines(services, handle.claim)
        if search.machines:
            return await _delete(handle, search.machines[0])
        if not search.conclusive:
            return handle.waiting(
                "a create call with no clear reply to show, so that it leaves nothing behind", polling=True
            )
        if instance is not None and (left := await services.instances.get(instance)):
            why = "" if left.status == "deleting" else ", which is not tagged as this claim's or in a pool that is"
            return handle.waiting(f"Linode {instance} to go{why}", polling=True)
    except LinodeError as error:
        return handle.waiting(f"Linode to confirm the deletion ({error})", polling=True)
    return await _release(handle)


async def _delete(handle: ClaimHandle, machine: Machine) -> Step:
    nodes = await handle.services.live_nodes_of(machine.members)
    if (record := launch_record(handle.claim)) and record.outcome == "sent":
        # The unclear call has shown itself, so there is no settling time left to wait out.
        record = record.naming(machine.mode, machine.id)
        await handle.annotate(record.to_annotation())
    if record and nodes and not record.node_name and not record.names_another_than(machine.mode, machine.id):
        # So that planning and `tenon pause` know whose it is.
        await handle.annotate(record.model_copy(update={"node_name": nodes[0].name}).to_annotation())
    # The last look before the point of no return, which also covers a Node that joined late and a duplicate's.
    for node in nodes:
        if step := await _drain_latecomer(handle, node):
            return step
    log.info("deleting machine", nodeclaim=handle.claim.name, machine=machine.title)
    deleted = await machine.delete()
    await handle.set_status(conditions.true(INSTANCE_TERMINATING))
    return handle.waiting("Linode to confirm the deletion", polling=True, happened=f"Deleted {deleted}")


async def _drain_latecomer(handle: ClaimHandle, node: Node) -> Step | None:
    """None once it is drained."""
    awaited = await _evict_unless_paused(handle, node)
    if awaited is None:
        return await _hold(handle)
    if not awaited and node.ready and not node.has_taint(names.DISRUPTED_TAINT):
        awaited = _LATE_POD
    return handle.waiting(f"{awaited} (Node {node.name})", polling=True) if awaited else None


async def _release(handle: ClaimHandle) -> Step:
    kube = handle.services.kube
    if not handle.claim.registered:
        await revoke_token(handle.services, handle.claim)
    if handle.node is not None:
        await handle.update_node(lambda node: finalizer_patch(node, names.TERMINATION_FINALIZER, present=False))
    if handle.node is not None:
        await kube.delete(kinds.NODES, handle.node)
    record = launch_record(handle.claim)
    await abandon_calls(handle.services, handle.claim, record)
    # Compare-and-set on the claim that the search was made for, in case its launch record has changed since.
    patch = finalizer_patch(handle.claim, names.TERMINATION_FINALIZER, present=False)
    if patch and await kube.patch(kinds.NODE_CLAIMS, handle.claim, patch) is None:
        return handle.waiting("another writer to finish with the NodeClaim", recheck=timedelta(0))
    bought = handle.claim.status.provider_id or (record and record.machine_id)
    return handle.done("Linode confirmed that the machine is gone" if bought else "Nothing was bought")
