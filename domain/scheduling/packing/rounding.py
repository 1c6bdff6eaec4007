"""From the fractional mix to whole bins: buy what it is surest of, and solve again for the rest.

This is column generation on the cutting-stock problem, with a diving heuristic.
"""

import random

import numpy as np

from domain.scheduling.packing.patterns import Filler, Fillings, Ints
from domain.scheduling.packing.problem import Load, Problem
from domain.scheduling.packing.relaxation import Mix, Relaxation, Remainder, bin_costs

_FIRST_ROUNDS = 30
_LATER_ROUNDS = 3
_SMALL_SHARE = 0.08
_BINS_PER_SPARE = 200
# The share of the fractional bins that one step rounds up.
_STRIDE = 0.15
# With more kinds of item than this, a step buys a larger share, of fillings that are worth nearly their rent.
_MANY_ITEMS = 100
_HASTY_STRIDE = 0.4
_HASTY_SEARCHES = 8
_FAIR_GAIN = 0.985

# In the units of `Filler.work`, of which a core does some 30 million a second.
_WORK = 30_000_000
_WORK_PER_ITEM = 300_000
_REPACK_WORK = 2_000_000
_MOST_REPACKS = 20
_PATIENCE = 8
# No whole packing is much cheaper than the fractional one, so this close to it there is nothing left to find.
_NEAR_ENOUGH = 1.012


class Diver:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.filler = Filler(problem)
        self._known = Fillings(np.zeros(0, dtype=np.int64), np.zeros((0, len(problem.items)), dtype=np.int64))
        self._worth = self.filler.first_worth(bin_costs(self.filler))
        self._rent = bin_costs(self.filler)
        self.first: Mix | None = None

    def complete(self, kept: list[Load], work: int) -> list[Load]:
        """The kept loads, and more for the items that they leave, within about this much work."""
        loads, until = list(kept), self.filler.work + work
        remainder = self._remainder(loads)
        known = self._known
        while len(bins := self._affordable(remainder)):
            is_first = self.first is None
            relaxation = Relaxation(self.filler, remainder)
            relaxation.add(self.filler.plain(remainder.left, bins))
            usable = known[np.isin(known.bins, bins)]
            clipped = Fillings(usable.bins, np.minimum(usable.counts, remainder.left))
            rent = np.where(np.isin(np.arange(len(self._rent)), bins), self._rent, np.inf)
            relaxation.add(self.filler.cheapest_bins(clipped, rent))
            if is_first:
                relaxation.add(self.filler.search(self._worth, remainder.left, bins, 1 / self._rent[bins]))
            share = (until - self.filler.work) // (2 if is_first else 6)
            mix = self._improve(relaxation, remainder, bins, self._rounds(remainder), share)
            known = _promising(relaxation.fillings, mix)
            if is_first:
                self.first, self._known, self._rent = mix, known, mix.rent
            bought = self._round(relaxation.fillings, mix, remainder)
            if not bought:
                break
            loads += bought
            if np.count_nonzero(remainder.left) > _MANY_ITEMS:
                mixed = np.bincount(relaxation.fillings.bins, mix.amounts, len(mix.rent))
                taken = np.bincount([load.bin for load in bought], minlength=len(mix.rent))
                loads = self._hasten(loads, mix, (_HASTY_STRIDE * mixed).astype(np.int64) - taken)
            remainder = self._remainder(loads)
        return loads

    def _rounds(self, remainder: Remainder) -> int:
        """How many searches a step deserves. The last few bins of a large plan hardly move its price."""
        if self.first is None:
            return _FIRST_ROUNDS
        whole = np.array([item.count for item in self._problem.items]) @ self.first.worth
        return _LATER_ROUNDS if remainder.left @ self.first.worth > _SMALL_SHARE * whole else 1

    def _improve(self, relaxation: Relaxation, remainder: Remainder, bins: Ints, rounds: int, work: int) -> Mix:
        until = self.filler.work + work
        mix = relaxation.solve()
        costs, guide = [mix.cost], mix.worth if self.first else self._worth
        odds = np.ones(len(bins))
        for _ in range(rounds):
            guide = 0.5 * guide + 0.5 * mix.worth
            found = self.filler.search(guide, remainder.left, bins, odds)
            gain = found.counts @ mix.worth / mix.rent[found.bins]
            best = np.zeros(len(mix.rent))
            np.maximum.at(best, found.bins, found.counts @ guide / mix.rent[found.bins])
            odds = (best[bins] / max(best.max(), 1e-12)) ** 8 + 0.02
            order = np.argsort(-gain, kind="stable")
            if relaxation.add(found[order[gain[order] > 1.001][: 30 + 2 * np.count_nonzero(remainder.left)]]):
                mix = relaxation.solve()
            costs.append(mix.cost)
            if self.filler.work > until or (len(costs) > 3 and costs[-4] < costs[-1] * 1.002):
                break
        return mix

    def _round(self, fillings: Fillings, mix: Mix, remainder: Remainder) -> list[Load]:
        whole = np.floor(mix.amounts + 1e-6).astype(np.int64)
        order = np.argsort(-mix.amounts, kind="stable")
        if whole.any():
            rows = np.repeat(order, whole[order])
        else:
            rows = order[mix.amounts[order] > 1e-6][: max(1, int(_STRIDE * mix.amounts.sum()))]
        return self._buy(fillings[rows], remainder)

    def _hasten(self, loads: list[Load], mix: Mix, quotas: Ints) -> list[Load]:
        """More loads, found by the items' worth alone. With many kinds of item, a mix is slow and sure of little.

        Each kind of bin has a quota, so that the purchases keep the mix's proportions and stay within its limits.
        """
        loads = list(loads)
        for _ in range(_HASTY_SEARCHES):
            remainder = self._remainder(loads)
            bins = np.intersect1d(self._affordable(remainder), np.flatnonzero(quotas > 0))
            if not len(bins):
                break
            found = self.filler.search(mix.worth, remainder.left, bins, np.ones(len(bins)))
            gain = found.counts @ mix.worth / mix.rent[found.bins]
            order = np.argsort(-gain, kind="stable")
            for load in self._buy(found[order[gain[order] > _FAIR_GAIN]], remainder):
                if quotas[load.bin] > 0:
                    quotas[load.bin] -= 1
                    loads.append(load)
        return loads

    def _buy(self, fillings: Fillings, remainder: Remainder) -> list[Load]:
        """Each filling in turn whose items are all still there, and whose bin the limits allow."""
        left, limits, loads = remainder.left.copy(), remainder.limits.copy(), list[Load]()
        for at, counts in zip(fillings.bins.tolist(), fillings.counts, strict=True):
            if len(loads) < remainder.most_bins and (counts <= left).all() and (self.filler.usage[at] <= limits).all():
                left -= counts
                limits -= self.filler.usage[at]
                loads.append(Load(at, tuple((int(item), int(counts[item])) for item in np.flatnonzero(counts))))
        return loads

    def _remainder(self, loads: list[Load]) -> Remainder:
        problem = self._problem
        left = np.array([item.count for item in problem.items])
        for load in loads:
            for item, count in load.counts:
                left[item] -= count
        limits = np.array(problem.limits, dtype=np.float64) - self.filler.usage[[load.bin for load in loads]].sum(
            axis=0
        )
        # Rounding a large plan takes a bin or two more than its mix, so the mix aims a little lower.
        wanted = problem.wanted_bins - problem.wanted_bins // _BINS_PER_SPARE
        return Remainder(left, limits, problem.most_bins - len(loads), max(0, wanted - len(loads)))

    def _affordable(self, remainder: Remainder) -> Ints:
        useful = self.filler.alone[:, remainder.left > 0].any(axis=1)
        return np.flatnonzero(useful & (self.filler.usage <= remainder.limits).all(axis=1) & (remainder.most_bins > 0))


def _promising(fillings: Fillings, mix: Mix) -> Fillings:
    gain = fillings.counts @ mix.worth / mix.rent[fillings.bins] + (mix.amounts > 0)
    return fillings[np.argsort(-gain, kind="stable")[: 100 + 5 * np.count_nonzero(mix.worth)]]


def search(problem: Problem, *, thorough: bool) -> list[Load]:
    diver = Diver(problem)
    best = diver.complete([], max(_WORK, _WORK_PER_ITEM * len(problem.items)))
    mix, chance = diver.first, random.Random(0)
    until, failures = diver.filler.work + _WORK, 0
    for _ in range(_MOST_REPACKS):
        if mix is None or failures == _PATIENCE or diver.filler.work > until:
            break
        if _keeps_up(problem, best, mix) and not (thorough and problem.price(best) > mix.price * _NEAR_ENOUGH):
            break
        wasteful_first = sorted(best, key=lambda load: -(_waste(load, mix) + 0.2 * mix.rent.min()) * chance.random())
        other = diver.complete(wasteful_first[chance.randint(3, 10) :], _REPACK_WORK)
        failures = 0 if problem.rank(other) < problem.rank(best) else failures + 1
        best = min(other, best, key=problem.rank)
    return best


def _keeps_up(problem: Problem, loads: list[Load], mix: Mix) -> bool:
    """Whether rounding to whole bins has neither left out more items nor used more of the bins beyond those wanted."""
    placed = sum(count for load in loads for _, count in load.counts)
    left_out = sum(item.count for item in problem.items) - placed
    return left_out < mix.left_out + 0.999 and len(loads) < max(problem.wanted_bins, mix.amounts.sum()) + 0.999


def _waste(load: Load, mix: Mix) -> float:
    return max(0.0, float(mix.rent[load.bin] - sum(mix.worth[item] * count for item, count in load.counts)))
