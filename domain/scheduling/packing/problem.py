"""The packer's question and answer, in numbers alone."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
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
    bins: frozenset[int]
    # The items that it may not share a bin with.
    conflicts: frozenset[int] = frozenset()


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

    def copies(self, item: Item, room: Sequence[int]) -> int:
        """How many of the item fit into this much room."""
        most = min(item.count, item.most)
        for free, size, setup in zip(room, item.size, item.setup, strict=True):
            if setup > free:
                return 0
            if size:
                most = min(most, (free - setup) // size)
        return most

    def within_limits(self, loads: Sequence[Load]) -> bool:
        return all(
            sum(self.bins[load.bin].usage[at] for load in loads) <= limit for at, limit in enumerate(self.limits)
        )

    def rank(self, loads: Sequence[Load]) -> tuple[int, int, float, int]:
        """Lower is better: items left out, then bins beyond those wanted, then price, then bins."""
        placed = sum(count for load in loads for _, count in load.counts)
        price = round(sum(self.bins[load.bin].price for load in loads), 9)
        return -placed, max(0, len(loads) - self.wanted_bins), price, len(loads)


def placed_counts(loads: Iterable[Load]) -> Counter[int]:
    placed: Counter[int] = Counter()
    for load in loads:
        for item, count in load.counts:
            placed[item] += count
    return placed
