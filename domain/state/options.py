"""The settings that change a plan, and the ConfigMap `tenon-worker` in which the worker publishes them."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal

from pydantic import BaseModel, ValidationError

from domain.apis.core import ConfigMap
from domain.apis.meta import WireModel
from domain.apis.pod import SpreadConstraint
from domain.cloudprovider.facts import InstanceFacts, LkeFacts
from domain.cloudprovider.instance_types import Catalog
from domain.cloudprovider.linode_types import LinodeType
from domain.state.gates import Gates

WORKER_CONFIG_NAME = "tenon-worker"
_KEY = "planning"


@dataclass(frozen=True)
class SchedulingOptions:
    max_nodes: int = 250
    preference_policy: Literal["Respect", "Ignore"] = "Respect"
    min_values_policy: Literal["Strict", "BestEffort"] = "Strict"
    static_capacity: bool = False
    default_spread: tuple[SpreadConstraint, ...] = ()
    max_hourly_price: float | None = None
    consolidation_payback: timedelta = timedelta(hours=6)


class _SpreadDefaults(WireModel, extra="forbid"):
    default_constraints: tuple[SpreadConstraint, ...] = ()


class _SchedulerConfig(WireModel, extra="forbid"):
    pod_topology_spread: _SpreadDefaults = _SpreadDefaults()


def parse_scheduler_config(text: str) -> tuple[SpreadConstraint, ...]:
    """The default spread constraints of `SCHEDULER_CONFIG`, which is YAML or JSON. Raises ValueError."""
    if not text.strip():
        return ()
    import yaml

    try:
        config = _SchedulerConfig.model_validate(yaml.safe_load(text) or {})
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"is neither YAML nor JSON: {' '.join(str(error).split())}") from None
    except ValidationError as error:
        first = error.errors()[0]
        if not first["loc"]:
            raise ValueError("must be a mapping with podTopologySpread.defaultConstraints") from None
        raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    constraints = config.pod_topology_spread.default_constraints
    for index, constraint in enumerate(constraints):
        if problem := _problem(constraint):
            raise ValueError(f"podTopologySpread.defaultConstraints.{index}: {problem}")
    return constraints


def _problem(constraint: SpreadConstraint) -> str | None:
    if constraint.label_selector is not None or constraint.match_label_keys:
        return "may have neither labelSelector nor matchLabelKeys; each pod's Services and owner give the selector"
    if constraint.max_skew < 1:
        return "maxSkew must be at least 1"
    if not constraint.topology_key:
        return "topologyKey must name a label"
    if constraint.when_unsatisfiable not in ("DoNotSchedule", "ScheduleAnyway"):
        return "whenUnsatisfiable must be DoNotSchedule or ScheduleAnyway"
    return None


class WorkerConfig(BaseModel, frozen=True):
    region: str
    memory_overhead: float
    plans: tuple[LinodeType, ...]
    options: SchedulingOptions
    gates: tuple[str, ...] = ()
    sold_out: tuple[str, ...] = ()
    unreadable: tuple[str, ...] = ()
    lke: LkeFacts = LkeFacts()
    instances: InstanceFacts | None = None

    @classmethod
    def of(cls, catalog: Catalog, options: SchedulingOptions, gates: Gates) -> "WorkerConfig":
        return cls(
            region=catalog.region,
            memory_overhead=catalog.memory_overhead,
            plans=catalog.linode_types,
            options=options,
            gates=tuple(sorted(gates)),
            sold_out=tuple(sorted(plan for _, plan in catalog.unavailable)),
            unreadable=tuple(sorted(catalog.unreadable)),
            lke=catalog.lke,
            instances=catalog.instances,
        )

    @classmethod
    def from_config_map(cls, config_map: ConfigMap | None) -> "WorkerConfig | None":
        try:
            return cls.model_validate_json(config_map.data[_KEY]) if config_map else None
        except (KeyError, ValueError):
            return None

    @property
    def catalog(self) -> Catalog:
        unavailable = frozenset(("", plan) for plan in self.sold_out)
        instances = self.instances and self.instances.model_copy(update={"trusting": True})
        catalog = Catalog(self.plans, self.region, self.memory_overhead, unavailable, lke=self.lke, instances=instances)
        return replace(catalog, unreadable=frozenset(self.unreadable))

    def to_data(self) -> dict[str, str]:
        return {_KEY: self.model_dump_json(by_alias=True)}
