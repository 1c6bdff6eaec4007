"""The cheapest mix of known fillings, when bins may be bought in fractions. Its duals say what each item is worth."""

import random
from dataclasses import dataclass

import highspy
import numpy as np

from domain.scheduling.packing.patterns import Filler, Fillings, Floats, Ints
from domain.scheduling.packing.problem import Load, Problem

# Of the cheapest price: enough to prefer fewer bins, and too little to outweigh a real difference.
_PER_BIN = 1e-3
# Silent, since `tenon plan` owns standard output. Primal simplex (4) starts from the last mix when fillings are added.
_SOLVER_OPTIONS: dict[str, bool | int | str] = {
    "output_flag": False,
    "threads": 1,
    "presolve": "off",
    "simplex_strategy": 4,
}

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


@dataclass(frozen=True)
class Remainder:
    """What is still to place, and what may still be spent on it."""

    left: Ints
    limits: Floats
    most_bins: int
    wanted_bins: int


@dataclass(frozen=True)
class Mix:
    # What the solver minimises: the price, scaled, with the penalties for its ways out.
    cost: float
    price: float
    left_out: float
    # How many of each filling.
    amounts: Floats
    worth: Floats
    # Each bin's price with what it takes of the scarce limits.
    rent: Floats


class Relaxation:
    def __init__(self, filler: Filler, remainder: Remainder) -> None:
        self._filler = filler
        self._items = np.flatnonzero(remainder.left)
        self._seen: set[bytes] = set()
        self.fillings = Fillings(np.zeros(0, dtype=np.int64), np.zeros((0, len(remainder.left)), dtype=np.int64))
        self.cost = bin_costs(filler)
        # Limits come in bytes as well as in nodes, and the solver wants its numbers of one size.
        scale = np.maximum(filler.usage.max(axis=0), 1)
        self._usage = np.hstack([filler.usage / scale, np.ones((len(self.cost), 2))])
        limits = [*remainder.limits / scale, remainder.most_bins, remainder.wanted_bins]

        self._solver = highspy.Highs()  # type: ignore[no-untyped-call]
        for option, value in _SOLVER_OPTIONS.items():
            self._solver.setOptionValue(option, value)
        items, nothing = len(self._items), np.zeros(0, dtype=np.int32)
        lower = np.concatenate([remainder.left[self._items], np.full(len(limits), -np.inf)])
        upper = np.concatenate([np.full(items, np.inf), limits])
        self._solver.addRows(len(lower), lower, upper, 0, nothing, nothing, np.zeros(0))
        # Two ways out keep every mix possible: passing the wanted number of bins, and leaving an item out.
        ways_out = np.zeros((items + 1, len(lower)))
        ways_out[np.arange(items), np.arange(items)] = 1
        ways_out[items, -1] = -1
        dearest = self.cost.max()
        self._add_columns(np.append(np.full(items, 8 * dearest), 2 * dearest), ways_out)

    def add(self, fillings: Fillings) -> int:
        """Adds those that are new, and says how many were."""
        fresh = []
        for row, (at, counts) in enumerate(zip(fillings.bins, fillings.counts[:, self._items], strict=True)):
            key = at.tobytes() + counts.tobytes()
            if key not in self._seen and counts.any():
                self._seen.add(key)
                fresh.append(row)
        new = fillings[np.array(fresh, dtype=np.int64)]
        self._add_columns(self.cost[new.bins], np.hstack([new.counts[:, self._items], self._usage[new.bins]]))
        self.fillings += new
        return len(new)

    def solve(self) -> Mix:
        self._solver.run()
        info, solution, items = self._solver.getInfo(), self._solver.getSolution(), len(self._items)
        self._filler.work += (max(0, info.simplex_iteration_count) + 10) * (len(self.fillings) + 10 * items)
        duals, worth = np.array(solution.row_dual), np.zeros(self.fillings.counts.shape[1])
        worth[self._items] = np.maximum(duals[:items], 0)
        rent = self.cost - self._usage @ np.minimum(duals[items:], 0)
        values = np.array(solution.col_value)
        amounts = values[items + 1 :]
        price = amounts @ self._filler.price[self.fillings.bins]
        return Mix(info.objective_function_value, float(price), float(values[:items].sum()), amounts, worth, rent)

    def _add_columns(self, costs: Floats, matrix: Floats) -> None:
        columns, rows = np.nonzero(matrix)
        starts = np.searchsorted(columns, np.arange(len(costs))).astype(np.int32)
        bounds = np.zeros(len(costs)), np.full(len(costs), np.inf)
        self._solver.addCols(
            len(costs), costs, *bounds, len(rows), starts, rows.astype(np.int32), matrix[columns, rows]
        )


def bin_costs(filler: Filler) -> Floats:
    """Prices in units of the cheapest bin that is not free."""
    paid = filler.price[filler.price > 0]
    unit = max(paid.min(), paid.max() / 1e4) if len(paid) else 1.0
    return np.asarray(filler.price / unit + _PER_BIN)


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
