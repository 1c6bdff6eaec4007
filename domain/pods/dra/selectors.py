"""The CEL selectors that can be judged for a GPU that does not exist yet: simple tests joined by `&&`.

A full CEL engine would add little, since only a few attributes of such a GPU are known.
"""

import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from domain.apis.quantity import parse_quantity
from domain.cloudprovider.capacity import NVIDIA_DRIVER, GpuModel

_TEXT = r"""(?:'[^'\\]*'|"[^"\\]*")"""
_SUBJECT = (
    rf"device\.(?:driver|(?P<table>attributes|capacity)\[(?P<domain>{_TEXT})\](?:\.(?P<name>\w+)|\[(?P<key>{_TEXT})\]))"
)
_AMOUNT = rf"\((?P<reader>quantity|semver)\((?P<amount>{_TEXT})\)\)"
_TEST = re.compile(
    rf"{_SUBJECT}(?:(?P<sign>==|!=)(?P<text>{_TEXT})|in\[(?P<texts>{_TEXT}(?:,{_TEXT})*)\]"
    rf"|\.(?P<method>compareTo|isGreaterThan|isLessThan){_AMOUNT}(?:(?P<order>[<>]=?|[=!]=)0)?)"
)
_COMPARISONS: Mapping[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "isGreaterThan": operator.gt,
    "isLessThan": operator.lt,
}


class UnmodelledError(ValueError):
    """Completes "ResourceClaim X ..."."""


def selects(expression: str, gpu: GpuModel) -> bool:
    """Raises UnmodelledError where the answer cannot be known before the node exists."""
    # Parentheses around a test change nothing among `&&`s, and any other operator fails to match.
    compact = re.sub(rf"({_TEXT})|\s+", lambda found: found[1] or "", expression)
    tests = [_TEST.fullmatch(_unwrapped(clause)) for clause in compact.split("&&")]
    if not all(tests):
        raise UnmodelledError(f"has a selector that is more than simple tests joined by &&: {expression.strip()[:200]}")
    unknown = None
    for test in filter(None, tests):
        try:
            if not _holds(test, gpu):
                return False
        except UnmodelledError as error:
            unknown = error
    if unknown:
        raise unknown
    return True


def _unwrapped(clause: str) -> str:
    clause = clause.lstrip("(")
    surplus = clause.count(")") - clause.count("(")
    return clause.removesuffix(")" * surplus)


def _holds(test: re.Match[str], gpu: GpuModel) -> bool:
    value = _value(test, gpu)
    if not test["method"] and isinstance(value, str):
        listed = value in (text[1:-1] for text in re.findall(_TEXT, test["text"] or test["texts"]))
        return listed != (test["sign"] == "!=")
    try:
        if test["reader"] == "semver" and isinstance(value, tuple):
            bound: object = tuple(map(int, test["amount"][1:-1].split(".")))
        elif test["reader"] == "quantity" and isinstance(value, int):
            bound = parse_quantity(test["amount"][1:-1])
        else:
            raise ValueError
        return _COMPARISONS[test["order"] or test["method"]](value, bound)
    except (ValueError, KeyError):
        raise UnmodelledError(f"has a comparison that Tenon cannot read: {test[0][:200]}") from None


def _value(test: re.Match[str], gpu: GpuModel) -> object:
    if not test["table"]:
        return NVIDIA_DRIVER
    domain, name = test["domain"][1:-1], test["name"] or test["key"][1:-1]
    table: Mapping[str, object] = gpu.attributes if test["table"] == "attributes" else gpu.capacity
    if domain != NVIDIA_DRIVER or name not in table:
        raise UnmodelledError(f"selects by {domain}/{name}, which is not known before a node exists")
    return table[name]
