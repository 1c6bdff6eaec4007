"""Fingerprints of the parts of a NodePool and a LinodeNodeClass whose change makes a node drift."""

import hashlib
import json

from domain.apis import names
from domain.apis.duration import parse_nillable
from domain.apis.meta import Json
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.nodepool import NodePool
from domain.state.gates import TAINT_PROPAGATION, Gates

# Hashes of different versions are never compared, so changing what goes into one needs a new version here.
HASH_VERSION = "tenon-1"


def pool_hash_annotations(pool: NodePool, gates: Gates = frozenset()) -> dict[str, str]:
    template = pool.spec.template
    parts = {
        "labels": dict(template.metadata.labels),
        "annotations": dict(template.metadata.annotations),
        "taints": sorted(map(str, template.spec.taints)),
        "startupTaints": sorted(map(str, template.spec.startup_taints)),
        "nodeClassRef": template.spec.node_class_ref.to_wire(),
        "expireAfter": _seconds(template.spec.expire_after),
        "terminationGracePeriod": _seconds(template.spec.termination_grace_period),
    }
    if TAINT_PROPAGATION not in gates:
        return {names.POOL_HASH: digest(parts), names.POOL_HASH_VERSION: HASH_VERSION}
    # Taints then change in place. A version of its own means that turning the gate on or off rolls no node.
    del parts["taints"], parts["startupTaints"]
    return {names.POOL_HASH: digest(parts), names.POOL_HASH_VERSION: f"{HASH_VERSION}-propagating"}


def class_hash_annotations(node_class: LinodeNodeClass) -> dict[str, str]:
    return {names.CLASS_HASH: digest(canonical(class_parts(node_class))), names.CLASS_HASH_VERSION: HASH_VERSION}


def class_parts(node_class: LinodeNodeClass) -> Json:
    parts = node_class.spec.to_wire()
    del parts["tags"], parts["taints"]
    if "swap_size" in parts:
        parts.setdefault("swapSize", parts.pop("swap_size"))
    for name in ("preJoinCommands", "postJoinCommands"):
        # The only lists whose order changes a node.
        parts[name] = json.dumps(parts[name]) if parts.get(name) else ""
    return parts


def _seconds(text: str | None) -> float | None:
    duration = parse_nillable(text)
    return None if duration is None else duration.total_seconds()


def canonical(value: object) -> object:
    """The value with list order and empty members taken out, since neither changes a node."""
    if isinstance(value, dict):
        members = {key: canonical(member) for key, member in value.items()}
        return {key: member for key, member in members.items() if member not in (None, "", [], {})}
    if isinstance(value, list):
        return sorted(map(canonical, value), key=lambda member: json.dumps(member, sort_keys=True))
    return value


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
