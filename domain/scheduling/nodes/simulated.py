"""A node during one round: what it had free, less the pods placed on it so far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from domain.apis.pod import Pod
from domain.scheduling.nodes.daemons import Daemon
from domain.scheduling.nodes.offerings import Offer
from domain.scheduling.nodes.space import UNLIMITED, Space
from domain.scheduling.pods.node_rules import Site
from domain.scheduling.pods.requirements import Need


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


@dataclass(eq=False, slots=True)
class NewRoom(Room):
    """A node that this round would buy."""

    offer: Offer = field(kw_only=True)

    @classmethod
    def of(cls, offer: Offer, name: str, flexibility: Flexibility | None = None) -> "NewRoom":
        return cls(name, offer.site, offer.space, offer.daemons, [], flexibility, offer=offer)
