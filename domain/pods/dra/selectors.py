"""Evaluates a DRA selector for a GPU that does not exist yet, of which only a few attributes are known.

An attribute that is not known is an error in CEL, which `&&` passes on unless another test is false.
"""

import re
from contextlib import suppress
from typing import Any

from domain.apis.cel import compile_cel
from domain.apis.quantity import parse_quantity
from domain.cloudprovider.capacity import NVIDIA_DRIVER, GpuModel

# The API server's own limit.
_LONGEST = 10 * 1024
# Nothing here loops or builds a value, so the work is bounded by the length of the expression.
_OPERATORS = {"_&&_", "_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_", "_[_]", "@in"}
_TEXT = re.compile(r"""(['"]).*?\1""")
# `has(map.key)` and `key in map` would take an attribute that is not known for one that is absent.
_PRESENCE_TEST = re.compile(r"\bhas\b|\bin\b(?!\s*\[)")
# `['domain'].name` or `['domain']['name']`, and the dot of a method that is called on it.
_FIELD = re.compile(r"""\[\s*['"]([^'"]*)['"]\s*\]\s*(?:\.\s*|\[\s*['"])(\w+)(?:['"]\s*\])?\s*(\.?)""")


class UnmodelledError(ValueError):
    """Tenon cannot plan for a ResourceClaim. The message completes "ResourceClaim X ..."."""


def _compare(left: Any, right: Any) -> int:
    if isinstance(left, str):
        raise TypeError("only quantities and versions have an order")
    return int(left > right) - int(left < right)


# Kubernetes' additions to CEL. A quantity is a number here, and a version is a list of numbers.
_FUNCTIONS = {
    "quantity": lambda text: float(parse_quantity(text)),
    "semver": lambda text: [int(part) for part in text.split(".")],
    "compareTo": _compare,
    "isGreaterThan": lambda left, right: _compare(left, right) > 0,
    "isLessThan": lambda left, right: _compare(left, right) < 0,
}


def selects(expression: str, gpu: GpuModel) -> bool:
    """Returns whether the GPU matches. Raises UnmodelledError if that cannot be known before the node exists."""
    program, fields = _compile(expression), _FIELD.findall(expression)
    unreadable = UnmodelledError(f"has a comparison that Tenon cannot read: {expression.strip()[:200]}")
    # Kubernetes fails on `memory != '20Gi'`, which plain CEL would call true.
    ordered = {name for name, value in {**gpu.attributes, **gpu.capacity}.items() if not isinstance(value, str)}
    if any(domain == NVIDIA_DRIVER and name in ordered and not method for domain, name, method in fields):
        raise unreadable
    known = {"attributes": {NVIDIA_DRIVER: gpu.attributes}, "capacity": {NVIDIA_DRIVER: gpu.capacity}}
    try:
        result = program.execute({"device": {"driver": NVIDIA_DRIVER, **known}, **_FUNCTIONS})
    except KeyError as error:
        (key,) = error.args
        field = next((f"{domain}/{name}" for domain, name, _ in fields if key in (domain, name)), key)
        raise UnmodelledError(f"selects by {field}, which is not known before a node exists") from None
    except Exception:  # The library raises a different built-in class for each kind of failure.
        raise unreadable from None
    if not isinstance(result, bool):
        raise unreadable
    return result


def _compile(expression: str) -> Any:
    if len(expression) <= _LONGEST and not _PRESENCE_TEST.search(_TEXT.sub("''", expression)):
        with suppress(ValueError):
            program = compile_cel(expression)
            if set(program.functions()) <= {*_OPERATORS, *_FUNCTIONS}:
                return program
    raise UnmodelledError(f"has a selector that is more than simple tests joined by &&: {expression.strip()[:200]}")
