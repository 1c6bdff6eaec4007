"""The rules for a list of taints, which the gate MachineTaintPropagation tightens."""

from collections import Counter
from collections.abc import Iterator, Sequence

from domain import names
from domain.gates import TAINT_PROPAGATION, Gates
from domain.validation.labels import label_problem
from domain.wire.meta import Taint

_MOST_PROPAGATED = 64
_FORBIDDEN_PREFIXES = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")
_ALLOWED_ALL_THE_SAME = "node.kubernetes.io/out-of-service"
_FORBIDDEN_KEYS = (
    "node.cluster.x-k8s.io/uninitialized",
    "node.cluster.x-k8s.io/outdated-revision",
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    # Tenon would be lifting and restoring these against itself.
    names.DISRUPTED_TAINT,
    names.UNREGISTERED_TAINT,
    names.OPENING_TAINT,
    names.RESERVED_TAINT,
)


def taint_faults(taints: Sequence[Taint], gates: Gates) -> Iterator[str]:
    propagating = TAINT_PROPAGATION in gates
    for taint in taints:
        if fault := label_problem(taint.key, taint.value):
            yield fault
        elif taint.propagation and not propagating:
            yield f"{taint.key} names propagation, which needs the feature gate {TAINT_PROPAGATION}"
        elif propagating and _is_forbidden(taint.key):
            yield f"{taint.key} is managed by Kubernetes, the cloud or Tenon, and may not be propagated"
    for (key, effect), count in Counter(taint.identity for taint in taints).items():
        if count > 1:
            yield f"{key}:{effect} appears {count} times"
    if propagating and len(taints) > _MOST_PROPAGATED:
        yield f"at most {_MOST_PROPAGATED} can be propagated"


def _is_forbidden(key: str) -> bool:
    return key in _FORBIDDEN_KEYS or (key.startswith(_FORBIDDEN_PREFIXES) and key != _ALLOWED_ALL_THE_SAME)
