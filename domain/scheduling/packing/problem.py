"""The packer's input and output, in numbers alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple


class Bin(NamedTuple):
    price: float
    room: tuple[int, ...]
    # What one such bin takes of each of the problem's limits.
    usage: tuple[int, ...] = ()


@dataclass(frozen=True)
class Item:
    count: int
    size: tuple[int, ...]
    # Taken once by each bin that holds any copy.
    setup: tuple[int, ...]
    # The most copies in one bin.
    most: int
    # The bins that it may go to, each of which holds at least one copy.
    bins: frozenset[int]
    # The items that it may not share a bin with.
    conflicts: frozenset[int] = frozenset()

    def copies(self, room: Sequence[int]) -> int:
        """How many fit into this much room."""
        most = min(self.count, self.most)
        for free, size, setup in zip(room, self.size, self.setup, strict=True):
            if setup > free:
                return 0
            if size:
                most = min(most, (free - setup) // size)
        return most

    def leaves(self, room: tuple[int, ...], count: int) -> tuple[int, ...]:
        if not count:
            return room
        return tuple([free - size * count - once for free, size, once in zip(room, self.size, self.setup, strict=True)])


class Load(NamedTuple):
    """One bin, with how many copies of which items it holds."""

    bin: int
    counts: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Problem:
    bins: tuple[Bin, ...]
    items: tuple[Item, ...]
    limits: tuple[int, ...]
    most_bins: int
    # More bins than this are used only to place items that would otherwise be left out.
    wanted_bins: int

    @cached_property
    def by_price(self) -> list[int]:
        return sorted(range(len(self.bins)), key=lambda at: self.bins[at].price)

    def fits(self, at: int, counts: Mapping[int, int]) -> bool:
        room = self.bins[at].room
        for index, count in counts.items():
            item = self.items[index]
            if at not in item.bins or item.copies(room) < count or not item.conflicts.isdisjoint(counts):
                return False
            room = item.leaves(room, count)
        return True

    def size_of(self, load: Load) -> list[int]:
        """Returns how much of each resource the load's items take, leaving out their setup."""
        resources = range(len(self.bins[load.bin].room))
        return [sum(self.items[item].size[each] * count for item, count in load.counts) for each in resources]

    def price(self, loads: Sequence[Load]) -> float:
        return round(sum(self.bins[load.bin].price for load in loads), 9)

    def within_limits(self, loads: Sequence[Load]) -> bool:
        return len(loads) <= self.most_bins and all(
            sum(self.bins[load.bin].usage[at] for load in loads) <= limit for at, limit in enumerate(self.limits)
        )

    def rank(self, loads: Sequence[Load]) -> tuple[int, int, float, int]:
        """Returns a sort key, best first: items left out, then bins beyond those wanted, then price, then bins."""
        placed = sum(count for load in loads for _, count in load.counts)
        return -placed, max(0, len(loads) - self.wanted_bins), self.price(loads), len(loads)
