"""What the schema cannot check on a NodePool."""

from collections.abc import Iterator

from domain import names
from domain.gates import Gates
from domain.lifecycle.tags import LONGEST_POOL_NAME
from domain.validation.labels import expression_problem, is_restricted, label_problem
from domain.validation.price_cap import cap_fault
from domain.validation.problem import Problem
from domain.validation.taints import taint_faults
from domain.wire.nodepool import NodePool, NodeTemplate

_CAPACITY_TYPES = {names.ON_DEMAND, "spot", "reserved"}


def pool_spec_problem(pool: NodePool, gates: Gates) -> Problem | None:
    template = pool.spec.template
    faults = [*_label_faults(template), *_requirement_faults(template)]
    taints = (*template.spec.taints, *template.spec.startup_taints)
    faults += [f"spec.template.spec.taints and startupTaints: {fault}" for fault in taint_faults(taints, gates)]
    if len(pool.name) > LONGEST_POOL_NAME:
        faults.append(f"metadata.name goes into a Linode tag, which leaves it {LONGEST_POOL_NAME} characters")
    faults += filter(None, [cap_fault(pool)])
    return Problem("NodePoolValidationFailed", "; ".join(faults)) if faults else None


def _reserved(key: str) -> str | None:
    return f"{key} is restricted" if key == names.NODE_POOL or is_restricted(key) else None


def _label_faults(template: NodeTemplate) -> Iterator[str]:
    for key, value in template.metadata.labels.items():
        if fault := label_problem(key, value) or _reserved(key):
            yield f"spec.template.metadata.labels: {fault}"


def _requirement_faults(template: NodeTemplate) -> Iterator[str]:
    for each in template.spec.requirements:
        if fault := expression_problem(each) or _reserved(each.key):
            yield f"spec.template.spec.requirements: {fault}"
        elif (each.key, each.operator) == (names.CAPACITY_TYPE, "In"):
            needed = each.min_values or 1
            if len(_CAPACITY_TYPES.intersection(each.values)) < needed:
                yield f"spec.template.spec.requirements: {each.key} needs {needed} of {sorted(_CAPACITY_TYPES)}"
