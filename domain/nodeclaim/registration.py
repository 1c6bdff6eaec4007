"""Making a Node that has joined into its claim's Node."""

from collections.abc import Mapping

from domain.apis import names
from domain.apis.core import Node
from domain.apis.meta import Json, OwnerReference, Taint
from domain.apis.nodeclaim import NodeClaim
from domain.apis.taints import OPENING, is_platform_boot_taint, taints_patch

_CLAIM_ONLY = (
    names.LAUNCH,
    names.PLANNED_PODS,
    names.DECISION,
    names.RETIRING,
    names.SIGNALLED_PAUSE,
    names.LKE_TAINTS,
    names.TRACE,
)


def still_booting(node: Node) -> bool:
    """Whether LKE still keeps pods off the node."""
    return not node.ready or any(map(is_platform_boot_taint, node.spec.taints))


def startup_gate_patch(node: Node) -> Json:
    """Keeps a booting node closed until it has its labels, taints and nominations."""
    return taints_patch(node, add=[OPENING]) if names.REGISTERED not in node.labels else {}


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
    wanted = [*claim.spec.taints, *claim.spec.startup_taints] if synced else []
    if still_booting(node):
        wanted.append(OPENING)
    return {"metadata": metadata, **taints_patch(node, add=wanted, drop=_is_unregistered)}


def _is_unregistered(taint: Taint) -> bool:
    return taint.key == names.UNREGISTERED_TAINT
