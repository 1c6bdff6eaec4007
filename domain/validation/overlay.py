"""What makes a NodeOverlay invalid. The CRD refuses most of it first, unless it is another project's copy."""

import re
from collections.abc import Iterator

from domain.validation.labels import expression_problem, is_restricted, label_problem
from domain.validation.problem import Problem
from domain.wire.nodeoverlay import NodeOverlaySpec
from domain.wire.quantity import CPU, MEMORY, PODS, STORAGE, parse_resources

_NUMBER = r"[0-9]{1,40}(\.[0-9]{1,40})?"
_ADJUSTMENT = rf"[-+]{_NUMBER}|\+{_NUMBER}%|-[0-9]{{1,2}}(\.[0-9]{{1,40}})?%|-100%"


def overlay_problem(spec: NodeOverlaySpec) -> Problem | None:
    fault = next(_faults(spec), None)
    return Problem("RuntimeValidation", fault) if fault else None


def _faults(spec: NodeOverlaySpec) -> Iterator[str]:
    for index, requirement in enumerate(spec.requirements):
        field = f"spec.requirements[{index}]"
        if is_restricted(requirement.key):
            yield f"{field}: the label {requirement.key} is restricted"
        if requirement.operator == "NotIn" and not requirement.values:
            yield f"{field}: {requirement.key} NotIn needs at least 1 value"
        if problem := expression_problem(requirement):
            yield f"{field}: {problem}"
    if spec.price is not None and spec.price_adjustment is not None:
        yield "spec.price and spec.priceAdjustment cannot both be set"
    if spec.price is not None and not re.fullmatch(_NUMBER, spec.price):
        yield f"spec.price: {spec.price!r} is not a price; write it like 0.05"
    if spec.price_adjustment is not None and not re.fullmatch(_ADJUSTMENT, spec.price_adjustment):
        yield f"spec.priceAdjustment: {spec.price_adjustment!r} is not an adjustment; write it like +0.01 or -15%"
    yield from (f"spec.capacity: {fault}" for fault in _capacity_faults(spec))


def _capacity_faults(spec: NodeOverlaySpec) -> Iterator[str]:
    for name in spec.capacity:
        if name in (CPU, MEMORY, STORAGE, PODS):
            yield f"{name} comes from the plan and cannot be overlaid"
        if problem := label_problem(name):
            yield problem
    try:
        parse_resources(spec.capacity)
    except ValueError as error:
        yield str(error)
