"""How each CapacityBuffer stands after a round, and what its room costs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from domain.apis import conditions
from domain.apis.formatting import counted, dollars_per_hour
from domain.apis.meta import Condition, Json
from domain.apis.pod import Pod
from domain.apis.quantity import Resources
from domain.pods.requests import spec_requests
from domain.scheduling.capacity_buffers import SizedBuffer, buffer_key, sized_buffers
from domain.scheduling.nodes.existing import ClaimInstanceTypes
from domain.scheduling.results import Results
from domain.state.cluster import Cluster

READY_FOR_PROVISIONING = "ReadyForProvisioning"
PROVISIONING = "Provisioning"


@dataclass(frozen=True)
class BufferReport:
    sized: SizedBuffer
    # How many of its pods have room on open nodes, and on nodes that are starting or about to be bought.
    ready: int
    coming: int
    hourly_price: float
    # Why the others have none.
    shortage: str

    @property
    def summary(self) -> str:
        if self.sized.problem:
            return f"keeps no room: {self.sized.problem.message}"
        wanted = len(self.sized.pods)
        parts = [f"keeps room for {counted(wanted, 'pod')} at {dollars_per_hour(self.hourly_price)}"]
        parts += [f"{self.coming} on new nodes"] * bool(self.coming)
        parts += [f"{wanted - self.ready - self.coming} without room: {self.shortage}"] * bool(self.shortage)
        return "; ".join(parts)

    @property
    def conditions(self) -> tuple[Condition, Condition]:
        if problem := self.sized.problem:
            unready = conditions.false(PROVISIONING, "NotReadyForProvisioning", problem.message)
            return conditions.unless(READY_FOR_PROVISIONING, problem), unready
        resolved, message = conditions.true(READY_FOR_PROVISIONING, "Resolved"), f"It {self.summary}"
        if not self.sized.pods:
            return resolved, conditions.false(PROVISIONING, "BufferEmpty", message)
        if self.ready < len(self.sized.pods):
            return resolved, conditions.false(PROVISIONING, "RequiresNewCapacity", message)
        return resolved, conditions.true(PROVISIONING, "FitsExistingCapacity", message)

    def to_json(self) -> Json:
        return {
            "name": self.sized.buffer.key,
            "replicas": len(self.sized.pods),
            "ready": self.ready,
            "hourlyPrice": self.hourly_price,
            "summary": self.summary,
        }

    def __str__(self) -> str:
        return f"CapacityBuffer {self.sized.buffer.key} {self.summary}."


def buffer_reports(cluster: Cluster, result: Results) -> list[BufferReport]:
    ready, coming = Counter[str](), Counter[str]()
    prices: dict[str, float] = {}
    for pods, is_open, price, room, shared in _places(cluster, result):
        shares = [_share(pod, room) for pod in pods]
        # A node with no workload is there for the buffers alone.
        whole = 1 if shared else sum(shares) or 1
        for key, share in zip(map(buffer_key, pods), shares, strict=True):
            (ready if is_open else coming)[key] += 1
            prices[key] = prices.get(key, 0) + price * share / whole
    shortages = {buffer_key(each.pod): each.reason for each in result.buffer_refusals}
    return [
        BufferReport(each, ready[key], coming[key], round(prices.get(key, 0), 4), shortages.get(key, ""))
        for each in sized_buffers(cluster)
        if (key := each.buffer.key)
    ]


def _places(cluster: Cluster, result: Results) -> Iterator[tuple[Sequence[Pod], bool, float, Resources, bool]]:
    """Yields for each node its buffer pods, whether it is initialized, its price and room, and whether it is shared."""
    instance_types, awaited = ClaimInstanceTypes(cluster), {each.node for each in result.existing}
    for each in result.buffer_placements:
        claim = cluster.node_claim(each.claim)
        instance_type = instance_types.of(claim) if claim else None
        shared = each.node in awaited or any(pod.reschedulable for pod in cluster.pods_on(each.node))
        price, room = (instance_type.billed_price, instance_type.allocatable) if instance_type else (0, {})
        yield each.pods, claim is None or claim.initialized, price, room, shared
    for launch in result.launches:
        instance_type = launch.instance_type
        yield launch.buffer_pods, False, instance_type.billed_price, instance_type.allocatable, bool(launch.pods)


def _share(pod: Pod, room: Resources) -> float:
    return max((amount / room[name] for name, amount in spec_requests(pod.spec).items() if room.get(name)), default=0)
