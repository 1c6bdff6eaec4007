"""The pods that a claim was bought for, kept in its annotation `tenon/planned-pods`.

The value is a JSON object of counts, such as `{"shop/ReplicaSet/web-7d9f/3fa2c1": 4, "shop/Pod/db-0/90be77": 1}`.
A key is a namespace, the pods' controller and a digest of what they ask for, so it also fits the pods that replace
evicted ones. A pod that keeps its name, or has no controller, stands for itself.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable

from domain import names
from domain.scheduling.pods.ports import host_ports
from domain.scheduling.requests import spec_requests
from domain.wire.nodeclaim import NodeClaim
from domain.wire.pod import Pod

PLACING_FIELDS = {"node_selector", "affinity", "tolerations", "topology_spread_constraints"}


def plan_owner(pod: Pod) -> str:
    """The part of the pod's key before the digest."""
    owner = pod.controller
    if owner is None or owner.kind == "StatefulSet":
        return f"{pod.namespace}/Pod/{pod.name}"
    return f"{pod.namespace}/{owner.kind}/{owner.name}"


def plan_key(pod: Pod) -> str:
    spec = pod.spec
    asked = [
        spec_requests(spec),
        host_ports(spec),
        [volume.persistent_volume_claim.claim_name for volume in spec.volumes if volume.persistent_volume_claim],
        spec.model_dump(include=PLACING_FIELDS, exclude_defaults=True, by_alias=True),
    ]
    return f"{plan_owner(pod)}/{hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()[:6]}"


def planned_pods_annotation(pods: Iterable[Pod]) -> dict[str, str]:
    return {names.PLANNED_PODS: json.dumps(Counter(map(plan_key, pods)), sort_keys=True, separators=(",", ":"))}


def planned_pods(claim: NodeClaim) -> Counter[str]:
    """The counts by key. Whatever cannot be read is left out: the plan is a hint, and scheduling works without it."""
    try:
        counts = json.loads(claim.annotations.get(names.PLANNED_PODS, "{}"))
    except (ValueError, RecursionError):
        return Counter()
    entries = counts.items() if isinstance(counts, dict) else ()
    return Counter({key: count for key, count in entries if type(count) is int and count > 0})
