"""The catalogue as the scheduler sees it: for each plan and node class, a price, labels and room for pods."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from domain.catalog.capacity import LINODE_CSI_DRIVER, allocatable, attach_limit, predicted_capacity, usual_reservations
from domain.catalog.lke import LkeFacts
from domain.catalog.observations import Observation
from domain.catalog.plans import Plan
from domain.wire.nodeclass import LinodeNodeClass
from domain.wire.quantity import Resources


@dataclass(frozen=True)
class InstanceType:
    name: str
    hourly_price: float
    monthly_price: float
    labels: Mapping[str, str]
    capacity: Resources
    allocatable: Resources
    # By CSI driver. A driver that is not named has no known limit.
    attach_limits: Mapping[str, int] = field(default_factory=dict)
    available: bool = True


@dataclass(frozen=True)
class Catalog:
    plans: tuple[Plan, ...]
    region: str = "us-east"
    memory_overhead: float = 0.075
    # Plans that may not be bought for now, as (NodePool, plan). An empty NodePool name means every pool.
    unavailable: frozenset[tuple[str, str]] = frozenset()
    # By plan, what real nodes have reported.
    observed: Mapping[str, Observation] = field(default_factory=dict)
    lke: LkeFacts = field(default_factory=LkeFacts)

    def instance_types(self, node_class: LinodeNodeClass, pool_name: str = "") -> list[InstanceType]:
        """Every plan that LKE accepts, cheapest first."""
        types = [
            self._instance_type(plan, price, node_class, pool_name)
            for plan in self.plans
            if plan.runs_on_lke and (price := plan.price_in(self.region).hourly) is not None
        ]
        return sorted(types, key=lambda each: (each.hourly_price, each.name))

    def hourly_price(self, plan_name: str) -> float | None:
        return next((plan.price_in(self.region).hourly for plan in self.plans if plan.id == plan_name), None)

    def _instance_type(self, plan: Plan, price: float, node_class: LinodeNodeClass, pool_name: str) -> InstanceType:
        kubelet = node_class.spec.kubelet
        observed = self.observed.get(plan.id, Observation())
        capacity = {**predicted_capacity(plan, kubelet, self.memory_overhead), **observed.capacity}
        # Standard LKE is known to reserve nothing. Elsewhere Tenon is careful, until a real node has been seen.
        guess = usual_reservations(capacity) if self.lke.enterprise and not observed.allocatable else {}
        room = allocatable(capacity, kubelet, guess)
        return InstanceType(
            name=plan.id,
            hourly_price=price,
            monthly_price=plan.monthly_price_in(self.region),
            labels=plan.labels_in(self.region),
            capacity=capacity,
            allocatable={name: min(amount, observed.allocatable.get(name, amount)) for name, amount in room.items()},
            attach_limits={LINODE_CSI_DRIVER: attach_limit(plan)},
            available=self.unavailable.isdisjoint({("", plan.id), (pool_name, plan.id)}),
        )
