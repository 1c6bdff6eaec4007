"""Packs many kinds of small item quickly, where column generation would be slow and gain little.

If items could be cut up, only the total of each resource would matter, and a tiny integer program would choose the
bins. Small items come close to that, and the program's price is a lower bound that tells how close.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from domain.scheduling.packing.integer_program import minimize
from domain.scheduling.packing.patterns import Floats, Ints
from domain.scheduling.packing.problem import Load, Problem

# Of the dearest price: enough to prefer fewer bins, and too little to outweigh a real difference.
_PER_BIN = 1e-5
# Bins are chosen for a little more than the items, since none is filled to the brim. These factors are tried in turn.
_MARGINS = (1.01, 1.0, 1.04)
_NEAR_ENOUGH = 1.02
# With more bins than this, another margin changes too little of the price.
_MOST_BINS_RETRIED = 40


@dataclass(frozen=True)
class FluidPacking:
    loads: list[Load]
    # What the items would need if they could be cut up.
    least_price: float
    least_bins: int


def pack_as_fluid(problem: Problem) -> FluidPacking | None:
    """Returns loads that hold every item within the limits, or None if this method finds none."""
    packer = _FluidPacker(problem)
    ideal = packer.choose(np.array([item.count for item in problem.items]), [], margin=1)
    least_price, found = float(packer.price[ideal].sum()), []
    for margin in _MARGINS if ideal else ():
        if (loads := packer.pack(margin)) and problem.within_limits(loads):
            found.append(loads)
            near = problem.price(loads) <= least_price * _NEAR_ENOUGH or len(loads) > _MOST_BINS_RETRIED
            if near and len(loads) <= max(problem.wanted_bins, len(ideal)):
                break
    return FluidPacking(min(found, key=problem.rank), least_price, len(ideal)) if found else None


class _FluidPacker:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.price = np.array([each.price for each in problem.bins])
        self._room = np.array([each.room for each in problem.bins], dtype=np.float64)
        self._usage = np.array([each.usage for each in problem.bins], dtype=np.float64)
        self._size = np.array([item.size for item in problem.items], dtype=np.float64)
        self._setup = np.array([item.setup for item in problem.items], dtype=np.float64)
        bins = range(len(problem.bins))
        self._most = np.array([[item.most * (at in item.bins) for item in problem.items] for at in bins])

    def pack(self, margin: float) -> list[Load]:
        """Returns loads for all the items, or none."""
        left, loads = np.array([item.count for item in self._problem.items]), list[Load]()
        while left.any():
            chosen, last = self.choose(left, loads, margin=margin), self._one_bin_for(left)
            if last and (not chosen or self.price[last.bin] <= self.price[chosen].sum()):
                return [*loads, last]
            # Two thirds at a time, so that the next choice can make up for what these bins could not take.
            filled = [self._fill(at, left) for at in chosen[: max(1, 2 * len(chosen) // 3)]]
            if not any(load.counts for load in filled):
                return []
            loads += [load for load in filled if load.counts]
        return loads

    def choose(self, left: Ints, loads: list[Load], *, margin: float) -> list[int]:
        """Returns the cheapest bins with room for the total of the items, dearest first, or none if limits forbid."""
        problem, wanted, ones = self._problem, margin * (left @ self._size), np.ones(len(self.price))
        limits = np.array(problem.limits) - self._usage[[load.bin for load in loads]].sum(axis=0)
        rows = np.vstack([-np.minimum(self._usable_room(left), wanted).T, self._usage.T, ones, ones])
        upper = np.concatenate([-wanted, limits, [problem.most_bins - len(loads), problem.wanted_bins - len(loads)]])
        # One more variable counts the bins beyond those wanted, at a price that no saving makes up for.
        rows = np.column_stack([rows, np.append(np.zeros(len(rows) - 1), -1)])
        costs = np.append(self.price / max(self.price.max(), 1e-9) + _PER_BIN, 2)
        useful = self._most[:, left > 0].any(axis=1)
        amounts = minimize(costs, rows, upper, np.append(np.where(useful, np.inf, 0), np.inf), gap=0.005)
        return [at for at in reversed(problem.by_price) for _ in range(amounts[at])]

    def _usable_room(self, left: Ints) -> Floats:
        """Returns how much of each resource these items could use in each bin before another resource runs out."""
        usable, totals = self._room.copy(), left[:, None] * self._size
        for resource, other in itertools.permutations(range(totals.shape[1]), 2):
            order = np.argsort(-totals[:, resource] / np.maximum(totals[:, other], 1e-9), kind="stable")
            gained, spent = (np.append(0, totals[order, each].cumsum()) for each in (resource, other))
            # A bin that holds all the items keeps its room, which the margin needs.
            most = np.where(self._room[:, other] >= spent[-1], np.inf, np.interp(self._room[:, other], spent, gained))
            usable[:, resource] = np.minimum(usable[:, resource], most)
        return usable

    def _one_bin_for(self, left: Ints) -> Load | None:
        counts = {int(item): int(left[item]) for item in np.flatnonzero(left)}
        roomy = set(np.flatnonzero((self._room >= left @ self._size).all(axis=1)).tolist())
        at = next((at for at in self._problem.by_price if at in roomy and self._problem.fits(at, counts)), None)
        return None if at is None else Load(at, tuple(counts.items()))

    def _fill(self, at: int, left: Ints) -> Load:
        """Takes items out of `left` until the bin is full: large ones first, in the proportions of the room left."""
        items = np.flatnonzero(np.minimum(left, self._most[at]))
        allowed, counts = np.minimum(left, self._most[at])[items], np.zeros(len(items), dtype=np.int64)
        room, whole = self._room[at].copy(), np.maximum(self._room[at], 1)
        taken = self._size[items] + self._setup[items]
        # A resource that the items will not exhaust, as the number of pods often is, should not steer the choice.
        demand = left @ self._size / whole
        weight = (demand / max(demand.max(), 1e-12)) ** 4 / whole**2
        while (fits := (counts < allowed) & (taken <= room).all(axis=1)).any():
            pick = int(np.where(fits, taken @ (weight * room), -1).argmax())
            room -= taken[pick]
            taken[pick] = self._size[items[pick]]
            counts[pick] += 1
            if conflicts := self._problem.items[items[pick]].conflicts:
                allowed[np.isin(items, list(conflicts))] = 0
        left[items] -= counts
        return Load(at, tuple((int(items[each]), int(counts[each])) for each in np.flatnonzero(counts)))
