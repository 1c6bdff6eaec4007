"""The taints that come and go on a node while it starts and while it leaves."""

from collections.abc import Callable, Iterable

from domain.apis import names
from domain.apis.core import Node
from domain.apis.meta import Json, Taint

DISRUPTED = Taint(key=names.DISRUPTED_TAINT, effect="NoSchedule")
OPENING = Taint(key=names.OPENING_TAINT, effect="NoSchedule")
RESERVED = Taint(key=names.RESERVED_TAINT, effect="PreferNoSchedule")

# Kubernetes and LKE lift these by themselves.
_PLATFORM_BOOT_TAINTS = frozenset(
    {
        ("node.kubernetes.io/not-ready", "NoSchedule"),
        ("node.kubernetes.io/not-ready", "NoExecute"),
        ("node.kubernetes.io/unreachable", "NoSchedule"),
        ("node.kubernetes.io/network-unavailable", "NoSchedule"),
        ("node.cloudprovider.kubernetes.io/uninitialized", "NoSchedule"),
        ("lke.linode.com/labels-taints", "NoSchedule"),
        ("node.cilium.io/agent-not-ready", "NoSchedule"),
        ("node.cluster.x-k8s.io/uninitialized", "NoSchedule"),
    }
)

_OUR_EXCLUSION = "karpenter"


def is_platform_boot_taint(taint: Taint) -> bool:
    return taint.identity in _PLATFORM_BOOT_TAINTS


def is_ephemeral(taint: Taint) -> bool:
    """Whether a starting node is known to lose this taint without anyone having declared it."""
    return (
        is_platform_boot_taint(taint)
        or taint.key in (names.UNREGISTERED_TAINT, names.OPENING_TAINT)
        or taint.key.startswith("readiness.k8s.io/")
    )


def taints_patch(node: Node, *, add: Iterable[Taint] = (), drop: Callable[[Taint], bool] = lambda _: False) -> Json:
    """A patch that adds the taints that the node lacks and drops others. Empty when nothing would change."""
    taints = {taint.identity: taint for taint in node.spec.taints if not drop(taint)}
    for taint in add:
        taints.setdefault(taint.identity, taint)
    if tuple(taints.values()) == node.spec.taints:
        return {}
    return {"spec": {"taints": [taint.to_wire() for taint in taints.values()]}}


def reopening_patch(node: Node) -> Json:
    patch = taints_patch(node, drop=lambda taint: taint.identity == DISRUPTED.identity)
    if node.labels.get(names.EXCLUDE_FROM_LOAD_BALANCERS) == _OUR_EXCLUSION:
        patch["metadata"] = {"labels": {names.EXCLUDE_FROM_LOAD_BALANCERS: None}}
    return patch


def closing_patch(node: Node) -> Json:
    patch = taints_patch(node, add=[DISRUPTED])
    if names.EXCLUDE_FROM_LOAD_BALANCERS not in node.labels:
        patch["metadata"] = {"labels": {names.EXCLUDE_FROM_LOAD_BALANCERS: _OUR_EXCLUSION}}
    return patch
