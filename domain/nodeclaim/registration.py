"""Registration: waits for the machine's Node, and gives it the claim's labels, taints and finalizer."""

from collections.abc import Mapping
from datetime import datetime

from domain.apis import conditions, names
from domain.apis.core import Node
from domain.apis.deletion_reason import DeletionCause
from domain.apis.duration import format_duration
from domain.apis.formatting import some_of
from domain.apis.launch_check import LAUNCH_CHECK
from domain.apis.launch_record import launch_record
from domain.apis.meta import Json, OwnerReference, Taint
from domain.apis.nodeclaim import LAUNCHED, REGISTERED, NodeClaim
from domain.apis.taints import OPENING, taints_patch
from domain.nodeclaim import actions as do
from domain.nodeclaim.actions import NO_TIME, Actions, Observed, Wait, WaitReason
from domain.nodeclaim.failures import move_on
from domain.nodeclaim.startup_gate import startup_gate_patch, still_booting
from domain.nodeclaim.taint_propagation import ownership, with_current_taints
from domain.state.cluster import Cluster
from domain.state.gates import TAINT_PROPAGATION

_CLAIM_ONLY = (
    names.LAUNCH,
    names.PLANNED_PODS,
    names.DECISION,
    names.RETIRING,
    names.SIGNALLED_PAUSE,
    names.LKE_TAINTS,
    names.TRACE,
    names.DELETE_LOCK,
    names.POOL_FIELDS,
    names.CLASS_FIELDS,
    LAUNCH_CHECK,
)


def decide_registration(seen: Observed, cluster: Cluster, now: datetime) -> Actions:
    claim, node = seen.claim, seen.node
    if claim.leaving or claim.registered or not claim.launched:
        return
    duplicates = sorted(each.name for each in cluster.nodes if each.spec.provider_id == claim.status.provider_id)
    if len(duplicates) > 1:
        message = f"{some_of(duplicates)} all have the provider ID {claim.status.provider_id}"
        yield do.SetStatus([conditions.false(REGISTERED, "MultipleNodesFound", message)])
        yield from await_node(seen, f"there to be one Node for the machine ({message})", now)
    elif node is None or not node.spec.provider_id:
        yield do.PatchNode(lambda current: startup_gate_patch(current) if still_booting(current) else {})
        yield do.SetStatus([conditions.unknown(REGISTERED, "NodeNotFound", "Node not registered with cluster")])
        awaited = f"Node {node.name} to get its provider ID" if node else "the machine to join the cluster"
        yield from await_node(seen, awaited, now)
    else:
        yield from _take_node(claim, cluster)
        yield do.RevokeToken()
        yield do.UpdateHealth(lambda health: health.after_registration(claim.name))
        yield do.SetStatus([conditions.true(REGISTERED)], fields={"nodeName": node.name})
        yield do.Happened(f"Node {node.name} joined, and was given its labels and taints")


def await_node(seen: Observed, awaited: str, now: datetime) -> Actions:
    deadline = seen.timing.registration_deadline
    if (left := seen.time_left(deadline, now, after=LAUNCHED)) > NO_TIME:
        yield Wait(WaitReason.NOT_REGISTERED, awaited, recheck=left).until(now + left, do.GIVEN_UP)
        return
    why = f"not registered within {format_duration(deadline)}; it was waiting for {awaited}"
    yield do.UpdateHealth(lambda health: health.after_registration(seen.claim.name, why))
    yield from move_on(seen, why, deadline, now)
    yield from do.give_up(seen.claim, DeletionCause.REGISTRATION_TIMEOUT, why)


def _take_node(claim: NodeClaim, cluster: Cluster) -> Actions:
    effective, record = with_current_taints(claim, cluster), launch_record(claim)
    born_with = record.build.taints if record and record.build else ()
    # Those that the pool has dropped since the launch are Tenon's to remove too.
    owned = ownership({each.identity: each for each in (*born_with, *effective.spec.taints)}.values())
    # A startup taint that the kubelet registered with may have been lifted already, and must not come back.
    had = {taint.identity for taint in born_with}
    startup = tuple(taint for taint in effective.spec.startup_taints if taint.identity not in had)
    wanted = effective.model_copy(update={"spec": effective.spec.model_copy(update={"startup_taints": startup})})
    # A node that has never been open can be gated however late this is.
    yield do.PatchNode(lambda node: startup_gate_patch(node) if node.has_taint(names.UNREGISTERED_TAINT) else {})
    yield do.PatchNode(
        lambda node: registration_patch(wanted, node, owned if TAINT_PROPAGATION in cluster.gates else {})
    )


def registration_patch(claim: NodeClaim, node: Node, annotations: Mapping[str, str] = {}) -> Json:
    owner = OwnerReference(
        api_version="karpenter.sh/v1",
        kind="NodeClaim",
        name=claim.name,
        uid=claim.metadata.uid,
        block_owner_deletion=True,
    )
    owners = [*(other for other in node.metadata.owner_references if other.kind != owner.kind), owner]
    metadata = {
        "finalizers": list(dict.fromkeys([*node.metadata.finalizers, names.TERMINATION_FINALIZER])),
        "ownerReferences": [each.to_wire() for each in owners],
        "labels": {**claim.labels, names.REGISTERED: "true"},
        "annotations": {key: text for key, text in claim.annotations.items() if key not in _CLAIM_ONLY}
        | dict(annotations),
    }
    if names.REGISTERED in node.labels:
        # Taints are synced once: a startup taint that was lifted since must not come back.
        return {"metadata": metadata}
    synced = node.labels.get(names.DO_NOT_SYNC_TAINTS) != "true"
    declared = (*claim.spec.taints, *claim.spec.startup_taints) if synced else ()
    wanted = [taint for taint in declared if not _is_unregistered(taint)]
    if still_booting(node):
        wanted.append(OPENING)
    return {"metadata": metadata, **taints_patch(node, add=wanted, drop=_is_unregistered)}


def _is_unregistered(taint: Taint) -> bool:
    return taint.key == names.UNREGISTERED_TAINT
