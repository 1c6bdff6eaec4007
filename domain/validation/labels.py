"""The syntax of labels, requirements and taints, and the keys that users may not set."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from domain.apis import names
from domain.apis.meta import Expression, Taint
from domain.state.gates import TAINT_PROPAGATION, Gates

_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_DOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_LONGEST_DOMAIN = 253
_NUMERIC_OPERATORS = ("Gt", "Lt", "Gte", "Lte")
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", *_NUMERIC_OPERATORS)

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
    names.OPENING_TAINT,
    names.RESERVED_TAINT,
)


def is_restricted(key: str) -> bool:
    """Whether only Tenon or the kubelet may give a node this label."""
    if key in names.WELL_KNOWN_LABELS:
        return False
    domain = f".{key.rpartition('/')[0]}"
    return key == names.HOSTNAME or domain.endswith((f".{names.KARPENTER}", f".{names.LINODE}"))


def label_problem(key: str, value: str = "") -> str | None:
    domain, slash, name = key.rpartition("/")
    if not _NAME.fullmatch(name) or (slash and (len(domain) > _LONGEST_DOMAIN or not _DOMAIN.fullmatch(domain))):
        return f"{key!r} is not a valid key"
    if value and not _NAME.fullmatch(value):
        return f"{value!r} is not a valid value for {key}"
    return None


def expression_problem(expression: Expression) -> str | None:
    """What is wrong with a requirement, leaving aside whether its key is restricted."""
    key, operator, values = expression.key, expression.operator, expression.values
    if operator not in _OPERATORS:
        return f"{key} has the operator {operator!r}, which is not one of {', '.join(_OPERATORS)}"
    if operator in _NUMERIC_OPERATORS and not (len(values) == 1 and re.fullmatch(r"[0-9]{1,18}", values[0])):
        return f"{key} {operator} needs exactly one whole number that is not negative"
    if operator == "In" and len(values) < max(1, expression.min_values or 0):
        return f"{key} In needs at least {expression.min_values or 1} value(s)"
    return next(filter(None, (label_problem(key, value) for value in values or ("",))), None)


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
