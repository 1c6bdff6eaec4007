"""What real nodes have reported, so that a plan smaller than predicted is bought in error at most once."""

from collections.abc import Iterable, Mapping

from pydantic import Field

from domain import names
from domain.wire.meta import WireModel
from domain.wire.node import Node
from domain.wire.quantity import CPU, MEMORY, PODS, STORAGE, ResourceList, Resources


class Observation(WireModel):
    """The lowest figures seen on any node of one plan."""

    # Replaces the prediction, upwards too.
    capacity: ResourceList = Field(default_factory=dict)
    # Only ever lowers it: a class's reservations hold even where the kubelet has none.
    allocatable: ResourceList = Field(default_factory=dict)


def observe(known: Mapping[str, Observation], nodes: Iterable[Node]) -> dict[str, Observation]:
    learned = dict(known)
    for node in nodes:
        plan = node.labels.get(names.INSTANCE_TYPE)
        if not plan or names.REGISTERED not in node.labels:
            continue
        before = learned.get(plan, Observation())
        # Huge pages come out of allocatable memory, and are one node's set-up rather than the plan's.
        has_huge_pages = any(amount for name, amount in node.status.capacity.items() if name.startswith("hugepages-"))
        telling = (CPU, STORAGE, PODS) if has_huge_pages else (CPU, MEMORY, STORAGE, PODS)
        learned[plan] = Observation.model_construct(
            capacity=_lowest(before.capacity, node.status.capacity, (MEMORY, STORAGE)),
            allocatable=_lowest(before.allocatable, node.status.allocatable, telling),
        )
    return learned


def _lowest(known: Resources, reported: Resources, resources: Iterable[str]) -> Resources:
    # A kubelet that is still starting reports 0.
    seen = {name: reported[name] for name in resources if reported.get(name)}
    return {**known, **{name: min(amount, known.get(name, amount)) for name, amount in seen.items()}}
