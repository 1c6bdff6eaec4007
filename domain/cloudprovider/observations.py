"""What real nodes have reported, so that an instance type smaller than predicted is bought in error at most once."""

import hashlib
import json
from collections.abc import Iterable, Mapping

from pydantic import Field

from domain.apis import names
from domain.apis.core import Node
from domain.apis.instance_settings import set_fields
from domain.apis.meta import WireModel
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.quantity import CPU, MEMORY, PODS, STORAGE, ResourceList, Resources

_SHAPING_FIELDS = ("image", "osDisk", "dataDisks", "swapSize", "swap_size", "configuration", "preJoinCommands")


class Observation(WireModel):
    """The lowest figures seen on any node of one instance type, and in instance mode of one shape."""

    # Replaces the prediction, upwards too.
    capacity: ResourceList = Field(default_factory=dict)
    # Only ever lowers it: a class's reservations hold even where the kubelet has none.
    allocatable: ResourceList = Field(default_factory=dict)


def shape_of(node_class: LinodeNodeClass) -> str:
    fields = set_fields(node_class)
    parts = [node_class.spec.kubelet.to_wire(), *(fields.get(name) for name in _SHAPING_FIELDS)]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


def observation_key(instance_type: str, shape: str) -> str:
    return f"{instance_type}/{shape}" if shape else instance_type


def still_of_use(known: Mapping[str, Observation], node_classes: Iterable[LinodeNodeClass]) -> dict[str, Observation]:
    """Drops the observations of shapes that no class has any longer."""
    shapes = {"", *map(shape_of, node_classes)}
    return {key: each for key, each in known.items() if key.partition("/")[2] in shapes}


def observe(known: Mapping[str, Observation], nodes: Iterable[Node]) -> dict[str, Observation]:
    learned, read = dict(known), set[object]()
    for node in nodes:
        instance_type = node.labels.get(names.INSTANCE_TYPE)
        if not instance_type or names.REGISTERED not in node.labels:
            continue
        key = observation_key(instance_type, node.annotations.get(names.SHAPE, ""))
        # Every snapshot comes through here, and nodes of one instance type mostly report the same.
        report = key, tuple(node.status.capacity.items()), tuple(node.status.allocatable.items())
        if report in read:
            continue
        read.add(report)
        before = learned.get(key, Observation())
        # Huge pages come out of allocatable memory, and are one node's set-up rather than the instance type's.
        has_huge_pages = any(amount for name, amount in node.status.capacity.items() if name.startswith("hugepages-"))
        telling = (CPU, STORAGE, PODS) if has_huge_pages else (CPU, MEMORY, STORAGE, PODS)
        learned[key] = Observation.model_construct(
            capacity=_lowest(before.capacity, node.status.capacity, (MEMORY, STORAGE)),
            allocatable=_lowest(before.allocatable, node.status.allocatable, telling),
        )
    return learned


def _lowest(known: Resources, reported: Resources, resources: Iterable[str]) -> Resources:
    # A kubelet that is still starting reports 0.
    seen = {name: reported[name] for name in resources if reported.get(name)}
    return {**known, **{name: min(amount, known.get(name, amount)) for name, amount in seen.items()}}
