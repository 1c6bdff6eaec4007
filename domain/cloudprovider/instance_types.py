"""The catalogue as the scheduler sees it: each instance type's price, labels and room for pods, by node class."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from domain.apis import names
from domain.apis.nodeclass import InstanceSettings, Kubelet, LinodeNodeClass, instance_settings
from domain.apis.quantity import MEMORY, MIB, STORAGE, Resources
from domain.apis.upgrade_stop import UpgradeStop
from domain.cloudprovider.capacity import (
    CLAIMED_GPUS,
    LINODE_CSI_DRIVER,
    Observation,
    allocatable,
    attach_limit,
    observation_key,
    predicted_capacity,
    root_size,
    shape_of,
    usual_reservations,
)
from domain.cloudprovider.facts import InstanceFacts, LkeFacts
from domain.cloudprovider.linode_types import LinodeType, Price, recorded_types


class Overlaid(NamedTuple):
    """What NodeOverlays make of one instance type in one NodePool."""

    price: float | None = None
    capacity: tuple[tuple[str, int], ...] = ()

    def steady(self, listed: Price) -> float:
        """Returns the price to compare. An overlay sets an hourly price, and a month bills as many hours as before."""
        if self.price is None:
            return listed.steady
        return round(self.price * listed.steady / listed.hourly, 6) if listed.hourly else self.price


@dataclass(frozen=True)
class InstanceType:
    name: str
    # What the choice of nodes compares: see `Price.steady`. It is never shown.
    steady_price: float
    # A NodeOverlay may have changed this and the last. The next two are what Linode bills.
    hourly_price: float
    billed_price: float
    monthly_price: float
    labels: Mapping[str, str]
    capacity: Resources
    allocatable: Resources
    # By CSI driver. A driver that is not named has no known limit.
    attach_limits: Mapping[str, int] = field(default_factory=dict)
    available: bool = True
    # Whether Linode may sell it only to some accounts.
    gated: bool = False
    overlaid: Overlaid = field(default_factory=Overlaid)
    # Recent machines that were bought in vain. Types with fewer are tried first, whatever the price or pool weight.
    failures: int = 0
    # What its nodes are expected to be labelled with after boot. Only DaemonSets are matched against these.
    late_labels: Mapping[str, str] = field(default_factory=dict)


def _cheapest_first(each: InstanceType) -> tuple[float, float, bool, str]:
    # At one price, a type whose figures are all known goes before one that the built-in table knows only in part.
    return each.steady_price, each.billed_price, each.labels[names.INSTANCE_NETWORK_OUT] == "0", each.name


@dataclass(frozen=True)
class Catalog:
    linode_types: tuple[LinodeType, ...]
    region: str = "us-east"
    memory_overhead: float = 0.075
    # What may not be bought for now, as (NodePool, instance type). An empty NodePool name means every pool.
    unavailable: frozenset[tuple[str, str]] = frozenset()
    # By `observation_key`, what real nodes have reported.
    observed: Mapping[str, Observation] = field(default_factory=dict)
    lke: LkeFacts = field(default_factory=LkeFacts)
    # None in lke mode.
    instances: InstanceFacts | None = None
    # By NodePool and instance type.
    overlaid: Mapping[tuple[str, str], Overlaid] = field(default_factory=dict)
    # Whether an instance type's GPUs can be claimed through DRA.
    claimable_gpus: bool = False
    # The types that Linode lists, but whose description cannot be read.
    unreadable: frozenset[str] = frozenset()
    # As (NodePool, resource): what new nodes were assumed to have, and kept failing to advertise.
    undelivered: frozenset[tuple[str, str]] = frozenset()
    # By NodePool and instance type. Those under the empty type are added to every type of the pool.
    failures: Mapping[tuple[str, str], int] = field(default_factory=dict)
    # By NodePool and instance type. Those under the empty type are for the types that have no entry.
    late_labels: Mapping[tuple[str, str], Mapping[str, str]] = field(default_factory=dict)
    # By NodePool: the new node that showed that what is bought is no newer than the pool's outdated nodes.
    upgrade_stops: Mapping[str, UpgradeStop] = field(default_factory=dict)

    def instance_types(self, node_class: LinodeNodeClass, pool_name: str = "") -> list[InstanceType]:
        """Every instance type that LKE accepts and that holds the class's disks, cheapest first."""
        settings, shape = (instance_settings(node_class), shape_of(node_class)) if self.instances else (None, "")
        types = [
            self._instance_type(linode_type, price, node_class.spec.kubelet, settings, pool_name, root, shape)
            for linode_type in self.linode_types
            if linode_type.runs_on_lke and (price := linode_type.price_in(self.region).hourly) is not None
            if (root := root_size(settings, linode_type.disk) if settings else linode_type.disk) is not None
        ]
        return sorted(types, key=_cheapest_first)

    def is_withdrawn(self, instance_type: str) -> bool:
        """Whether Linode no longer lists the type. The built-in table lacks many that it does, so it cannot tell."""
        missing = self.hourly_price(instance_type) is None and instance_type not in self.unreadable
        return missing and self.linode_types != recorded_types()

    def hourly_price(self, instance_type: str) -> float | None:
        """Returns the price that Linode bills, or None if it is not known."""
        return self._price(instance_type).hourly

    def monthly_price(self, instance_type: str) -> float | None:
        """Returns the most that Linode bills for one machine in a month, or None if no cap is known."""
        return self._price(instance_type).cap

    def steady_price(self, instance_type: str, pool_name: str) -> float:
        """Returns the price that the choice of nodes compares, or 0 if it is not known."""
        return self.overlaid.get((pool_name, instance_type), Overlaid()).steady(self._price(instance_type))

    def overlay_price(self, instance_type: str, pool_name: str) -> float | None:
        return self.overlaid.get((pool_name, instance_type), Overlaid()).price

    def assumed_price(self, instance_type: str, pool_name: str) -> float:
        """Returns the hourly price, which a NodeOverlay may set, or 0 if it is not known."""
        overlaid = self.overlay_price(instance_type, pool_name)
        return (self.hourly_price(instance_type) or 0) if overlaid is None else overlaid

    def _price(self, instance_type: str) -> Price:
        return next((each.price_in(self.region) for each in self.linode_types if each.id == instance_type), Price())

    def _instance_type(
        self,
        linode_type: LinodeType,
        price: float,
        kubelet: Kubelet,
        settings: InstanceSettings | None,
        pool_name: str,
        root_mib: int,
        shape: str,
    ) -> InstanceType:
        observed = self.observed.get(observation_key(linode_type.id, shape), Observation())
        predicted = {**predicted_capacity(linode_type, kubelet, self.memory_overhead), STORAGE: root_mib * MIB}
        capacity = {**predicted, **observed.capacity}
        # Standard LKE is known to reserve nothing. Elsewhere Tenon is careful, until a real node has been seen.
        careful = (self.lke.enterprise or self.instances) and not observed.allocatable
        guess = usual_reservations(capacity) if careful else {}
        room = {
            name: min(amount, observed.allocatable.get(name, amount))
            for name, amount in allocatable(capacity, kubelet, guess).items()
        }
        overlaid = self.overlaid.get((pool_name, linode_type.id), Overlaid())
        gpus = [(CLAIMED_GPUS, linode_type.gpus)] if linode_type.gpus and self.claimable_gpus else []
        added = {
            name: amount for name, amount in (*gpus, *overlaid.capacity) if (pool_name, name) not in self.undelivered
        }
        huge_pages = sum(amount for name, amount in added.items() if name.startswith("hugepages-"))
        return InstanceType(
            name=linode_type.id,
            steady_price=overlaid.steady(linode_type.price_in(self.region)),
            hourly_price=price if overlaid.price is None else overlaid.price,
            billed_price=price,
            monthly_price=linode_type.monthly_price_in(self.region),
            labels=linode_type.labels_in(self.region),
            capacity={**capacity, **added},
            allocatable={**room, **added, MEMORY: max(0, room[MEMORY] - huge_pages)},
            attach_limits={LINODE_CSI_DRIVER: attach_limit(linode_type, settings)},
            available=self.unavailable.isdisjoint({("", linode_type.id), (pool_name, linode_type.id)}),
            gated=linode_type.is_gated(enterprise=self.lke.enterprise),
            overlaid=overlaid,
            failures=self.failures.get((pool_name, linode_type.id), 0) + self.failures.get((pool_name, ""), 0),
            late_labels=self.late_labels.get((pool_name, linode_type.id), self.late_labels.get((pool_name, ""), {})),
        )
