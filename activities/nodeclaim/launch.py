"""Buying a claim's machine exactly once, however often the step is retried or interrupted."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import structlog

from activities.clients.kube import kinds
from activities.clients.kube.bootstrap import NotJoinableError
from activities.clients.linode.errors import (
    AccountError,
    LinodeError,
    RateLimitedError,
    RefusedError,
    SoldOutError,
    UnknownOutcomeError,
)
from activities.clients.linode.instances import Turn
from activities.clients.linode.models import provider_id
from activities.cloudprovider.interface import CloudProvider, CreateRequest, Machine
from activities.cloudprovider.modes import find_machines, supplier_for
from activities.contract import Step
from activities.nodeclaim.handle import ClaimHandle
from domain.apis import conditions, names
from domain.apis.duration import format_duration
from domain.apis.formatting import dollars_per_hour
from domain.apis.launch_record import LaunchRecord, Mode, launch_record
from domain.apis.meta import Json
from domain.apis.nodeclaim import LAUNCHED, NodeClaim
from domain.apis.patches import annotations_patch, finalizer_patch
from domain.apis.quantity import format_resources
from domain.cloudprovider.instance_types import InstanceType
from domain.scheduling.nodes.existing import instance_type_for
from domain.state.learned import Avoidance
from domain.validation.labels import taint_faults
from domain.validation.node_pool import class_unusable

log = structlog.get_logger()

_MOST_FAILED_CREATES = 3
# A create call goes out within this time of its stamp or not at all, which bounds when it can land.
_SEND_WINDOW = timedelta(seconds=5)
_LONGEST_ERROR = 300
_CREATING = {"lke": "creating LKE pool", "instance": "creating Linode"}
_ITS_TURN = "its turn under Linode's limit on new instances"


async def launch(handle: ClaimHandle) -> Step:
    if handle.claim.leaving:
        return handle.done()
    await handle.update(lambda claim: finalizer_patch(claim, names.TERMINATION_FINALIZER, present=True))
    # Starts the deadline, which should not run while no worker does. A claim that names a machine never buys one.
    await handle.set_status(*([conditions.true(LAUNCHED)] if handle.claim.status.provider_id else []))
    if handle.claim.launched:
        return handle.done()
    try:
        step = await _advance(handle)
    except LinodeError as error:
        step = handle.waiting(f"Linode to answer ({error})", polling=True)
    except NotJoinableError as error:
        await _explain(handle, "ClusterNotJoinable", str(error))
        step = handle.waiting(f"the cluster to let a machine join ({error})", polling=True)
    # The deadline comes after the look: a machine bought before an outage may be running pods by now.
    if step.waiting_for not in ("", _ITS_TURN) and handle.node is None and _is_overdue(handle):
        return await _time_out(handle, step.waiting_for)
    return step


def _is_overdue(handle: ClaimHandle) -> bool:
    deadline, record = handle.services.timing.launch_deadline, launch_record(handle.claim)
    # A machine that was bought late, or may have been, has the whole time to come up. Three failed calls end that.
    if record and record.outcome != "refused" and record.sent_at and datetime.now(UTC) < record.sent_at + deadline:
        return False
    return handle.time_left(deadline, after=LAUNCHED) <= timedelta(0)


async def _advance(handle: ClaimHandle) -> Step:
    services, record = handle.services, launch_record(handle.claim)
    if record and record.outcome == "created":
        machine = await supplier_for(services, record.mode).recorded(handle.claim, record)
        return await _bring_up(handle, record, machine)
    if record and record.outcome == "sent":
        search = await find_machines(services, handle.claim)
        if search.machines:
            return await _bought(handle, record, search.machines[0])
        if not search.conclusive and record.failures < _MOST_FAILED_CREATES:
            left = record.settles_at - datetime.now(UTC) if record.settles_at else None
            return handle.waiting(
                "a create call with no clear reply to show, before trying again", recheck=left, polling=True
            )
    if record and record.failures >= _MOST_FAILED_CREATES:
        return await _fail(handle, record, f"{record.failures} create calls failed; the last: {record.error}")
    supplier = supplier_for(services, services.plans.mode)
    async with supplier.turn() as turn:
        if not turn.granted:
            return handle.waiting(_ITS_TURN, recheck=timedelta(0))
        return await _create(handle, record, supplier, turn)


async def _create(handle: ClaimHandle, previous: LaunchRecord | None, supplier: CloudProvider, turn: Turn) -> Step:
    services, class_name = handle.services, handle.claim.spec.node_class_ref.name
    node_class = await services.kube.get(kinds.NODE_CLASSES, class_name)
    if node_class:
        await services.class_checks.ensure(node_class)
    cluster = await services.snapshot()
    if problem := class_unusable(class_name, node_class, cluster):
        return await handle.give_up("NodeClassNotReady", problem.message)
    if fault := next(
        taint_faults((*handle.claim.spec.taints, *handle.claim.spec.startup_taints), services.gates), None
    ):
        return await handle.give_up("TaintValidationFailed", f"spec.taints and startupTaints: {fault}")
    seen = cluster.node_class(class_name)
    # The plan is chosen by the watch's copy, and must hold the disks of the class that is sent.
    if node_class is None or seen is None or seen.spec != node_class.spec:
        return handle.waiting(f"LinodeNodeClass {class_name} to be seen", polling=True)
    plan = instance_type_for(handle.claim, cluster)
    if plan is None:
        return await handle.give_up(
            "InsufficientCapacityError", "no available plan meets its requirements and requests"
        )
    order = await supplier.order(await handle.effective_claim(), node_class, plan)
    now = datetime.now(UTC)
    record = await _stamp(handle, previous, plan, supplier.mode, order, now)
    if record is None:
        await handle.reread()
        return handle.waiting("another writer to finish with the NodeClaim", recheck=timedelta(0))
    log.info(_CREATING[supplier.mode], nodeclaim=handle.claim.name, plan=plan.name, attempt=record.creates)
    turn.used = True
    try:
        machine = await order.send((now + _SEND_WINDOW).timestamp())
    except LinodeError as error:
        return await _create_failed(handle, record, error)
    return await _bought(handle, record, machine)


async def _stamp(
    handle: ClaimHandle,
    previous: LaunchRecord | None,
    plan: InstanceType,
    mode: Mode,
    order: CreateRequest,
    now: datetime,
) -> LaunchRecord | None:
    """Wins the right to send one create call, or None if the claim has changed since it was read."""
    services = handle.services
    if handle.claim.leaving or launch_record(handle.claim) != previous:
        return None
    in_flight = _SEND_WINDOW + timedelta(seconds=services.lke.timeout_seconds)
    record = LaunchRecord(
        claim_uid=handle.claim.metadata.uid,
        mode=mode,
        plan=plan.name,
        node_name=order.node_name,
        build=order.build,
        creates=previous.creates + 1 if previous else 1,
        failures=previous.failures if previous else 0,
        sent_at=now,
        settles_at=now + in_flight + services.timing.settle,
    )
    stamped = await services.kube.patch(
        kinds.NODE_CLAIMS,
        handle.claim,
        annotations_patch(handle.claim, {**order.annotations, **record.to_annotation()}),
    )
    if stamped is None:
        return None
    handle.claim = stamped
    return record


async def _create_failed(handle: ClaimHandle, record: LaunchRecord, error: LinodeError) -> Step:
    message = str(error)[:_LONGEST_ERROR]
    log.warning("create call failed", nodeclaim=handle.claim.name, plan=record.plan, error=message)
    # Neither throttling nor the account's state says anything about the plan, so neither counts against it.
    counted = not isinstance(error, RateLimitedError | AccountError)
    outcome: Json = {"outcome": "refused", "settles_at": None}
    if isinstance(error, UnknownOutcomeError):
        outcome = {"settles_at": datetime.now(UTC) + handle.services.timing.settle}
    await _rewrite(
        handle, record.model_copy(update={**outcome, "failures": record.failures + counted, "error": message})
    )
    if isinstance(error, SoldOutError):
        await _avoid(handle, record.plan, "", "sold out")
        return await handle.give_up("InsufficientCapacityError", f"{record.plan} is sold out. {message}")
    reason = error.reason if isinstance(error, AccountError) else "LaunchFailed"
    await _explain(handle, reason, message)
    happened = f"Asked Linode for a {record.plan}, without success. {message}"
    if isinstance(error, RateLimitedError):
        return handle.waiting("Linode to take calls again", recheck=timedelta(seconds=error.seconds), happened=happened)
    if isinstance(error, AccountError):
        return handle.waiting(f"the Linode account to allow it ({message})", happened=happened)
    return handle.waiting("another try", polling=True, happened=happened)


async def _explain(handle: ClaimHandle, reason: str, message: str) -> None:
    await handle.set_status(conditions.unknown(LAUNCHED, reason, message))
    handle.services.events.warning(handle.claim, reason, message)


async def _fail(handle: ClaimHandle, record: LaunchRecord, why: str) -> Step:
    await _avoid(handle, record.plan, handle.claim.pool_name, record.error)
    return await handle.give_up("LaunchFailed", why)


async def _bought(handle: ClaimHandle, record: LaunchRecord, machine: Machine) -> Step:
    node_name = machine.members[0].node_name if machine.members else ""
    update = {"plan": machine.plan, "node_name": node_name, "settles_at": None, "failures": 0}
    record = record.naming(machine.mode, machine.id).model_copy(update=update)
    await _rewrite(handle, record)
    price = handle.services.plans.catalog.hourly_price(machine.plan)
    happened = f"Bought {machine.title}: one {machine.plan}" + (f" at {dollars_per_hour(price)}" if price else "")
    current = launch_record(handle.claim)
    if current is None or (current.mode, current.machine_id) != (machine.mode, machine.id):
        return handle.waiting("another writer to finish with the NodeClaim", polling=True, happened=happened)
    step = await _bring_up(handle, record, machine)
    return step.model_copy(update={"happened": f"{happened}. {step.happened}" if step.happened else happened})


async def _bring_up(handle: ClaimHandle, record: LaunchRecord, machine: Machine | None) -> Step:
    try:
        progress = await supplier_for(handle.services, record.mode).bring_up(handle.claim, record, machine)
    except (RefusedError, SoldOutError) as error:
        record = record.model_copy(update={"failures": record.failures + 1, "error": str(error)[:_LONGEST_ERROR]})
        await _rewrite(handle, record)
        if record.failures >= _MOST_FAILED_CREATES:
            return await _fail(handle, record, f"its machine could not be finished: {record.error}")
        await _explain(handle, "LaunchFailed", record.error)
        return handle.waiting("another try", polling=True, happened=f"Could not finish the machine. {record.error}")
    if progress.awaited or machine is None or (instance := machine.members[0].instance_id) is None:
        return handle.waiting(progress.awaited, polling=True, happened=progress.happened)
    await _rewrite(handle, record.model_copy(update={"node_name": machine.members[0].node_name}))
    await _mark_launched(handle, record, instance)
    return handle.done(progress.happened)


async def _mark_launched(handle: ClaimHandle, record: LaunchRecord, instance: int) -> None:
    cluster = await handle.services.snapshot()
    node_class = cluster.node_class(handle.claim.spec.node_class_ref.name)
    types = []
    # A class that was made unreadable since the purchase must not keep the machine from being launched.
    with suppress(ValueError):
        types = cluster.catalog.instance_types(node_class, handle.claim.pool_name) if node_class else []
    fields: Json = {"imageID": record.build.image} if record.build else {}
    if plan := next((each for each in types if each.name == record.plan), None):
        labels = {names.NODE_CLASS: handle.claim.spec.node_class_ref.name, **plan.labels}
        await handle.update(lambda claim: _missing_labels_patch(claim, labels))
        fields |= {"capacity": format_resources(plan.capacity), "allocatable": format_resources(plan.allocatable)}
    await handle.set_status(conditions.true(LAUNCHED), providerID=provider_id(instance), **fields)


def _missing_labels_patch(claim: NodeClaim, labels: dict[str, str]) -> Json:
    missing = {key: value for key, value in labels.items() if key not in claim.labels}
    return {"metadata": {"labels": missing}} if missing else {}


async def _rewrite(handle: ClaimHandle, record: LaunchRecord) -> None:
    def change(claim: NodeClaim) -> Json:
        # An attempt that Temporal gave up on can still be running, and must not overwrite what came after it.
        current = launch_record(claim)
        overtaken = current and (
            current.creates != record.creates or current.names_another_than(record.mode, record.machine_id)
        )
        return {} if overtaken else annotations_patch(claim, record.to_annotation())

    await handle.update(change)


async def _time_out(handle: ClaimHandle, awaited: str) -> Step:
    claim, services = handle.claim, handle.services
    why = f"not launched within {format_duration(services.timing.launch_deadline)}; it was waiting for {awaited}"
    record = launch_record(claim)
    if record and record.outcome == "created":
        # A pool that never gets its Linode may be how LKE says "sold out". A plain Linode's trouble may be its class's.
        await _avoid(handle, record.plan, "" if record.mode == "lke" else claim.pool_name, why)
    await services.update_health(claim.pool_name, lambda health: health.after_registration(claim.name, why))
    return await handle.give_up("LaunchTimeout", why)


async def _avoid(handle: ClaimHandle, plan: str, pool_name: str, reason: str) -> None:
    now = datetime.now(UTC)
    avoidance = Avoidance(plan=plan, node_pool=pool_name, until=now + handle.services.timing.avoid_plan, reason=reason)
    await handle.services.state.update(lambda state: state.avoiding(avoidance, now))
