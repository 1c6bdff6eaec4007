"""What the files are planned on top of: nothing, or with `--live` the running cluster."""

from collections.abc import Sequence
from dataclasses import dataclass

from domain.catalog.instance_types import Catalog
from domain.gates import Gates
from domain.manifests.inventory import Inventory
from domain.scheduling.options import SchedulingOptions
from domain.state import State


@dataclass(frozen=True)
class Setting:
    inventory: Inventory
    catalog: Catalog | None
    state: State
    gates: Gates
    options: SchedulingOptions
    notes: Sequence[str] = ()
