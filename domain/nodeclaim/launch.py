"""Buys a claim's machine exactly once, however often the step is retried or interrupted.

Each create call is stamped on the claim before it is sent. After a call with no clear reply, another is sent only
when a look at Linode that began after the settling time has found nothing.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from domain.apis import conditions, names
from domain.apis.deletion_reason import DeletionCause
from domain.apis.duration import format_duration
from domain.apis.formatting import dollars_per_hour
from domain.apis.launch_record import LaunchRecord, launch_record
from domain.apis.meta import Json
from domain.apis.nodeclaim import LAUNCHED, NodeClaim
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.patches import annotations_patch, finalizer_patch, missing_labels_patch
from domain.apis.quantity import format_resources
from domain.apis.records import EventKind
from domain.cloudprovider.errors import (
    FORBIDDEN,
    AccountError,
    LinodeError,
    RateLimitedError,
    SoldOutError,
    UnknownOutcomeError,
)
from domain.cloudprovider.instance_types import Catalog, InstanceType
from domain.cloudprovider.machine import Boot, Machine, Search, provider_id
from domain.nodeclaim import actions as do
from domain.nodeclaim.actions import ANOTHER_WRITER, NO_TIME, Actions, Observed, Request, Wait, WaitReason
from domain.nodeclaim.failures import avoid, count_failure, move_on
from domain.scheduling.nodes.existing import instance_type_for
from domain.state.cluster import Cluster
from domain.validation.labels import taint_faults
from domain.validation.node_pool import class_unusable

MOST_FAILED_CREATES = 3
# A create call goes out within this time of its stamp or not at all, which bounds when it can land.
SEND_WINDOW = timedelta(seconds=5)
CREATE_QUEUED = Wait(WaitReason.CREATE_QUEUED, "its turn under Linode's limit on new instances", recheck=NO_TIME)
_ANOTHER_TRY = Wait(WaitReason.LINODE_ERROR, "another try", polling=True)
_LONGEST_ERROR = 300


class LookUp(Request):
    """Look for what the recorded create calls bought, and ask `decide_launch`."""


class Create(Request):
    """Wait for a turn to create, and ask `choose_instance_type`."""


@dataclass(frozen=True)
class Send(Request):
    """Build the create call, apply `stamp`, send it, and ask `after_create`."""

    node_class: LinodeNodeClass
    instance_type: InstanceType


@dataclass(frozen=True)
class BringUp(Request):
    """Take the machine's next step towards booting, and ask `after_bring_up`."""

    record: LaunchRecord
    machine: Machine | None


def begin_launch(claim: NodeClaim) -> Actions:
    if claim.leaving:
        return
    yield do.PatchClaim(lambda current: finalizer_patch(current, names.TERMINATION_FINALIZER, present=True))
    # Starts the deadline, which should not run while no worker does. A claim that names a machine never buys one.
    yield do.SetStatus([conditions.true(LAUNCHED)] if claim.status.provider_id else [])
    if not claim.status.provider_id and not claim.launched:
        yield LookUp()


def decide_launch(seen: Observed, search: Search, catalog: Catalog, now: datetime) -> Actions:
    record, machine = launch_record(seen.claim), next(iter(search.machines), None)
    if record is None:
        yield Create()
    elif record.outcome == "created":
        yield BringUp(record, machine)
    elif machine:
        yield from _bought(record, machine, catalog)
    elif record.failures >= MOST_FAILED_CREATES:
        yield from _fail(seen, record, f"{record.failures} create calls failed; the last: {record.error}", now)
    elif not search.is_conclusive(record):
        left = record.settles_at - now if record.settles_at else None
        awaited = "the outcome of a create call that got no clear reply, before trying again"
        yield Wait(WaitReason.CREATE_UNRESOLVED, awaited, recheck=left, polling=True)
    else:
        yield Create()


def choose_instance_type(claim: NodeClaim, node_class: LinodeNodeClass | None, cluster: Cluster) -> Actions:
    """Asks to send a create call, or gives the claim up. `node_class` is as the API server has it now."""
    name = claim.spec.node_class_ref.name
    cached = cluster.node_class(name)
    if problem := class_unusable(name, node_class, cluster):
        yield from do.give_up(claim, DeletionCause.NODECLASS_NOT_READY, problem.message)
    elif fault := next(taint_faults((*claim.spec.taints, *claim.spec.startup_taints), cluster.gates), None):
        yield from do.give_up(claim, DeletionCause.INVALID_TAINTS, f"spec.taints and startupTaints: {fault}")
    elif node_class is None or cached is None or cached.spec != node_class.spec:
        # The type is chosen by the snapshot's copy, and must hold the disks of the class that is sent.
        yield Wait(WaitReason.CONFLICT, f"LinodeNodeClass {name} to be seen", polling=True)
    elif instance_type := instance_type_for(claim, cluster):
        yield Send(node_class, instance_type)
    else:
        why = "no available instance type meets its requirements and requests"
        yield from do.give_up(claim, DeletionCause.INSUFFICIENT_CAPACITY, why)


def next_record(seen: Observed, draft: LaunchRecord, call_timeout: timedelta, now: datetime) -> LaunchRecord:
    """Returns the record of a create call that is about to be sent, counting the calls before it."""
    previous = launch_record(seen.claim) or LaunchRecord(claim_uid="")
    settles_at = now + SEND_WINDOW + call_timeout + seen.timing.settle
    counts = {"creates": previous.creates + 1, "failures": previous.failures}
    return draft.model_copy(update={**counts, "sent_at": now, "settles_at": settles_at})


def stamp(claim: NodeClaim, record: LaunchRecord, also: Mapping[str, str | None]) -> Actions:
    """Wins the right to send one create call. It ends in a wait if the claim has changed since it was read."""
    annotations = {**also, **record.to_annotation()}
    yield ANOTHER_WRITER if claim.leaving else replace(do.annotate(annotations), if_unchanged=True)


def after_create(
    seen: Observed, record: LaunchRecord, reply: Machine | LinodeError, catalog: Catalog, now: datetime
) -> Actions:
    if isinstance(reply, Machine):
        yield from _bought(record, reply, catalog)
        return
    message, unclear = str(reply)[:_LONGEST_ERROR], isinstance(reply, UnknownOutcomeError)
    # Neither throttling nor the account's state says anything about the instance type, so neither counts against it.
    failures = record.failures + (not isinstance(reply, RateLimitedError | AccountError))
    outcome = {"settles_at": now + seen.timing.settle} if unclear else {"outcome": "refused", "settles_at": None}
    yield _rewrite(record.model_copy(update={**outcome, "failures": failures, "error": message}))
    if isinstance(reply, SoldOutError):
        yield avoid(seen, record.plan, "", "sold out", now)
        yield from do.give_up(seen.claim, DeletionCause.INSUFFICIENT_CAPACITY, f"{record.plan} is sold out. {message}")
        return
    if isinstance(reply, AccountError) and reply.reason == FORBIDDEN and _may_blame_the_type(seen, catalog, now):
        yield from _fail(
            seen, record.model_copy(update={"error": message}), f"{record.plan} is refused. {message}", now
        )
        return
    yield from _explain(seen.claim, reply.reason if isinstance(reply, AccountError) else "LaunchFailed", message)
    yield do.Happened(f"Asked Linode for a {record.plan}, without success. {message}", EventKind.FAILURE)
    if isinstance(reply, RateLimitedError):
        yield Wait(WaitReason.RATE_LIMITED, "Linode to take calls again", recheck=timedelta(seconds=reply.seconds))
    elif isinstance(reply, AccountError):
        yield Wait(WaitReason.LINODE_ERROR, f"the Linode account to allow it ({message})")
    else:
        yield _ANOTHER_TRY


def _may_blame_the_type(seen: Observed, catalog: Catalog, now: datetime) -> bool:
    """Whether to move on from a 403. After a few types the account is the likelier cause, so each is waited on first.

    The cheapest types then come back before many more have been tried, and a mended account buys no giant.
    """
    refused = sum(pool_name == seen.claim.pool_name for pool_name, _ in catalog.unavailable)
    patience = seen.timing.avoid_plan / MOST_FAILED_CREATES
    return refused < MOST_FAILED_CREATES or seen.time_left(patience, now, after=LAUNCHED) <= NO_TIME


def after_bring_up(
    seen: Observed, request: BringUp, boot: Boot | LinodeError, cluster: Cluster, now: datetime
) -> Actions:
    record, first = request.record, next(iter(request.machine.nodes), None) if request.machine else None
    if isinstance(boot, LinodeError):
        record = record.model_copy(update={"failures": record.failures + 1, "error": str(boot)[:_LONGEST_ERROR]})
        yield _rewrite(record)
        if request.machine and request.machine.deleted:
            # Another try would find nothing, and wait for it until the deadline.
            yield from _explain(seen.claim, "LaunchFailed", record.error)
            yield from _fail(seen, record, record.error, now)
        elif record.failures >= MOST_FAILED_CREATES:
            yield from _fail(seen, record, f"its machine could not be finished: {record.error}", now)
        else:
            yield from _explain(seen.claim, "LaunchFailed", record.error)
            yield from (do.Happened(f"Could not finish the machine. {record.error}", EventKind.FAILURE), _ANOTHER_TRY)
        return
    yield do.Happened(boot.happened)
    if boot.awaited or first is None or first.instance_id is None:
        yield Wait(WaitReason.MACHINE_STARTING, boot.awaited, polling=True)
    else:
        yield _rewrite(record.model_copy(update={"node_name": first.name}))
        yield from _launched(seen.claim, record, first.instance_id, cluster)


def not_joinable(claim: NodeClaim, why: str) -> Actions:
    yield from _explain(claim, "ClusterNotJoinable", why)
    yield Wait(WaitReason.CLUSTER_NOT_JOINABLE, f"the cluster to let a machine join ({why})", polling=True)


def decide_launch_deadline(seen: Observed, wait: Wait, now: datetime) -> Actions:
    """Gives up or goes on waiting. It comes after the look: a machine bought before an outage may run pods by now."""
    claim, deadline, record = seen.claim, seen.timing.launch_deadline, launch_record(seen.claim)
    # A machine that was bought late, or may have been, has the whole time to come up. Three failed calls end that.
    sent_at = record.sent_at if record and record.outcome != "refused" else None
    due = max(filter(None, (now + seen.time_left(deadline, now, after=LAUNCHED), sent_at and sent_at + deadline)))
    if seen.node or wait == CREATE_QUEUED or now < due:
        yield wait if seen.node or wait == CREATE_QUEUED else wait.until(due, do.GIVEN_UP)
        return
    why = f"not launched within {format_duration(deadline)}; it was waiting for {wait.message}"
    if record and record.outcome == "created":
        yield from move_on(seen, why, deadline, now)
    yield do.UpdateHealth(lambda health: health.after_registration(claim.name, why))
    yield from do.give_up(claim, DeletionCause.LAUNCH_TIMEOUT, why)


def is_overtaken(claim: NodeClaim, record: LaunchRecord) -> bool:
    """Whether a later attempt has written the claim. One that Temporal gave up on can still be running."""
    current = launch_record(claim)
    return current is not None and (
        current.creates != record.creates or current.names_another_than(record.mode, record.machine_id)
    )


def _rewrite(record: LaunchRecord) -> do.PatchClaim:
    return do.PatchClaim(
        lambda claim: {} if is_overtaken(claim, record) else annotations_patch(claim, record.to_annotation())
    )


def _bought(record: LaunchRecord, machine: Machine, catalog: Catalog) -> Actions:
    price = catalog.hourly_price(machine.instance_type)
    node_name = machine.nodes[0].name if machine.nodes else ""
    update: Json = {"plan": machine.instance_type, "node_name": node_name, "settles_at": None, "failures": 0}
    update |= {"dropped_tags": machine.dropped_tags or None}
    record = record.naming(machine.mode, machine.id).model_copy(update=update)
    yield _rewrite(record)
    at_price = f" at {dollars_per_hour(price)}" if price else ""
    yield do.Happened(f"Bought {machine.title}: one {record.plan}{at_price}", EventKind.PURCHASE)
    yield BringUp(record, machine)


def _launched(claim: NodeClaim, record: LaunchRecord, instance: int, cluster: Cluster) -> Actions:
    node_class, types = cluster.node_class(claim.spec.node_class_ref.name), []
    # A class that was made unreadable since the purchase must not keep the machine from being launched.
    with suppress(ValueError):
        types = cluster.catalog.instance_types(node_class, claim.pool_name) if node_class else []
    fields: Json = {"providerID": provider_id(instance), **({"imageID": record.build.image} if record.build else {})}
    if bought := next((each for each in types if each.name == record.plan), None):
        labels = {names.NODE_CLASS: claim.spec.node_class_ref.name, **bought.labels}
        yield do.PatchClaim(lambda current: missing_labels_patch(current, labels))
        fields |= {"capacity": format_resources(bought.capacity), "allocatable": format_resources(bought.allocatable)}
    yield do.SetStatus([conditions.true(LAUNCHED)], fields=fields)


def _explain(claim: NodeClaim, reason: str, message: str) -> Actions:
    yield do.SetStatus([conditions.unknown(LAUNCHED, reason, message)])
    yield do.RecordEvent(claim, reason, message)


def _fail(seen: Observed, record: LaunchRecord, why: str, now: datetime) -> Actions:
    yield avoid(seen, record.plan, seen.claim.pool_name, record.error, now)
    if record.outcome == "created":
        yield count_failure(seen, why, now)
    yield from do.give_up(seen.claim, DeletionCause.LAUNCH_FAILED, why)
