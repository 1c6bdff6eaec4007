"""A node during one round of scheduling: its free space, and the pods placed on it so far."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from domain.apis.pod import Pod
from domain.apis.quantity import PODS, Resources
from domain.pods.requests import HostPort, clash
from domain.scheduling.nodes.daemons import Daemon
from domain.scheduling.pods.node_rules import NodeTraits
from domain.scheduling.pods.requirements import PodRequirements, PodSize
from domain.scheduling.pods.volumes import NO_ATTACHMENTS

UNLIMITED = 2**62


class FreeSpace(NamedTuple):
    free: Resources
    ports: tuple[HostPort, ...]
    # By CSI driver. A driver that is not named has no known limit.
    slots: Mapping[str, int]
    mounted: frozenset[tuple[str, str]] = frozenset()

    def copies(self, size: PodSize) -> int:
        """How many pods of this size still fit."""
        most, free = UNLIMITED, self.free
        for name, amount in size.requests:
            fitting = free.get(name, 0) // amount
            if fitting < most:
                if fitting <= 0:
                    return 0
                most = fitting
        if size.ports:
            most = 0 if clash(size.ports, self.ports) else 1
        return most if size.attachments is NO_ATTACHMENTS else min(most, self._attachable(size))

    def after(self, size: PodSize, count: int = 1) -> "FreeSpace":
        free = dict(self.free)
        for name, amount in size.requests:
            free[name] = free.get(name, 0) - amount * count
        if size.attachments is NO_ATTACHMENTS:
            return FreeSpace(free, self.ports + size.ports, self.slots, self.mounted)
        private, fresh = dict(size.attachments.private), self._unmounted(size)
        slots = {driver: left - private.get(driver, 0) * count - fresh[driver] for driver, left in self.slots.items()}
        return FreeSpace(free, self.ports + size.ports, slots, self.mounted | size.attachments.shared)

    def less(self, reserved: Resources, ports: tuple[HostPort, ...]) -> "FreeSpace":
        """Returns the space that DaemonSets leave. A node that is short of anything takes no pod at all."""
        free = {name: self.free.get(name, 0) - reserved.get(name, 0) for name in {**self.free, **reserved}}
        if any(amount < 0 for amount in free.values()):
            free[PODS] = 0
        return self._replace(free=free, ports=self.ports + ports)

    def _unmounted(self, size: PodSize) -> Counter[str]:
        return Counter(driver for driver, _ in size.attachments.shared - self.mounted)

    def _attachable(self, size: PodSize) -> int:
        most, private, fresh = UNLIMITED, dict(size.attachments.private), self._unmounted(size)
        for driver, left in self.slots.items():
            if fresh[driver] and fresh[driver] > left:
                return 0
            if driver in private:
                most = min(most, max(0, left - fresh[driver]) // private[driver])
        return most


@dataclass(frozen=True)
class MinValues:
    """A pool's `minValues`: the instance types that fit a new node's pods must have so many values of a label."""

    min_values: Mapping[str, int]
    alternatives: tuple[tuple[NodeTraits, FreeSpace], ...]
    # Under the BestEffort policy the first pod lowers each minimum to what there is.
    may_lower: bool
    lowered: bool = False

    def copies(self, reqs: PodRequirements) -> int:
        most = UNLIMITED
        for key, wanted in self._minimums(reqs).items():
            fitting = self._copies_by_value(key, reqs)
            if wanted:
                most = min(most, fitting[wanted - 1] if wanted <= len(fitting) else 0)
        return most

    def after(self, reqs: PodRequirements, count: int) -> "MinValues":
        minimums = self._minimums(reqs)
        left = tuple(
            (traits, space.after(reqs.size, count))
            for traits, space in self.alternatives
            if reqs.nodes.admits(traits) and space.copies(reqs.size) >= count
        )
        return MinValues(minimums, left, may_lower=False, lowered=self.lowered or minimums != self.min_values)

    def _minimums(self, reqs: PodRequirements) -> Mapping[str, int]:
        if not self.may_lower:
            return self.min_values
        return {key: min(wanted, len(self._copies_by_value(key, reqs))) for key, wanted in self.min_values.items()}

    def _copies_by_value(self, key: str, reqs: PodRequirements) -> list[int]:
        best: dict[str, int] = {}
        for traits, space in self.alternatives:
            if key in traits.labels and reqs.nodes.admits(traits) and (copies := space.copies(reqs.size)):
                best[traits.labels[key]] = max(copies, best.get(traits.labels[key], 0))
        return sorted(best.values(), reverse=True)


@dataclass(eq=False, slots=True)
class SimulatedNode:
    name: str
    traits: NodeTraits
    space: FreeSpace
    # DaemonSet pods that are not there yet.
    daemons: tuple[Daemon, ...]
    placed: list[tuple[PodRequirements, Sequence[Pod]]] = field(default_factory=list)
    min_values: MinValues | None = None

    def copies(self, reqs: PodRequirements) -> int:
        """How many more such pods fit, leaving aside the rules about other pods."""
        most = self.space.copies(reqs.size)
        if not most or not reqs.nodes.admits(self.traits):
            return 0
        return min(most, self.min_values.copies(reqs)) if self.min_values else most

    def add(self, reqs: PodRequirements, pods: Sequence[Pod]) -> None:
        self.space = self.space.after(reqs.size, len(pods))
        self.min_values = self.min_values and self.min_values.after(reqs, len(pods))
        self.placed.append((reqs, pods))

    @property
    def pods(self) -> tuple[Pod, ...]:
        return tuple(sorted((pod for _, pods in self.placed for pod in pods), key=lambda pod: pod.key))
