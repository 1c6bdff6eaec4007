"""The search for valuable ways to fill one bin: hundreds of greedy fillings, run side by side as arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from domain.scheduling.packing.problem import Problem

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

# The most kinds of item that one filling chooses among.
_HAND = 100
_FILLINGS_PER_ITEM = 3
_FEWEST_FILLINGS = 120


@dataclass(frozen=True)
class Fillings:
    """One row for each: its bin, and its copies of every item."""

    bins: Ints
    counts: Ints

    def __len__(self) -> int:
        return len(self.bins)

    def __getitem__(self, rows: Ints | Flags) -> "Fillings":
        return Fillings(self.bins[rows], self.counts[rows])

    def __add__(self, other: "Fillings") -> "Fillings":
        return Fillings(np.concatenate([self.bins, other.bins]), np.concatenate([self.counts, other.counts]))


class Filler:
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
        self._peaceful = np.ones((len(items), len(items)), dtype=np.bool_)
        for at, item in enumerate(items):
            self._peaceful[at, list(item.conflicts)] = False
        # Seeded, so that the same problem gets the same answer. numpy keeps this generator's stream fixed.
        self._random = np.random.RandomState(0)
        # Array cells visited so far: the measure of work by which the whole search is bounded.
        self.work = 0

    def first_worth(self, rent: Floats) -> Floats:
        """A first guess at what each item costs to place, when bins cost `rent`."""
        share = (self._size[None] / np.maximum(self._room, 1)[:, None]).max(axis=2)
        alone = 1 / np.maximum(self.alone, 1)
        cost = np.where(self.alone > 0, rent[:, None] * (0.8 * share + 0.2 * alone), np.inf)
        return np.asarray(cost.min(axis=0))

    def plain(self, left: Ints, bins: Ints) -> Fillings:
        """For each item, the bins that it fills most cheaply and most fully by itself."""
        items = np.flatnonzero((left > 0) & self.alone[bins].any(axis=0))
        copies = np.minimum(self.alone[bins][:, items], left[items])
        cheapest = np.where(copies > 0, self.price[bins, None] / np.maximum(copies, 1), np.inf).argmin(axis=0)
        chosen = np.concatenate([cheapest, copies.argmax(axis=0)])
        columns = np.tile(np.arange(len(items)), 2)
        counts = np.zeros((len(chosen), len(left)), dtype=np.int64)
        counts[np.arange(len(chosen)), items[columns]] = copies[chosen, columns]
        return Fillings(bins[chosen], counts)

    def search(self, worth: Floats, left: Ints, bins: Ints, odds: Floats) -> Fillings:
        """Fillings of high total worth, of bins drawn by their odds, each begun with a different item."""
        items = np.flatnonzero((left > 0) & (worth > 0))
        # Among many items every filling would pick the same few, so they are dealt into hands that are filled apart.
        hands = np.array_split(self._random.permutation(items), 1 + len(items) // _HAND)
        rows = max(_FEWEST_FILLINGS, _FILLINGS_PER_ITEM * len(items)) if len(hands) == 1 else _FEWEST_FILLINGS
        found = Fillings(np.zeros(0, dtype=np.int64), np.zeros((0, len(left)), dtype=np.int64))
        for hand in (each[np.argsort(-worth[each], kind="stable")] for each in hands):
            chosen = np.concatenate([bins, self._random.choice(bins, size=rows, p=odds / odds.sum())])
            counts = np.zeros((len(chosen), len(left)), dtype=np.int64)
            if len(hand):
                allowed = np.minimum(self.alone[:, hand][chosen], left[hand])
                counts[:, hand] = self._fill(chosen, hand, allowed, worth[hand], unseeded=len(bins))
            found += Fillings(chosen, counts)
        return found

    def cheapest_bins(self, fillings: Fillings, rent: Floats) -> Fillings:
        """The same contents, each in the bin of the lowest rent that holds them."""
        present = fillings.counts > 0
        used = fillings.counts @ self._size + present @ self._setup
        holds = (used[:, None, :] <= self._room[None]).all(axis=2) & (present @ (self.alone == 0).T.astype(float) == 0)
        return Fillings(np.where(holds, rent, np.inf).argmin(axis=1), fillings.counts)

    def _fill(self, bins: Ints, items: Ints, allowed: Ints, worth: Floats, *, unseeded: int) -> Ints:
        """`items` come most valuable first. The working arrays keep a row only while its bin has room."""
        size, setup, peaceful = self._size[items], self._setup[items], self._peaceful[np.ix_(items, items)]
        size_per_worth = (size / worth[:, None]).T + 1e-12
        room, counts, fits = self._room[bins], np.zeros_like(allowed), allowed > 0
        # Each filling weighs the resources a little differently, so that they do not all make the same choices.
        tilt = np.exp(self._random.normal(0, 0.7, room.shape))
        tilt[:unseeded] = 1
        best, best_worth, total = counts.copy(), np.zeros(len(bins)), np.zeros(len(bins))
        live, first = np.arange(len(bins)), True
        while True:
            self.work += fits.size + 2000
            going = fits.any(axis=1)
            if not going.all():
                whole = live[~going & (total > best_worth[live])]
                best[whole] = counts[whole]
                live, fits, room, tilt, total = live[going], fits[going], room[going], tilt[going], total[going]
            if not len(live):
                return best
            # Greed wastes the end of a bin, so at every step try finishing with the best single item instead.
            last = fits.argmax(axis=1)
            finished = total + worth[last]
            better = finished > best_worth[live]
            improved = live[better]
            best_worth[improved], best[improved] = finished[better], counts[improved]
            best[improved, last[better]] += 1
            bulk = (tilt / (room + 1e-9)) @ size_per_worth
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
            total += worth[pick] * copies
            fits &= peaceful[pick]
            fits[np.arange(len(live)), pick] = copies < spare
            _rule_out_too_large(fits, room, size + setup, setup, counts[live] if setup.any() else None)


def _rule_out_too_large(fits: Flags, room: Floats, first_size: Floats, setup: Floats, counts: Ints | None) -> None:
    for resource in np.flatnonzero(first_size.max(axis=0) > room.min(axis=0)):
        paid = 0 if counts is None else setup[:, resource] * (counts > 0)
        fits &= first_size[:, resource] - paid <= room[:, resource, None]
