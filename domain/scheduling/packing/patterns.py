"""Finds good patterns, which are ways to fill one bin. Hundreds of greedy searches run side by side as arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from domain.scheduling.packing.problem import Problem

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

# The most kinds of item that one pattern chooses among.
_BATCH = 100
_PATTERNS_PER_ITEM = 3
_FEWEST_PATTERNS = 120


@dataclass(frozen=True)
class Patterns:
    """A table with one row for each pattern: its bin, and its copies of every item."""

    bins: Ints
    counts: Ints

    def __len__(self) -> int:
        return len(self.bins)

    def __getitem__(self, rows: Ints | Flags) -> "Patterns":
        return Patterns(self.bins[rows], self.counts[rows])

    def __add__(self, other: "Patterns") -> "Patterns":
        return Patterns(np.concatenate([self.bins, other.bins]), np.concatenate([self.counts, other.counts]))


class PatternFinder:
    def __init__(self, problem: Problem) -> None:
        items = problem.items
        self.price = np.array([each.price for each in problem.bins])
        self.usage = np.array([each.usage for each in problem.bins], dtype=np.float64)
        self._size = np.array([item.size for item in items], dtype=np.float64)
        self._setup = np.array([item.setup for item in items], dtype=np.float64)
        self._room = np.array([each.room for each in problem.bins], dtype=np.float64)
        # Bins by items: the copies that fit an empty bin.
        self.alone = np.array(
            [[item.copies(each.room) * (at in item.bins) for item in items] for at, each in enumerate(problem.bins)]
        )
        self._compatible = np.ones((len(items), len(items)), dtype=np.bool_)
        for at, item in enumerate(items):
            self._compatible[at, list(item.conflicts)] = False
        # Seeded, so that the same problem gets the same answer. numpy keeps this generator's stream fixed.
        self._random = np.random.RandomState(0)
        # Array cells visited so far: the measure of work by which the whole search is bounded.
        self.work = 0

    def estimate_duals(self, full_cost: Floats) -> Floats:
        """Returns a first guess at what each item costs to place, when bins cost `full_cost`."""
        share = (self._size[None] / np.maximum(self._room, 1)[:, None]).max(axis=2)
        alone = 1 / np.maximum(self.alone, 1)
        cost = np.where(self.alone > 0, full_cost[:, None] * (0.8 * share + 0.2 * alone), np.inf)
        return np.asarray(cost.min(axis=0))

    def single_item(self, left: Ints, bins: Ints) -> Patterns:
        """Returns, for each item, the bins that it fills most cheaply and most fully by itself."""
        items = np.flatnonzero((left > 0) & self.alone[bins].any(axis=0))
        copies = np.minimum(self.alone[bins][:, items], left[items])
        cheapest = np.where(copies > 0, self.price[bins, None] / np.maximum(copies, 1), np.inf).argmin(axis=0)
        chosen = np.concatenate([cheapest, copies.argmax(axis=0)])
        columns = np.tile(np.arange(len(items)), 2)
        counts = np.zeros((len(chosen), len(left)), dtype=np.int64)
        counts[np.arange(len(chosen)), items[columns]] = copies[chosen, columns]
        return Patterns(bins[chosen], counts)

    def search(self, dual: Floats, left: Ints, bins: Ints, odds: Floats) -> Patterns:
        """Returns patterns whose duals have a high sum. Bins are drawn by their odds, and first items at random."""
        items = np.flatnonzero((left > 0) & (dual > 0))
        # Among many items every pattern would pick the same few, so they are split into batches that are filled apart.
        batches = np.array_split(self._random.permutation(items), 1 + len(items) // _BATCH)
        rows = max(_FEWEST_PATTERNS, _PATTERNS_PER_ITEM * len(items)) if len(batches) == 1 else _FEWEST_PATTERNS
        found = Patterns(np.zeros(0, dtype=np.int64), np.zeros((0, len(left)), dtype=np.int64))
        for batch in (each[np.argsort(-dual[each], kind="stable")] for each in batches):
            chosen = np.concatenate([bins, self._random.choice(bins, size=rows, p=odds / odds.sum())])
            counts = np.zeros((len(chosen), len(left)), dtype=np.int64)
            if len(batch):
                allowed = np.minimum(self.alone[:, batch][chosen], left[batch])
                counts[:, batch] = self._fill(chosen, batch, allowed, dual[batch], unseeded=len(bins))
            found += Patterns(chosen, counts)
        return found

    def cheapest_bins(self, patterns: Patterns, full_cost: Floats) -> Patterns:
        """Returns the same contents, each in the bin of the lowest full cost that holds them."""
        present = patterns.counts > 0
        used = patterns.counts @ self._size + present @ self._setup
        fits = (used[:, None, :] <= self._room[None]).all(axis=2) & (present @ (self.alone == 0).T.astype(float) == 0)
        return Patterns(np.where(fits, full_cost, np.inf).argmin(axis=1), patterns.counts)

    def _fill(self, bins: Ints, items: Ints, allowed: Ints, dual: Floats, *, unseeded: int) -> Ints:
        """Fills each bin greedily from `items`, which come highest dual first. A full bin leaves the working arrays."""
        size, setup, compatible = self._size[items], self._setup[items], self._compatible[np.ix_(items, items)]
        size_per_dual = (size / dual[:, None]).T + 1e-12
        room, counts, fits = self._room[bins], np.zeros_like(allowed), allowed > 0
        # Each pattern weighs the resources a little differently, so that they do not all make the same choices.
        tilt = np.exp(self._random.normal(0, 0.7, room.shape))
        tilt[:unseeded] = 1
        best, best_value, total = counts.copy(), np.zeros(len(bins)), np.zeros(len(bins))
        live, first = np.arange(len(bins)), True
        while True:
            self.work += fits.size + 2000
            going = fits.any(axis=1)
            if not going.all():
                whole = live[~going & (total > best_value[live])]
                best[whole] = counts[whole]
                live, fits, room, tilt, total = live[going], fits[going], room[going], tilt[going], total[going]
            if not len(live):
                return best
            # Greed wastes the end of a bin, so at every step try finishing with the best single item instead.
            last = fits.argmax(axis=1)
            finished = total + dual[last]
            better = finished > best_value[live]
            improved = live[better]
            best_value[improved], best[improved] = finished[better], counts[improved]
            best[improved, last[better]] += 1
            bulk = (tilt / (room + 1e-9)) @ size_per_dual
            if first:
                bulk[live >= unseeded] = self._random.random_sample((int((live >= unseeded).sum()), len(items))) + 1e-9
            pick, first = (fits / bulk).argmax(axis=1), False
            had, picked = counts[live, pick], size[pick]
            room -= setup[pick] * (had == 0)[:, None]
            fitting = np.where(picked > 0, room / np.maximum(picked, 1), np.inf).min(axis=1)
            spare = allowed[live, pick] - had
            copies = np.minimum(np.maximum(fitting // 3, 1), spare).astype(np.int64)
            counts[live, pick] = had + copies
            room -= picked * copies[:, None]
            total += dual[pick] * copies
            fits &= compatible[pick]
            fits[np.arange(len(live)), pick] = copies < spare
            _rule_out_too_large(fits, room, size + setup, setup, counts[live] if setup.any() else None)


def _rule_out_too_large(fits: Flags, room: Floats, first_size: Floats, setup: Floats, counts: Ints | None) -> None:
    for resource in np.flatnonzero(first_size.max(axis=0) > room.min(axis=0)):
        paid = 0 if counts is None else setup[:, resource] * (counts > 0)
        fits &= first_size[:, resource] - paid <= room[:, resource, None]
