"""Getting a twin made without changing the Deployment.

A ReplicaSet counts only the pods that it controls, so it makes another when one is handed over to its Deployment. No
label changes, so Services, NetworkPolicies and PodDisruptionBudgets go on selecting the pod, and Kubernetes still
removes it with the Deployment. The record on the pod holds all that is needed to hand it back.
"""

from datetime import datetime

from pydantic import ValidationError

from domain.apis.meta import Json, OwnerReference, Time, WireModel
from domain.apis.names import OWN_DELETION_COST, POD_DELETION_COST, SURGE_RECORD
from domain.apis.patches import annotations_patch
from domain.apis.pod import Pod
from domain.apis.workloads import DeploymentOutline

_TEMPLATE_HASH = "pod-template-hash"
# A deletion cost is a 32-bit integer.
LOWEST_COST = -(2**31)


class SurgeRecord(WireModel):
    replica_set: str
    replica_set_uid: str
    # How many of the Deployment's pods were Ready, and so must be once this one has gone.
    ready: int
    since: Time
    until: Time

    @property
    def retry_at(self) -> datetime:
        """After a timeout the pod is left alone for as long again."""
        return self.until + (self.until - self.since)


def record_of(pod: Pod) -> SurgeRecord | None:
    """That of a move under way, or of one that timed out."""
    text = pod.annotations.get(SURGE_RECORD)
    try:
        return SurgeRecord.model_validate_json(text) if text else None
    except ValidationError:
        return None


def handed_over(pod: Pod) -> SurgeRecord | None:
    record = record_of(pod)
    return record if record and (owner := pod.controller) and owner.kind == "Deployment" else None


def has_timed_out(pod: Pod) -> bool:
    """Whether its last move did, and no other has begun."""
    return record_of(pod) is not None and handed_over(pod) is None


def deployment_key(pod: Pod) -> str | None:
    owner, template_hash = pod.controller, pod.labels.get(_TEMPLATE_HASH)
    if owner is None or template_hash is None or owner.kind not in ("ReplicaSet", "Deployment"):
        return None
    name = owner.name.removesuffix(f"-{template_hash}") if owner.kind == "ReplicaSet" else owner.name
    return f"{pod.namespace}/{name}"


def replica_set_uid(pod: Pod) -> str:
    """Returns the UID of the ReplicaSet that made the pod, also while the pod is handed over."""
    if record := handed_over(pod):
        return record.replica_set_uid
    return pod.controller.uid if pod.controller else ""


def has_undo_cost(pod: Pod) -> bool:
    """Whether an undo has set the pod's deletion cost, and has not yet restored it."""
    return OWN_DELETION_COST in pod.annotations


def own_deletion_cost(pod: Pod) -> str:
    """Returns the deletion cost that the pod's owner gave it, even during an undo, or "" if there is none."""
    current = pod.annotations.get(POD_DELETION_COST, "")
    set_by_undo = has_undo_cost(pod) and current in (str(LOWEST_COST), str(LOWEST_COST + 1))
    return pod.annotations[OWN_DELETION_COST] if set_by_undo else current


def deletion_cost_patch(pod: Pod, cost: int | None) -> Json:
    """Sets the deletion cost and saves the pod's own in one write. With None, it restores the pod's own."""
    own = own_deletion_cost(pod)
    if cost is None:
        return annotations_patch(pod, {POD_DELETION_COST: own or None, OWN_DELETION_COST: None})
    return annotations_patch(pod, {POD_DELETION_COST: str(cost), OWN_DELETION_COST: own})


def hand_over_patch(pod: Pod, deployment: DeploymentOutline, record: SurgeRecord) -> Json:
    """Empty unless the pod is still the ReplicaSet's."""
    if not pod.active or pod.controller is None or pod.controller.uid != record.replica_set_uid:
        return {}
    text = record.model_dump_json(by_alias=True)
    return _controlled_by(pod, "Deployment", deployment.name, deployment.metadata.uid, text)


def hand_back_patch(pod: Pod, *, timed_out: bool) -> Json:
    """Returns the pod to its ReplicaSet, which then deletes any surplus. If the ReplicaSet has gone, so does this."""
    record = handed_over(pod)
    if record is None or not pod.active:
        return {}
    text = pod.annotations[SURGE_RECORD] if timed_out else None
    return _controlled_by(pod, "ReplicaSet", record.replica_set, record.replica_set_uid, text)


def _controlled_by(pod: Pod, kind: str, name: str, uid: str, record: str | None) -> Json:
    controller = OwnerReference(api_version="apps/v1", kind=kind, name=name, uid=uid, controller=True)
    owners = [controller, *(each for each in pod.metadata.owner_references if not each.controller)]
    return {"metadata": {"ownerReferences": [each.to_wire() for each in owners], "annotations": {SURGE_RECORD: record}}}
