"""Which NodeOverlays apply, and what they make of each plan in each NodePool."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

from domain import names
from domain.catalog.instance_types import Overlaid
from domain.catalog.plans import Plan
from domain.cluster import Cluster
from domain.requirements import Requirements
from domain.validation.overlay import overlay_problem
from domain.validation.problem import Problem
from domain.wire.nodeoverlay import NodeOverlaySpec
from domain.wire.quantity import parse_resources

CONFLICT = Problem("Conflict", "conflict with another overlay")
# High enough to mean "last resort", and low enough for the packer to tell the other prices apart beside it.
_HIGHEST_PRICE = 1e6
# No resource has this name.
_PRICE = ""

_Labels = tuple[tuple[str, str], ...]
# A NodePool and a plan.
_Target = tuple[str, str]


@dataclass(frozen=True)
class Resolution:
    overlaid: Mapping[_Target, Overlaid]
    # By overlay, why none of it applies.
    problems: Mapping[str, Problem]
    # For each overlay in conflict, the one that it lost to.
    rivals: Mapping[str, str]


def with_overlays(cluster: Cluster) -> Cluster:
    return replace(cluster, catalog=replace(cluster.catalog, overlaid=resolve_overlays(cluster).overlaid))


def resolve_overlays(cluster: Cluster) -> Resolution:
    # In hashable forms, since every snapshot asks and the answer seldom changes.
    overlays = tuple((each.name, each.spec.model_dump_json()) for each in cluster.overlays if not each.deleting)
    pools = tuple((pool.name, tuple(pool.spec.template.metadata.labels.items())) for pool in cluster.pools)
    return _resolve(overlays, pools, cluster.catalog.plans, cluster.catalog.region)


@lru_cache(maxsize=4)
def _resolve(
    overlays: tuple[tuple[str, str], ...], pools: tuple[tuple[str, _Labels], ...], plans: tuple[Plan, ...], region: str
) -> Resolution:
    prices = {
        plan.id: price for plan in plans if plan.runs_on_lke and (price := plan.price_in(region).hourly) is not None
    }
    labels = {
        (pool, plan.id): {**dict(own), names.NODE_POOL: pool, **plan.labels_in(region)}
        for pool, own in pools
        for plan in plans
        if plan.id in prices
    }
    specs = {name: NodeOverlaySpec.model_validate_json(text) for name, text in overlays}
    overlaid: dict[_Target, Overlaid] = {}
    problems: dict[str, Problem] = {}
    rivals: dict[str, str] = {}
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
            problems[name], rivals[name] = CONFLICT, rival
            continue
        setters.update(dict.fromkeys(settings, name))
        for target in targets if fields else ():
            overlaid[target] = _beneath(overlaid.get(target, Overlaid()), spec, prices[target[1]])
    return Resolution(overlaid, problems, rivals)


def _beneath(heavier: Overlaid, spec: NodeOverlaySpec, billed: float) -> Overlaid:
    capacity = {**parse_resources(spec.capacity), **dict(heavier.capacity)}
    return Overlaid(_price(spec, billed) if heavier.price is None else heavier.price, tuple(sorted(capacity.items())))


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
