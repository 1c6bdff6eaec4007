"""Whether a NodePool may launch nodes. It is judged from the objects, so no launch waits for a status."""

import re
from collections.abc import Iterator

from domain.apis import names
from domain.apis.conditions import Problem
from domain.apis.names import MAX_HOURLY_PRICE
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.nodepool import NodePool, NodeTemplate
from domain.cloudprovider.tags import LONGEST_POOL_NAME
from domain.state.cluster import Cluster
from domain.state.gates import Gates
from domain.validation.labels import expression_problem, is_restricted, label_problem, taint_faults
from domain.validation.node_class import class_problem

_CAPACITY_TYPES = {names.ON_DEMAND, "spot", "reserved"}

MILLIONTHS = 1_000_000
HOW_TO_WRITE = 'must be dollars an hour as a plain number, such as "2.50"'

_AMOUNT = re.compile(r"[0-9]{1,9}(\.[0-9]+)?")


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


def millionths(dollars: float) -> int:
    return round(dollars * MILLIONTHS)


def parse_cap(text: str) -> float | None:
    """Returns a spending cap in dollars an hour, or None if the text is not a plain number."""
    return float(text) if _AMOUNT.fullmatch(text) else None


def cap_fault(pool: NodePool) -> str | None:
    text = pool.annotations.get(MAX_HOURLY_PRICE)
    if text is None or parse_cap(text) is not None:
        return None
    return f"the annotation {MAX_HOURLY_PRICE} {HOW_TO_WRITE}, not {text[:40]!r}, so no node is launched"


def class_unusable(name: str, node_class: LinodeNodeClass | None, cluster: Cluster) -> Problem | None:
    if node_class is None:
        return Problem("NodeClassNotFound", f"LinodeNodeClass {name} does not exist")
    if node_class.deleting:
        return Problem("NodeClassTerminating", f"LinodeNodeClass {name} is being deleted")
    problem = class_problem(node_class, cluster)
    return problem and Problem(problem.reason, f"LinodeNodeClass {name}: {problem.message}")


def pool_problem(pool: NodePool, cluster: Cluster) -> Problem | None:
    node_class = cluster.node_class(pool.class_name)
    return pool_spec_problem(pool, cluster.gates) or class_unusable(pool.class_name, node_class, cluster)
