"""What is still free on a node: resources, host ports and slots for volumes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from domain.apis.pod import Pod
from domain.apis.quantity import PODS, Resources
from domain.pods.requests import HostPort, clash
from domain.scheduling.nodes.daemons import Daemon
from domain.scheduling.pods.node_rules import Site
from domain.scheduling.pods.requirements import Need, Size
from domain.scheduling.pods.volumes import NO_ATTACHMENTS

UNLIMITED = 2**62


class Space(NamedTuple):
    free: Resources
    ports: tuple[HostPort, ...]
    # By CSI driver. A driver that is not named has no known limit.
    slots: Mapping[str, int]
    mounted: frozenset[tuple[str, str]] = frozenset()

    def copies(self, size: Size) -> int:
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

    def after(self, size: Size, count: int = 1) -> "Space":
        free = dict(self.free)
        for name, amount in size.requests:
            free[name] = free.get(name, 0) - amount * count
        if size.attachments is NO_ATTACHMENTS:
            return Space(free, self.ports + size.ports, self.slots, self.mounted)
        private, fresh = dict(size.attachments.private), self._unmounted(size)
        slots = {driver: left - private.get(driver, 0) * count - fresh[driver] for driver, left in self.slots.items()}
        return Space(free, self.ports + size.ports, slots, self.mounted | size.attachments.shared)

    def less(self, reserved: Resources, ports: tuple[HostPort, ...]) -> "Space":
        """The space beside DaemonSets. A node that is short of anything takes no pod at all."""
        free = {name: self.free.get(name, 0) - reserved.get(name, 0) for name in {**self.free, **reserved}}
        if any(amount < 0 for amount in free.values()):
            free[PODS] = 0
        return self._replace(free=free, ports=self.ports + ports)

    def _unmounted(self, size: Size) -> Counter[str]:
        return Counter(driver for driver, _ in size.attachments.shared - self.mounted)

    def _attachable(self, size: Size) -> int:
        most, private, fresh = UNLIMITED, dict(size.attachments.private), self._unmounted(size)
        for driver, left in self.slots.items():
            if fresh[driver] and fresh[driver] > left:
                return 0
            if driver in private:
                most = min(most, max(0, left - fresh[driver]) // private[driver])
        return most


@dataclass(frozen=True)
class Flexibility:
    """A pool's `minValues`: the plans that could hold a new node's pods must offer so many values of a label."""

    min_values: Mapping[str, int]
    alternatives: tuple[tuple[Site, Space], ...]
    # Under the BestEffort policy the first pod lowers each minimum to what there is.
    may_lower: bool
    lowered: bool = False

    def copies(self, need: Need) -> int:
        most = UNLIMITED
        for key, wanted in self._minimums(need).items():
            fitting = self._copies_by_value(key, need)
            if wanted:
                most = min(most, fitting[wanted - 1] if wanted <= len(fitting) else 0)
        return most

    def after(self, need: Need, count: int) -> "Flexibility":
        minimums = self._minimums(need)
        left = tuple(
            (site, space.after(need.size, count))
            for site, space in self.alternatives
            if need.nodes.admits(site) and space.copies(need.size) >= count
        )
        return Flexibility(minimums, left, may_lower=False, lowered=self.lowered or minimums != self.min_values)

    def _minimums(self, need: Need) -> Mapping[str, int]:
        if not self.may_lower:
            return self.min_values
        return {key: min(wanted, len(self._copies_by_value(key, need))) for key, wanted in self.min_values.items()}

    def _copies_by_value(self, key: str, need: Need) -> list[int]:
        best: dict[str, int] = {}
        for site, space in self.alternatives:
            if key in site.labels and need.nodes.admits(site) and (copies := space.copies(need.size)):
                best[site.labels[key]] = max(copies, best.get(site.labels[key], 0))
        return sorted(best.values(), reverse=True)


@dataclass(eq=False, slots=True)
class Room:
    name: str
    site: Site
    space: Space
    # DaemonSet pods that are not there yet.
    daemons: tuple[Daemon, ...]
    placed: list[tuple[Need, Sequence[Pod]]] = field(default_factory=list)
    flexibility: Flexibility | None = None

    def copies(self, need: Need) -> int:
        """How many more such pods fit, leaving aside the rules about other pods."""
        most = self.space.copies(need.size)
        if not most or not need.nodes.admits(self.site):
            return 0
        return min(most, self.flexibility.copies(need)) if self.flexibility else most

    def add(self, need: Need, pods: Sequence[Pod]) -> None:
        self.space = self.space.after(need.size, len(pods))
        self.flexibility = self.flexibility and self.flexibility.after(need, len(pods))
        self.placed.append((need, pods))

    @property
    def pods(self) -> tuple[Pod, ...]:
        return tuple(sorted((pod for _, pods in self.placed for pod in pods), key=lambda pod: pod.key))
