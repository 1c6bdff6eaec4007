"""Buying a claim's machine exactly once, however often the step is retried or interrupted."""

from datetime import UTC, datetime, timedelta

import structlog

from activities.claims.handle import ClaimHandle
from activities.claims.machines import find_machines, machines_in
from activities.kube import kinds
from activities.kube.patches import annotations_patch, finalizer_patch
from activities.linode.errors import AccountError, LinodeError, LookAgainError, SoldOutError, WaitError
from activities.linode.models import LkePool, provider_id
from activities.payloads import Step
from domain import conditions, names
from domain.catalog.instance_types import InstanceType
from domain.gates import TAINT_PROPAGATION
from domain.lifecycle.launch_record import LaunchRecord, launch_record
from domain.lifecycle.pool_request import enterprise_fields, lke_taints, pool_request
from domain.prose import dollars_per_hour
from domain.scheduling.claims import instance_type_for
from domain.state import Avoidance
from domain.taints.reconciling import sent_to_lke
from domain.validation.readiness import class_unusable
from domain.validation.taints import taint_faults
from domain.wire.duration import format_duration
from domain.wire.meta import Json
from domain.wire.nodeclaim import LAUNCHED, NodeClaim
from domain.wire.quantity import format_resources

log = structlog.get_logger()

_MOST_FAILED_CREATES = 3
# A create call goes out within this time of its stamp or not at all, which bounds when it can land.
_SEND_WINDOW = timedelta(seconds=5)
_LONGEST_ERROR = 300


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
    # The deadline comes after the look: a machine bought before an outage may be running pods by now.
    if step.waiting_for and handle.node is None and _is_overdue(handle):
        return await _time_out(handle, step.waiting_for)
    return step


def _is_overdue(handle: ClaimHandle) -> bool:
    deadline, record = handle.services.timing.launch_deadline, launch_record(handle.claim)
    # A pool that was bought late has the whole time to get its machine.
    if record and record.outcome == "created" and record.sent_at and datetime.now(UTC) < record.sent_at + deadline:
        return False
    return handle.time_left(deadline, after=LAUNCHED) <= timedelta(0)


async def _advance(handle: ClaimHandle) -> Step:
    record = launch_record(handle.claim)
    if record and record.outcome == "created":
        return await _await_instance(handle, record)
    if record and record.outcome == "sent":
        search = await find_machines(handle.services.lke, handle.claim)
        if search.machines:
            return await _bought(handle, record, search.machines[0].pool)
        if not search.conclusive and record.failures < _MOST_FAILED_CREATES:
            left = record.settles_at - datetime.now(UTC) if record.settles_at else None
            return handle.waiting(
                "a create call with no clear reply to show, before trying again", recheck=left, polling=True
            )
    if record and record.failures >= _MOST_FAILED_CREATES:
        await _avoid(handle, record.plan, handle.claim.pool_name, record.error)
        return await handle.give_up("LaunchFailed", f"{record.failures} create calls failed; the last: {record.error}")
    return await _create(handle, record)


async def _create(handle: ClaimHandle, previous: LaunchRecord | None) -> Step:
    services, class_name = handle.services, handle.claim.spec.node_class_ref.name
    node_class, cluster = await services.kube.get(kinds.NODE_CLASSES, class_name), await services.snapshot()
    if problem := class_unusable(class_name, node_class, cluster):
        return await handle.give_up("NodeClassNotReady", problem.message)
    if fault := next(
        taint_faults((*handle.claim.spec.taints, *handle.claim.spec.startup_taints), services.gates), None
    ):
        return await handle.give_up("TaintValidationFailed", f"spec.taints and startupTaints: {fault}")
    plan = instance_type_for(handle.claim, cluster)
    if plan is None:
        if cluster.node_class(class_name) is None:
            return handle.waiting(f"LinodeNodeClass {class_name} to be seen", polling=True)
        return await handle.give_up(
            "InsufficientCapacityError", "no available plan meets its requirements and requests"
        )
    effective = await handle.effective_claim()
    if TAINT_PROPAGATION in services.gates:
        await handle.annotate(sent_to_lke(lke_taints(effective.spec.taints)))
    now = datetime.now(UTC)
    record = await _stamp(handle, previous, plan, now)
    if record is None:
        await handle.reread()
        return handle.waiting("another writer to finish with the NodeClaim", recheck=timedelta(0))
    request = pool_request(effective, plan.name, {**plan.labels, **handle.claim.labels}, services.lke.cluster.label)
    if node_class and cluster.catalog.lke.enterprise:
        request |= enterprise_fields(node_class)
    log.info("creating LKE pool", nodeclaim=handle.claim.name, plan=plan.name, attempt=record.creates)
    try:
        pool = await services.lke.create_pool(request, send_by=(now + _SEND_WINDOW).timestamp())
    except LinodeError as error:
        return await _create_failed(handle, record, error)
    return await _bought(handle, record, pool)


async def _stamp(
    handle: ClaimHandle, previous: LaunchRecord | None, plan: InstanceType, now: datetime
) -> LaunchRecord | None:
    """Wins the right to send one create call, or None if the claim has changed since it was read."""
    services = handle.services
    if handle.claim.leaving or launch_record(handle.claim) != previous:
        return None
    in_flight = _SEND_WINDOW + timedelta(seconds=services.lke.timeout_seconds)
    record = LaunchRecord(
        claim_uid=handle.claim.metadata.uid,
        plan=plan.name,
        creates=previous.creates + 1 if previous else 1,
        failures=previous.failures if previous else 0,
        sent_at=now,
        settles_at=now + in_flight + services.timing.settle,
    )
    stamped = await services.kube.patch(
        kinds.CLAIMS, handle.claim, annotations_patch(handle.claim, record.to_annotation())
    )
    if stamped is None:
        return None
    handle.claim = stamped
    return record


async def _create_failed(handle: ClaimHandle, record: LaunchRecord, error: LinodeError) -> Step:
    message = str(error)[:_LONGEST_ERROR]
    log.warning("create call failed", nodeclaim=handle.claim.name, plan=record.plan, error=message)
    # Neither throttling nor the account's state says anything about the plan, so neither counts against it.
    counted = not isinstance(error, WaitError | AccountError)
    outcome: Json = {"outcome": "refused", "settles_at": None}
    if isinstance(error, LookAgainError):
        outcome = {"settles_at": datetime.now(UTC) + handle.services.timing.settle}
    await _rewrite(
        handle, record.model_copy(update={**outcome, "failures": record.failures + counted, "error": message})
    )
    if isinstance(error, SoldOutError):
        await _avoid(handle, record.plan, "", "sold out")
        return await handle.give_up("InsufficientCapacityError", f"{record.plan} is sold out. {message}")
    reason = error.reason if isinstance(error, AccountError) else "LaunchFailed"
    await handle.set_status(conditions.unknown(LAUNCHED, reason, message))
    handle.services.events.warning(handle.claim, reason, message)
    happened = f"Asked Linode for a {record.plan}, without success. {message}"
    if isinstance(error, WaitError):
        return handle.waiting("Linode to take calls again", recheck=timedelta(seconds=error.seconds), happened=happened)
    if isinstance(error, AccountError):
        return handle.waiting(f"the Linode account to allow it ({message})", happened=happened)
    return handle.waiting("another try", polling=True, happened=happened)


async def _bought(handle: ClaimHandle, record: LaunchRecord, pool: LkePool) -> Step:
    node_name = handle.services.lke.node_name(pool.nodes[0]) if pool.nodes else ""
    update = {"outcome": "created", "plan": pool.type, "pool_id": pool.id, "node_name": node_name, "settles_at": None}
    await _rewrite(handle, record.model_copy(update=update))
    price = handle.services.plans.catalog.hourly_price(pool.type)
    happened = f"Bought LKE pool {pool.id}: one {pool.type}" + (f" at {dollars_per_hour(price)}" if price else "")
    current = launch_record(handle.claim)
    if current and current.pool_id == pool.id and pool.nodes and (instance := pool.nodes[0].instance_id):
        await _mark_launched(handle, pool, instance)
        return handle.done(f"{happened}, Linode {instance}")
    return handle.waiting(f"LKE to give pool {pool.id} its Linode", polling=True, happened=happened)


async def _await_instance(handle: ClaimHandle, record: LaunchRecord) -> Step:
    lke = handle.services.lke
    listed = machines_in([pool for pool in await lke.pools() if pool.id == record.pool_id], handle.claim)
    machines = listed or (await find_machines(lke, handle.claim)).machines
    pool = next((machine.pool for machine in machines if machine.pool.id == record.pool_id), None)
    if pool is None or not pool.nodes or pool.nodes[0].instance_id is None:
        return handle.waiting(f"LKE to give pool {record.pool_id} its Linode", polling=True)
    await _rewrite(handle, record.model_copy(update={"node_name": lke.node_name(pool.nodes[0])}))
    await _mark_launched(handle, pool, pool.nodes[0].instance_id)
    return handle.done(f"LKE started Linode {pool.nodes[0].instance_id}")


async def _mark_launched(handle: ClaimHandle, pool: LkePool, instance: int) -> None:
    cluster = await handle.services.snapshot()
    node_class = cluster.node_class(handle.claim.spec.node_class_ref.name)
    types = cluster.catalog.instance_types(node_class, handle.claim.pool_name) if node_class else []
    predicted: Json = {}
    if plan := next((each for each in types if each.name == pool.type), None):
        labels = {names.NODE_CLASS: handle.claim.spec.node_class_ref.name, **plan.labels}
        await handle.update(lambda claim: _missing_labels_patch(claim, labels))
        predicted = {"capacity": format_resources(plan.capacity), "allocatable": format_resources(plan.allocatable)}
    await handle.set_status(conditions.true(LAUNCHED), providerID=provider_id(instance), **predicted)


def _missing_labels_patch(claim: NodeClaim, labels: dict[str, str]) -> Json:
    missing = {key: value for key, value in labels.items() if key not in claim.labels}
    return {"metadata": {"labels": missing}} if missing else {}


async def _rewrite(handle: ClaimHandle, record: LaunchRecord) -> None:
    def change(claim: NodeClaim) -> Json:
        # An attempt that Temporal gave up on can still be running, and must not overwrite what came after it.
        current = launch_record(claim)
        overtaken = current and (current.creates != record.creates or current.pool_id not in (None, record.pool_id))
        return {} if overtaken else annotations_patch(claim, record.to_annotation())

    await handle.update(change)


async def _time_out(handle: ClaimHandle, awaited: str) -> Step:
    claim, services = handle.claim, handle.services
    why = f"not launched within {format_duration(services.timing.launch_deadline)}; it was waiting for {awaited}"
    record = launch_record(claim)
    if record and record.outcome == "created":
        # A pool that never gets its Linode may be how LKE says "sold out".
        await _avoid(handle, record.plan, "", why)
    await services.update_health(claim.pool_name, lambda health: health.after_registration(claim.name, why))
    return await handle.give_up("LaunchTimeout", why)


async def _avoid(handle: ClaimHandle, plan: str, pool_name: str, reason: str) -> None:
    now = datetime.now(UTC)
    avoidance = Avoidance(plan=plan, node_pool=pool_name, until=now + handle.services.timing.avoid_plan, reason=reason)
    await handle.services.state.update(lambda state: state.avoiding(avoidance, now))
