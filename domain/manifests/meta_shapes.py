"""The shapes that many kinds share: metadata, labels, selectors and quantities."""

import re
from collections.abc import Mapping
from typing import Any

from domain.apis.meta import Json
from domain.apis.quantity import amount_of
from domain.manifests.shapes import TEXT, Shape, among, list_of, map_of, matching, record, shown, sized, text

_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_DNS_NAME = rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*"
_LABEL_KEY = re.compile(rf"(?:{_DNS_NAME}/)?{_WORD}")
_LONGEST_KEY = 317


def label_key_problem(key: str) -> str | None:
    return None if len(key) <= _LONGEST_KEY and _LABEL_KEY.fullmatch(key) else f"{shown(key)} is not a label key"


def label_keys_problem(labels: Mapping[str, Any]) -> str | None:
    return next(filter(None, map(label_key_problem, labels)), None)


def quantity_problem(value: Any) -> str | None:
    if isinstance(value, dict | list | bool) or len(str(value)) > 100:
        return f"{shown(value)} is not a quantity; write it like 500m, 2 or 1.5Gi"
    try:
        amount_of("", str(value))
    except ValueError as error:
        return str(error)
    return None


def values_problem(clause: Json) -> str | None:
    operator, values = clause["operator"], clause.get("values") or []
    if operator in ("In", "NotIn") and not values:
        return f"the operator {operator} needs at least one value"
    if operator in ("Exists", "DoesNotExist") and values:
        return f"the operator {operator} takes no values"
    if operator in ("Gt", "Lt") and not (len(values) == 1 and re.fullmatch(r"[-+]?[0-9]{1,18}", values[0])):
        return f"the operator {operator} needs exactly one value, a whole number"
    return None


def clauses(*operators: str) -> Shape:
    fields = {"key": LABEL_KEY, "operator": text(among(*operators)), "values": list_of(TEXT)}
    return list_of(record(fields, values_problem, required="key operator"))


QUANTITY = Shape(rules=(quantity_problem,))
QUANTITIES = map_of(QUANTITY)
LABEL_KEY = text(label_key_problem)
LABELS = map_of(
    text(matching(f"(?:{_WORD})?", "a label value: at most 63 letters, digits, '-', '_' and '.'")), label_keys_problem
)
SET_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
LABEL_SELECTOR = record({"matchLabels": LABELS, "matchExpressions": clauses(*SET_OPERATORS)})

_NAME = text(sized(most=253), matching(f"(?:{_DNS_NAME})?", "a name: lower-case letters, digits, '-' and '.'"))
METADATA = record(
    {
        "name": _NAME,
        "generateName": text(sized(most=253), matching("[-a-z0-9.]*", "the start of a name")),
        "namespace": _NAME,
        "labels": LABELS,
        "annotations": map_of(TEXT),
    },
    unread="uid resourceVersion generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds "
    "ownerReferences finalizers managedFields selfLink",
    misplaced="spec replicas selector template containers",
)
# A template's name is not used, so Kubernetes does not check it.
TEMPLATE_METADATA = Shape(
    dict, fields={**METADATA.fields, "name": TEXT, "namespace": TEXT}, misplaced=METADATA.misplaced
)


def kube_object(fields: Mapping[str, Shape], *, required: str = "", unread: str = "") -> Shape:
    return record(
        {"metadata": METADATA, **fields}, required=f"metadata {required}", unread=f"apiVersion kind status {unread}"
    )
