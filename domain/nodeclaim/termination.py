"""Termination: drains the node, lets its volumes detach, deletes the machine, and releases the objects.

Each decision checks its mandate, which is the claim's deletion or its `tenon/retiring` annotation.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from domain.apis import conditions, names, nodeclaim
from domain.apis.core import Node
from domain.apis.decision import decision_of, is_moving
from domain.apis.deletion_reason import DeletionCause, DeletionReason, deletion_reason, leaving_because
from domain.apis.duration import format_duration
from domain.apis.formatting import some_of
from domain.apis.launch_check import is_launch_check
from domain.apis.launch_record import LaunchRecord, launch_record
from domain.apis.meta import format_time
from domain.apis.nodeclaim import NodeClaim, deadline_once_running, run_clock, stop_clock, termination_deadline
from domain.apis.patches import finalizer_patch
from domain.apis.pod import Pod
from domain.apis.records import EventKind
from domain.apis.taints import reopening_patch
from domain.cloudprovider.machine import Machine, Search, instance_id
from domain.cloudprovider.tags import claim_key
from domain.nodeclaim import actions as do
from domain.nodeclaim.actions import Actions, Observed, Request, Wait, WaitReason
from domain.nodeclaim.drain import Drain, DrainKind, DrainResult
from domain.state.learned import Abandoned

_DRAIN_MARKS = (names.TERMINATION_TIMESTAMP, names.GRACE_LEFT, names.MOVING)
DRAINED = "The node is drained"


@dataclass(frozen=True)
class DeleteMachine(Request):
    """Drain each of the machine's Nodes, delete it, and ask `after_deletion`."""

    machine: Machine


def works_though_given_up(claim: NodeClaim, node: Node) -> bool:
    """Whether Tenon deleted the claim before it was initialized, and its Node has come up all the same."""
    reason = deletion_reason(claim)
    given_up = claim.deleting and not claim.initialized and reason and reason.cause is not DeletionCause.UNHEALTHY
    return bool(given_up) and node.ready and not node.deleting


def drain_of(claim: NodeClaim, node: Node, now: datetime) -> Drain:
    surplus = works_though_given_up(claim, node) and not is_launch_check(claim)
    kind = DrainKind.SURPLUS if surplus else DrainKind.FORCED
    why, deadline = leaving_because(claim), deadline_once_running(claim, now)
    return Drain(node, kind if claim.deleting else DrainKind.VOLUNTARY, why, claim, deadline)


def own_drain(seen: Observed, now: datetime) -> Drain | None:
    """Returns the drain that the claim's own workflow should run now, if there is one."""
    claim, draining = seen.claim, seen.claim.status.condition(nodeclaim.DRAINED)
    if (
        seen.node is None
        or not claim.leaving
        or is_moving(claim)
        or claim.status.is_true(nodeclaim.INSTANCE_TERMINATING)
    ):
        return None
    settles_at = ((draining and draining.last_transition_time) or now) + seen.timing.minimum_drain
    return replace(
        drain_of(claim, seen.node, now), settles_at=None if claim.status.is_true(nodeclaim.DRAINED) else settles_at
    )


def after_drain(seen: Observed, result: DrainResult | None, now: datetime) -> Actions:
    """Waits, or deletes the drained claim. `result` is None if there were no pods for this workflow to evict."""
    claim = seen.claim
    if not claim.leaving:
        yield from return_to_service()
    elif result is None and is_moving(claim):
        wait = Wait(WaitReason.PODS_MOVING, "its decision to move its pods to their new nodes")
        patience = format_duration(seen.timing.moving_patience)
        yield wait.until(None, f"once no pod could be evicted for {patience}, an ordinary drain takes over")
    elif result and result.wait:
        yield from keep_clock(claim, seen.node, result, now)
        if not result.pauses:
            message = f"waiting for {result.wait.message}" if result.wait.reason is WaitReason.PODS_LEAVING else ""
            yield do.SetStatus([conditions.unknown(nodeclaim.DRAINED, "Draining", message)])
        yield result.wait
    else:
        yield do.annotate(run_clock(claim, now))
        if seen.node:
            yield do.SetStatus([conditions.true(nodeclaim.DRAINED)])
        if result and not claim.status.is_true(nodeclaim.DRAINED):
            yield do.Happened(DRAINED, EventKind.DRAIN)
        # Only now, since a deletion cannot be taken back, and a drain can.
        yield do.DeleteClaim(DeletionReason(DeletionCause.DRAINED, leaving_because(claim)), if_retiring=True)


def keep_clock(claim: NodeClaim, node: Node | None, result: DrainResult, now: datetime) -> Actions:
    """Runs the clock of `terminationGracePeriod`, or stops it for as long as a pause stops the drain."""
    if result.pauses:
        yield do.annotate(stop_clock(claim, min(pause.since or now for pause in result.pauses)))
    elif deadline := deadline_once_running(claim, now):
        yield do.annotate(run_clock(claim, now))
        message = f"All pods will be deleted by {format_time(deadline)}"
        yield from (do.RecordEvent(about, "TerminationGracePeriodExpiring", message) for about in (claim, node))


def heeds_lock(claim: NodeClaim) -> bool:
    """Whether to ask Linode for a delete lock: before a voluntary drain of the node's own, and once one is known."""
    begins = claim.status.condition(nodeclaim.DRAINED) is None and decision_of(claim) is None
    return bool(claim.retiring) and not claim.deleting and (begins or names.DELETE_LOCK in claim.annotations)


def call_off_for_lock() -> Actions:
    yield do.annotate({names.RETIRING: None})
    yield do.Happened("Linode has a delete lock on the machine, so the node stays", EventKind.DRAIN)


def awaiting_unlock(lock: str) -> Wait:
    wait = Wait(WaitReason.MACHINE_LOCKED, f"someone to lift Linode's lock on the machine: {lock}")
    return wait.until(None, "only a person can lift the lock, and the machine is billed until then")


def shows_a_drain(claim: NodeClaim) -> bool:
    return claim.status.condition(nodeclaim.DRAINED) is not None or any(
        key in claim.annotations for key in _DRAIN_MARKS
    )


def return_to_service() -> Actions:
    """Undoes a drain. The node also leaves its decision, which would otherwise wait on it, or retire it again."""
    yield do.PatchNode(reopening_patch)
    yield do.annotate(dict.fromkeys((*_DRAIN_MARKS, names.DECISION)))
    yield do.SetStatus(without=(nodeclaim.DRAINED, nodeclaim.DISRUPTION_REASON))
    yield do.Happened(f"The drain was called off: {names.RETIRING} was removed", EventKind.DRAIN)


def decide_detachment(seen: Observed, attached: Sequence[str], now: datetime) -> Actions:
    volumes, deadline = some_of(attached), termination_deadline(seen.claim)
    if not volumes:
        yield do.SetStatus([conditions.true(nodeclaim.VOLUMES_DETACHED)])
    elif deadline and now >= deadline:
        yield do.SetStatus([conditions.false(nodeclaim.VOLUMES_DETACHED, "TerminationGracePeriodElapsed", volumes)])
        yield do.Happened(f"The grace period ended with volumes still attached: {volumes}", EventKind.FAILURE)
    else:
        yield do.SetStatus([conditions.unknown(nodeclaim.VOLUMES_DETACHED, "AwaitingVolumeDetachment", volumes)])
        yield do.RecordEvent(
            seen.node, "AwaitingVolumeDetachment", f"Awaiting the detachment of {volumes}", warning=False
        )
        recheck = deadline - now if deadline else None
        wait = Wait(WaitReason.VOLUMES_ATTACHED, f"volumes to detach: {volumes}", recheck, polling=True)
        yield wait.until(deadline, "the machine is deleted with its volumes attached") if deadline else wait


def decide_deletion(claim: NodeClaim, search: Search, nodes: Sequence[Node], instance_status: str | None) -> Actions:
    """Deletes the machine, or releases the claim in the same step that saw nothing left.

    `nodes` are those of the first machine found. `instance_status` is None if the claim's Linode does not exist.
    """
    record = launch_record(claim)
    if search.machines:
        yield from _record_machine(record, search.machines[0], nodes)
        lock = search.machines[0].delete_lock
        yield awaiting_unlock(lock) if lock else DeleteMachine(search.machines[0])
    elif not search.is_conclusive(record):
        awaited = "the outcome of a create call that got no clear reply, so that it leaves nothing behind"
        wait = Wait(WaitReason.CREATE_UNRESOLVED, awaited, polling=True)
        yield wait.until(record.settles_at if record else None, "Tenon concludes that the create call bought nothing")
    elif instance_status is not None:
        untagged = ", which is not tagged for this NodeClaim, nor in an LKE pool that is"
        why = "" if instance_status == "deleting" else untagged
        awaited = f"Linode {instance_id(claim.status.provider_id)} to go{why}"
        yield Wait(WaitReason.MACHINE_DELETING, awaited, polling=True)
    else:
        yield from [] if claim.registered else [do.RevokeToken()]
        yield do.RemoveNode()
        yield from remember_unresolved_creates(claim, record)
        # Only on the claim that the search was made for, in case its launch record has changed since.
        yield do.PatchClaim(
            lambda it: finalizer_patch(it, names.TERMINATION_FINALIZER, present=False), if_unchanged=True
        )
        bought = claim.status.provider_id or (record and record.machine_id)
        yield do.Happened("Linode confirmed that the machine is gone" if bought else "Nothing was bought")


def after_deletion(deleted: str) -> Actions:
    yield do.SetStatus([conditions.true(nodeclaim.INSTANCE_TERMINATING)])
    yield do.Happened(f"Deleted {deleted}", EventKind.REMOVAL)
    yield Wait(WaitReason.MACHINE_DELETING, "Linode to confirm the deletion", polling=True)


def remember_unresolved_creates(claim: NodeClaim, record: LaunchRecord | None) -> Actions:
    """Lets the sweep tell a machine that lands late from an orphan, which it would leave running once it had pods."""
    if record and (record.outcome == "sent" or record.creates > 1):
        abandoned = Abandoned(key=claim_key(record.claim_uid), claim=claim.name, node_pool=claim.pool_name)
        yield do.UpdateState(lambda state: state.abandoning(abandoned))


def _record_machine(record: LaunchRecord | None, machine: Machine, nodes: Sequence[Node]) -> Actions:
    if record is None:
        return
    # An unclear call has shown itself, so there is no settling time left to wait out.
    known = record.naming(machine.mode, machine.id) if record.outcome == "sent" else record
    if nodes and not known.node_name and not known.names_another_than(machine.mode, machine.id):
        # So that planning and `tenon pause` know whose Node it is.
        known = known.model_copy(update={"node_name": nodes[0].name})
    if known != record:
        yield do.annotate(known.to_annotation())


def blocking_volumes(attached: Iterable[str], staying: Iterable[Pod], volume_of: Mapping[str, str]) -> list[str]:
    """Returns the attached volumes that will detach. Those of pods that stay on the node never would."""
    kept = {volume_of.get(f"{pod.namespace}/{claim}") for pod in staying for claim in pod.pvc_names}
    return sorted(volume for volume in attached if volume and volume not in kept)
