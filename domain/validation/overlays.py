"""Which NodeOverlays apply, and what they make of each instance type in each NodePool."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

from domain.apis import names
from domain.apis.conditions import Problem
from domain.apis.nodepool import NodeOverlaySpec
from domain.apis.quantity import CPU, MEMORY, PODS, STORAGE, parse_resources
from domain.apis.requirements import Requirements
from domain.cloudprovider.instance_types import Overlaid
from domain.cloudprovider.linode_types import LinodeType, Price
from domain.state.cluster import Cluster
from domain.validation.labels import expression_problem, is_restricted, label_problem

CONFLICT = Problem("Conflict", "conflict with another overlay")
# High enough to mean "last resort", and low enough for the packer to tell the other prices apart beside it.
_HIGHEST_PRICE = 1e6
# No resource has this name.
_PRICE = ""

_Labels = tuple[tuple[str, str], ...]
# A NodePool and an instance type.
_Target = tuple[str, str]

_NUMBER = r"[0-9]{1,40}(\.[0-9]{1,40})?"
_ADJUSTMENT = rf"[-+]{_NUMBER}|\+{_NUMBER}%|-[0-9]{{1,2}}(\.[0-9]{{1,40}})?%|-100%"


@dataclass(frozen=True)
class Resolution:
    overlaid: Mapping[_Target, Overlaid]
    # By overlay, why none of it applies.
    problems: Mapping[str, Problem]
    # For each overlay in conflict, the one that it lost to.
    conflicts_with: Mapping[str, str]


def with_overlays(cluster: Cluster) -> Cluster:
    return replace(cluster, catalog=replace(cluster.catalog, overlaid=resolve_overlays(cluster).overlaid))


def resolve_overlays(cluster: Cluster) -> Resolution:
    # In hashable forms, since every snapshot asks and the answer seldom changes.
    overlays = tuple((each.name, each.spec.model_dump_json()) for each in cluster.overlays if not each.deleting)
    pools = tuple((pool.name, tuple(pool.spec.template.metadata.labels.items())) for pool in cluster.node_pools)
    return _resolve(overlays, pools, cluster.catalog.linode_types, cluster.catalog.region)


@lru_cache(maxsize=4)
def _resolve(
    overlays: tuple[tuple[str, str], ...],
    pools: tuple[tuple[str, _Labels], ...],
    linode_types: tuple[LinodeType, ...],
    region: str,
) -> Resolution:
    prices = {
        linode_type.id: price
        for linode_type in linode_types
        if linode_type.runs_on_lke and (price := linode_type.price_in(region)).hourly is not None
    }
    labels = {
        (pool, linode_type.id): {**dict(own), names.NODE_POOL: pool, **linode_type.labels_in(region)}
        for pool, own in pools
        for linode_type in linode_types
        if linode_type.id in prices
    }
    specs = {name: NodeOverlaySpec.model_validate_json(text) for name, text in overlays}
    overlaid: dict[_Target, Overlaid] = {}
    problems: dict[str, Problem] = {}
    conflicts_with: dict[str, str] = {}
    setters: dict[tuple[int, _Target, str], str] = {}
    for name in sorted(specs, key=lambda each: (specs[each].weight, each), reverse=True):
        spec = specs[name]
        if problem := overlay_problem(spec):
            problems[name] = problem
            continue
        requirements = Requirements.from_expressions(spec.requirements)
        targets = [target for target, its in labels.items() if requirements.matches(its)]
        fields = [*spec.capacity, *([_PRICE] if spec.price or spec.price_adjustment else [])]
        settings = [(spec.weight, target, field) for target in targets for field in fields]
        if rival := next(filter(None, map(setters.get, settings)), None):
            problems[name], conflicts_with[name] = CONFLICT, rival
            continue
        setters.update(dict.fromkeys(settings, name))
        for target in targets if fields else ():
            overlaid[target] = _beneath(overlaid.get(target, Overlaid()), spec, prices[target[1]])
    return Resolution(overlaid, problems, conflicts_with)


def _beneath(heavier: Overlaid, spec: NodeOverlaySpec, billed: Price) -> Overlaid:
    capacity = tuple(sorted({**parse_resources(spec.capacity), **dict(heavier.capacity)}.items()))
    if heavier.price is not None:
        return heavier._replace(capacity=capacity)
    return Overlaid(_price(spec, billed.hourly or 0), capacity)


def _price(spec: NodeOverlaySpec, billed: float) -> float | None:
    if spec.price:
        price = Fraction(spec.price)
    elif not spec.price_adjustment:
        return None
    elif spec.price_adjustment.endswith("%"):
        price = Fraction(str(billed)) * (1 + Fraction(spec.price_adjustment[:-1]) / 100)
    else:
        price = Fraction(str(billed)) + Fraction(spec.price_adjustment)
    return round(min(max(float(price), 0.0), _HIGHEST_PRICE), 6)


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
            yield f"{name} comes from the instance type and cannot be overlaid"
        if problem := label_problem(name):
            yield problem
    try:
        parse_resources(spec.capacity)
    except ValueError as error:
        yield str(error)
