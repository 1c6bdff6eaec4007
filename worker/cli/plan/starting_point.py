"""What the files are planned on top of: nothing, or with `--live` the running cluster."""

from collections.abc import Sequence
from dataclasses import dataclass

from domain.cloudprovider.instance_types import Catalog
from domain.manifests.inventory import Inventory
from domain.state.gates import Gates
from domain.state.learned import State
from domain.state.options import SchedulingOptions


@dataclass(frozen=True)
class StartingPoint:
    inventory: Inventory
    catalog: Catalog | None
    state: State
    gates: Gates
    options: SchedulingOptions
    notes: Sequence[str] = ()
