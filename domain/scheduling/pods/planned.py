"""The pods that a claim was bought for, kept in its annotation `tenon/planned-pods`.

    {"pods": {"shop/ReplicaSet/web-7d9f/3fa2c1": 4, "shop/Pod/db-0/90be77": 1},
     "elsewhere": {"default-x7k2p": {"shop/ReplicaSet/web-7d9f/3fa2c1": 2}}}

A key is a namespace, the pods' controller and a digest of what they ask for, so it also fits the pods that replace
evicted ones. A pod that keeps its name, or has no controller, stands for itself. A count is how many such pods the
node will have in all. `elsewhere` is the rest of the same plan, by claim, or by node where there is no claim.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from domain import names
from domain.disruption.decision import is_candidate
from domain.scheduling.pods.ports import host_ports
from domain.scheduling.requests import spec_requests
from domain.wire.nodeclaim import INITIALIZED, NodeClaim
from domain.wire.pod import Pod

# How long kube-scheduler may take to bind a node's pods once it has opened.
_BINDING_TIME = timedelta(minutes=2)
PLACING_FIELDS = {"node_selector", "affinity", "tolerations", "topology_spread_constraints"}


class PlannedPods(NamedTuple):
    pods: Counter[str]
    elsewhere: Mapping[str, Counter[str]]
    # By CapacityBuffer. Unlike the rest, it holds for the node's whole life.
    headroom: Mapping[str, int] = {}


def is_fresh(claim: NodeClaim, now: datetime) -> bool:
    """Whether the claim's plan still holds. Once its node has been open for a while, the cluster speaks for itself."""
    opened = claim.status.true_since(INITIALIZED)
    # A replacement's pods arrive only as fast as their PodDisruptionBudgets allow.
    replacing = names.DECISION in claim.annotations and not is_candidate(claim)
    return not claim.initialized or replacing or (opened is not None and now - opened < _BINDING_TIME)


def count_by_key(pods: Iterable[Pod]) -> Counter[str]:
    return Counter(plan_key(pod) for pod in pods if pod.reschedulable)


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


def planned_pods_annotation(plan: PlannedPods) -> dict[str, str]:
    written: dict[str, object] = {"pods": plan.pods}
    if plan.elsewhere:
        written["elsewhere"] = plan.elsewhere
    if plan.headroom:
        written["headroom"] = plan.headroom
    return {names.PLANNED_PODS: json.dumps(written, sort_keys=True, separators=(",", ":"))}


def planned_pods(claim: NodeClaim) -> PlannedPods:
    """Whatever cannot be read is left out: the plan is a hint, and scheduling works without it."""
    try:
        written = _members(json.loads(claim.annotations.get(names.PLANNED_PODS, "{}")))
    except (ValueError, RecursionError):
        written = {}
    elsewhere = {name: _counts(counts) for name, counts in _members(written.get("elsewhere")).items()}
    return PlannedPods(_counts(written.get("pods")), elsewhere, _counts(written.get("headroom")))


def _members(value: object) -> Mapping[str, object]:
    return value if isinstance(value, dict) else {}


def _counts(value: object) -> Counter[str]:
    return Counter({key: count for key, count in _members(value).items() if type(count) is int and count > 0})
