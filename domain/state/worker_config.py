"""What the worker plans with, kept in the ConfigMap `tenon-worker` so that commands need no Linode token."""

from pydantic import BaseModel

from domain.apis.core import ConfigMap
from domain.cloudprovider.facts import InstanceFacts, LkeFacts
from domain.cloudprovider.instance_types import Catalog
from domain.cloudprovider.linode_types import LinodeType
from domain.state.gates import Gates
from domain.state.options import SchedulingOptions

WORKER_CONFIG_NAME = "tenon-worker"
_KEY = "planning"


class WorkerConfig(BaseModel, frozen=True):
    region: str
    memory_overhead: float
    plans: tuple[LinodeType, ...]
    options: SchedulingOptions
    gates: tuple[str, ...] = ()
    sold_out: tuple[str, ...] = ()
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
        return Catalog(self.plans, self.region, self.memory_overhead, unavailable, lke=self.lke, instances=instances)

    def to_data(self) -> dict[str, str]:
        return {_KEY: self.model_dump_json(by_alias=True)}
