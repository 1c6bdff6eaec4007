"""What a field may hold, and the check of a value against that.

The wire models forgive, because the API server has checked all that the worker reads. Nobody has checked a
file, and a misspelt `request:` would be planned as a pod that needs nothing.
"""

import difflib
import json
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from domain.apis.meta import Json
from domain.apis.quantity import amount_of

# Returns what is wrong with a value that has the right shape, if anything.
Rule = Callable[[Any], str | None]

_TYPE_NAMES = {dict: "a mapping", list: "a list", str: "text", int: "a whole number", bool: "true or false"}

_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_DNS_NAME = rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*"
_LABEL_KEY = re.compile(rf"(?:{_DNS_NAME}/)?{_WORD}")
_LONGEST_KEY = 317
SET_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")


class FieldError(ValueError):
    def __init__(self, problem: str, *path: str | int) -> None:
        super().__init__(problem)
        self.problem = problem
        self.path = list(path)

    def __str__(self) -> str:
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:320]}" for step in self.path)
        return f"{place.removeprefix('.')}: {self.problem}" if place else self.problem


@dataclass(frozen=True, slots=True)
class Shape:
    # None allows any value.
    holds: type | None = None
    fields: Mapping[str, "Shape"] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    # Of a list's items or a map's values.
    each: "Shape | None" = None
    # With None, every unknown field is refused. With a set, only misspellings and the set's members, which belong
    # elsewhere, are refused, because a newer Kubernetes may have added the others.
    misplaced: frozenset[str] | None = None
    rules: tuple[Rule, ...] = ()


def check(value: Any, shape: Shape) -> None:
    """Raises FieldError for the first thing wrong. A null counts as unset, as it does in Kubernetes."""
    if shape.holds is not None and type(value) is not shape.holds:
        hint = "; put it in quotes" if shape.holds is str and isinstance(value, int | float) else ""
        raise FieldError(f"must be {_TYPE_NAMES[shape.holds]}, not {shown(value)}{hint}")
    if shape.fields:
        _check_fields(value, shape)
    elif shape.each is not None:
        for step, item in value.items() if shape.holds is dict else enumerate(value):
            if item is not None or shape.holds is list:
                _check_at(step, item, shape.each)
    for rule in shape.rules:
        if problem := rule(value):
            raise FieldError(problem)


def _check_at(step: str | int, value: Any, shape: Shape) -> None:
    try:
        check(value, shape)
    except FieldError as error:
        error.path.insert(0, step)
        raise


def _check_fields(value: Mapping[str, Any], shape: Shape) -> None:
    for name, item in value.items():
        if (known := shape.fields.get(name)) is None:
            _check_unknown(name, shape)
        elif item is not None:
            _check_at(name, item, known)
    for name in shape.required:
        if value.get(name) is None:
            raise FieldError("is required", name)


def _check_unknown(name: str, shape: Shape) -> None:
    if shape.misplaced and name in shape.misplaced:
        raise FieldError("does not belong here; check its indentation", name)
    if meant := closest(name, shape.fields):
        raise FieldError(f"is not a field; did you mean {meant}?", name)
    if shape.misplaced is None:
        raise FieldError(f"is not a field; the fields here are {', '.join(shape.fields)}", name)


def closest(word: str, known: Mapping[str, object]) -> str | None:
    """Returns the known word of which this one looks like a misspelling, if there is one."""
    by_lower_case = {each.lower(): each for each in known}
    plain = unicodedata.normalize("NFKC", word[:100]).lower()
    found = difflib.get_close_matches(plain, by_lower_case, n=1, cutoff=0.85)
    return by_lower_case[found[0]] if found else None


def shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return _TYPE_NAMES[type(value)]
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 80 else f"{text[:77]}..."


def matching(pattern: str, description: str) -> Rule:
    expression = re.compile(pattern, re.ASCII)
    return lambda text: None if expression.fullmatch(text) else f"{shown(text)} is not {description}"


def among(*choices: str) -> Rule:
    listed = ", ".join(filter(None, choices))
    return lambda text: None if text in choices else f"must be one of {listed}, not {shown(text)}"


def between(least: int, most: int) -> Rule:
    def problem(number: int) -> str | None:
        if number < least:
            return f"must be at least {least}, not {shown(number)}"
        return f"must be at most {most}, not {shown(number)}" if number > most else None

    return problem


def sized(least: int = 0, most: int | None = None) -> Rule:
    def problem(value: Any) -> str | None:
        if len(value) < least:
            return "must not be empty"
        unit = "characters" if isinstance(value, str) else "entries"
        return f"has {len(value)} {unit}; the most is {most}" if most is not None and len(value) > most else None

    return problem


ANY = Shape()
TEXT = Shape(str)
BOOLEAN = Shape(bool)


def text(*rules: Rule) -> Shape:
    return Shape(str, rules=rules)


def integer(least: int = 0, most: int = 2**31 - 1) -> Shape:
    return Shape(int, rules=(between(least, most),))


def list_of(each: Shape, *rules: Rule) -> Shape:
    return Shape(list, each=each, rules=rules)


def map_of(each: Shape, *rules: Rule) -> Shape:
    return Shape(dict, each=each, rules=rules)


def record(
    fields: Mapping[str, Shape], *rules: Rule, required: str = "", unread: str = "", misplaced: str | None = None
) -> Shape:
    """A mapping with named fields. The keyword arguments are lists of field names, separated by spaces."""
    return Shape(
        dict,
        fields={**fields, **dict.fromkeys(unread.split(), ANY)},
        required=tuple(required.split()),
        misplaced=None if misplaced is None else frozenset(misplaced.split()),
        rules=rules,
    )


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
