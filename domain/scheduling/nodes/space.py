"""What is still free on a node: resources, host ports and slots for volumes."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from domain.apis.quantity import PODS, Resources
from domain.scheduling.pods.ports import HostPort, clash
from domain.scheduling.pods.requirements import Size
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
