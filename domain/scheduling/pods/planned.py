"""The keys under which a NodeClaim records the pods that it was bought for."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta

from domain.apis import names
from domain.apis.decision import is_candidate
from domain.apis.nodeclaim import INITIALIZED, NodeClaim
from domain.apis.pod import Pod
from domain.pods.requests import host_ports, spec_requests

# How long kube-scheduler may take to bind a node's pods once it has opened.
_BINDING_TIME = timedelta(minutes=2)
PLACING_FIELDS = {"node_selector", "affinity", "tolerations", "topology_spread_constraints"}


def is_fresh(claim: NodeClaim, now: datetime) -> bool:
    """Whether the claim's planned pods are still expected. That ends a while after its node is initialized."""
    opened = claim.status.true_since(INITIALIZED)
    # A replacement's pods arrive only as fast as their PodDisruptionBudgets allow.
    replacing = names.DECISION in claim.annotations and not is_candidate(claim)
    return not claim.initialized or replacing or (opened is not None and now - opened < _BINDING_TIME)


def count_by_key(pods: Iterable[Pod]) -> Counter[str]:
    return Counter(planned_pod_key(pod) for pod in pods if pod.reschedulable)


def plan_owner(pod: Pod) -> str:
    """The part of the pod's key before the digest."""
    owner = pod.controller
    if owner is None or owner.kind == "StatefulSet":
        return f"{pod.namespace}/Pod/{pod.name}"
    return f"{pod.namespace}/{owner.kind}/{owner.name}"


def planned_pod_key(pod: Pod) -> str:
    spec = pod.spec
    asked = [
        spec_requests(spec),
        host_ports(spec),
        [volume.persistent_volume_claim.claim_name for volume in spec.volumes if volume.persistent_volume_claim],
        spec.model_dump(include=PLACING_FIELDS, exclude_defaults=True, by_alias=True),
    ]
    return f"{plan_owner(pod)}/{hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()[:6]}"
