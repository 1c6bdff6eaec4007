"""What the worker plans with, kept in the ConfigMap `tenon-worker` so that commands need no Linode token."""

from pydantic import BaseModel

from domain.catalog.instance_facts import InstanceFacts
from domain.catalog.instance_types import Catalog
from domain.catalog.lke import LkeFacts
from domain.catalog.plans import Plan
from domain.gates import Gates
from domain.scheduling.options import SchedulingOptions
from domain.state import ConfigMap

PUBLISHED_NAME = "tenon-worker"
_KEY = "planning"


class Published(BaseModel, frozen=True):
    region: str
    memory_overhead: float
    plans: tuple[Plan, ...]
    options: SchedulingOptions
    gates: tuple[str, ...] = ()
    sold_out: tuple[str, ...] = ()
    lke: LkeFacts = LkeFacts()
    instances: InstanceFacts | None = None

    @classmethod
    def of(cls, catalog: Catalog, options: SchedulingOptions, gates: Gates) -> "Published":
        return cls(
            region=catalog.region,
            memory_overhead=catalog.memory_overhead,
            plans=catalog.plans,
            options=options,
            gates=tuple(sorted(gates)),
            sold_out=tuple(sorted(plan for _, plan in catalog.unavailable)),
            lke=catalog.lke,
            instances=catalog.instances,
        )

    @classmethod
    def from_config_map(cls, config_map: ConfigMap | None) -> "Published | None":
        try:
            return cls.model_validate_json(config_map.data[_KEY]) if config_map else None
        except (KeyError, ValueError):
            return None

    @property
    def catalog(self) -> Catalog:
        unavailable = frozenset(("", plan) for plan in self.sold_out)
        instances = self.instances and self.instances.model_copy(update={"trusting": True})
        return Catalog(self.plans, self.region, self.memory_overhead, unavailable, lke=self.lke, instances=instances)

    def to_data(self) -> dict[str, str]:
        return {_KEY: self.model_dump_json(by_alias=True)}
