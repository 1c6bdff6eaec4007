"""The shapes of Karpenter's kinds, taken from the CRDs so that a plan refuses what the cluster would."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from domain.apis import names
from domain.apis.meta import Json
from domain.manifests.meta_shapes import QUANTITY, kube_object, label_key_problem
from domain.manifests.shapes import Rule, Shape, among, between, matching, sized

_TYPES = {"object": dict, "array": list, "string": str, "integer": int, "boolean": bool}
_SIGNALS = {"memory.available", "pid.available"} | {
    f"{disk}.{measure}" for disk in ("nodefs", "imagefs") for measure in ("available", "inodesFree")
}


def crd_shape(crd: Json) -> Shape:
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    return kube_object({"spec": _shape(schema["properties"]["spec"])}, required=" ".join(schema.get("required", ())))


def _shape(schema: Json) -> Shape:
    if schema.get("x-kubernetes-int-or-string"):
        return QUANTITY
    each = schema.get("items") or schema.get("additionalProperties")
    return Shape(
        _TYPES[schema["type"]],
        fields={name: _shape(inner) for name, inner in schema.get("properties", {}).items()},
        required=tuple(schema.get("required", ())),
        each=_shape(each) if each else None,
        rules=tuple(_rules(schema)),
    )


def _rules(schema: Json) -> Iterator[Rule]:
    most = schema.get("maxLength") or schema.get("maxItems") or schema.get("maxProperties")
    if most or "minLength" in schema:
        yield sized(schema.get("minLength", 0), most)
    if "enum" in schema:
        yield among(*schema["enum"])
    if "pattern" in schema:
        about = f" ({schema['description'].rstrip('.')})" if "description" in schema else ""
        yield matching(schema["pattern"], f"in the form that this field takes{about}")
    if "minimum" in schema:
        yield between(schema["minimum"], schema.get("maximum", 2**63 - 1))
    for validation in schema.get("x-kubernetes-validations", ()):
        # A rule about a change has nothing to judge in a file.
        if "oldSelf" not in validation["rule"]:
            yield _twin_of(validation["message"])


def _twin_of(message: str) -> Rule:
    (holds,) = (holds for start, holds in _TWINS.items() if message.startswith(start))

    def problem(value: Any) -> str | None:
        present = {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value
        return None if holds(present) else message

    return problem


def _keys(key_or_labels: str | Mapping[str, str]) -> list[str]:
    return [key_or_labels] if isinstance(key_or_labels, str) else list(key_or_labels)


def _only_in(domain: str, *extra: str) -> Callable[[Any], bool]:
    inside = re.compile(rf"([^/]*\.)?{re.escape(domain)}/")
    allowed = names.INSTANCE_TYPE_LABELS | set(extra)
    return lambda value: all(key in allowed or not inside.match(key) for key in _keys(value))


def _has_one_number(clause: Json) -> bool:
    values = clause.get("values", ())
    return len(values) == 1 and re.fullmatch("[0-9]{1,18}", values[0]) is not None


# Each CEL rule of the CRDs in Python, by the start of its message. A rule without a twin fails every plan, and
# the tests put the same cases to both.
_TWINS: Mapping[str, Callable[[Any], bool]] = {
    "kubernetes.io/hostname is restricted": lambda value: names.HOSTNAME not in _keys(value),
    "the domain karpenter.sh is restricted, apart from capacity-type": _only_in(names.KARPENTER),
    "the domain karpenter.sh is restricted, apart from nodepool": _only_in(names.KARPENTER, names.NODE_POOL),
    "the domain karpenter.k8s.linode is restricted, apart from its": _only_in(names.LINODE),
    "the domain karpenter.k8s.linode is restricted, apart from linodenodeclass": _only_in(
        names.LINODE, names.NODE_CLASS
    ),
    "a label key is": lambda labels: not any(map(label_key_problem, labels)),
    "the operator In needs at least one": lambda clause: clause["operator"] != "In" or bool(clause.get("values")),
    "the operator In needs at least as many": lambda clause: (
        clause["operator"] != "In" or len(clause.get("values", ())) >= clause.get("minValues", 0)
    ),
    "the operators In and NotIn": lambda clause: (
        clause["operator"] not in ("In", "NotIn") or bool(clause.get("values"))
    ),
    "the operators Gt": lambda clause: clause["operator"] not in ("Gt", "Lt", "Gte", "Lte") or _has_one_number(clause),
    "a NodePool with replicas cannot": lambda spec: "replicas" not in spec or "weight" not in spec,
    "a NodePool with replicas can limit": lambda spec: (
        "replicas" not in spec or set(spec.get("limits", ())) <= {"nodes"}
    ),
    "schedule and duration": lambda budget: ("schedule" in budget) == ("duration" in budget),
    "price and priceAdjustment": lambda spec: "price" not in spec or "priceAdjustment" not in spec,
    "cpu, memory, ephemeral-storage and pods": {"cpu", "memory", "ephemeral-storage", "pods"}.isdisjoint,
    "podTemplateRef and scalableRef": lambda spec: "podTemplateRef" not in spec or "scalableRef" not in spec,
    "a podTemplateRef needs": lambda spec: "podTemplateRef" not in spec or "replicas" in spec or "limits" in spec,
    "swapSize and swap_size": lambda spec: len({spec[name] for name in ("swapSize", "swap_size") if name in spec}) < 2,
    "only cpu, memory": {"cpu", "memory", "ephemeral-storage", "pid"}.issuperset,
    "the eviction signals": _SIGNALS.issuperset,
    "each signal in evictionSoft needs": lambda kubelet: (
        set(kubelet.get("evictionSoft", ())) <= set(kubelet.get("evictionSoftGracePeriod", ()))
    ),
    "each signal in evictionSoftGracePeriod": lambda kubelet: (
        set(kubelet.get("evictionSoftGracePeriod", ())) <= set(kubelet.get("evictionSoft", ()))
    ),
}
