"""Packs many items by column generation on the cutting-stock problem, with a diving heuristic.

A linear program buys known patterns in fractions, and its duals, which price each item, guide the search for better
patterns. The rounder then buys the whole bins that the program is surest of, and solves again for the rest.
"""

import random
from dataclasses import dataclass

import highspy
import numpy as np

from domain.scheduling.packing.few_bins import cheaper_packing
from domain.scheduling.packing.patterns import Floats, Ints, PatternFinder, Patterns
from domain.scheduling.packing.problem import Load, Problem

# Of the cheapest price: enough to prefer fewer bins, and too little to outweigh a real difference.
_PER_BIN = 1e-3
# Silent, as `tenon plan` owns stdout. Primal simplex (4) starts from the last solution as patterns are added.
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
# With more kinds of item than this, a step buys a larger share, of patterns whose duals nearly cover their cost.
_MANY_ITEMS = 100
_GREEDY_STRIDE = 0.4
_GREEDY_SEARCHES = 8
_FAIR_GAIN = 0.985

# In the units of `PatternFinder.work`, of which a core does some 30 million a second.
_WORK = 30_000_000
_WORK_PER_ITEM = 300_000
_REPACK_WORK = 2_000_000
_MOST_REPACKS = 20
_PATIENCE = 8
# No whole packing is much cheaper than the fractional one, so this close to it there is nothing left to find.
_NEAR_ENOUGH = 1.012
# A packing this small that is further off is tried once more, as an integer program.
_FEW_BINS = 12
_FEW_ITEMS = 20


@dataclass(frozen=True)
class Remainder:
    """What is still to place, and what may still be spent on it."""

    left: Ints
    limits: Floats
    most_bins: int
    wanted_bins: int


@dataclass(frozen=True)
class LpSolution:
    # What the solver minimises: the price, scaled, with the penalties for its slack variables.
    cost: float
    price: float
    left_out: float
    # How many of each pattern.
    amounts: Floats
    # What one more of each item would add to the cost.
    dual: Floats
    # Each bin's price with what it takes of the scarce limits.
    full_cost: Floats


class LpRelaxation:
    def __init__(self, finder: PatternFinder, remainder: Remainder) -> None:
        self._finder = finder
        self._items = np.flatnonzero(remainder.left)
        self._seen: set[bytes] = set()
        self.patterns = Patterns(np.zeros(0, dtype=np.int64), np.zeros((0, len(remainder.left)), dtype=np.int64))
        self.cost = bin_costs(finder)
        # Limits come in bytes as well as in nodes, and the solver wants its numbers of one size.
        scale = np.maximum(finder.usage.max(axis=0), 1)
        self._usage = np.hstack([finder.usage / scale, np.ones((len(self.cost), 2))])
        limits = [*remainder.limits / scale, remainder.most_bins, remainder.wanted_bins]

        self._solver = highspy.Highs()  # type: ignore[no-untyped-call]
        for option, value in _SOLVER_OPTIONS.items():
            self._solver.setOptionValue(option, value)
        items, nothing = len(self._items), np.zeros(0, dtype=np.int32)
        lower = np.concatenate([remainder.left[self._items], np.full(len(limits), -np.inf)])
        upper = np.concatenate([np.full(items, np.inf), limits])
        self._solver.addRows(len(lower), lower, upper, 0, nothing, nothing, np.zeros(0))
        # Two kinds of slack keep the program feasible: passing the wanted number of bins, and leaving an item out.
        slack = np.zeros((items + 1, len(lower)))
        slack[np.arange(items), np.arange(items)] = 1
        slack[items, -1] = -1
        dearest = self.cost.max()
        self._add_columns(np.append(np.full(items, 8 * dearest), 2 * dearest), slack)

    def add(self, patterns: Patterns) -> int:
        """Adds those that are new, and says how many were."""
        fresh = []
        for row, (at, counts) in enumerate(zip(patterns.bins, patterns.counts[:, self._items], strict=True)):
            key = at.tobytes() + counts.tobytes()
            if key not in self._seen and counts.any():
                self._seen.add(key)
                fresh.append(row)
        new = patterns[np.array(fresh, dtype=np.int64)]
        self._add_columns(self.cost[new.bins], np.hstack([new.counts[:, self._items], self._usage[new.bins]]))
        self.patterns += new
        return len(new)

    def solve(self) -> LpSolution:
        self._solver.run()
        info, solution, items = self._solver.getInfo(), self._solver.getSolution(), len(self._items)
        self._finder.work += (max(0, info.simplex_iteration_count) + 10) * (len(self.patterns) + 10 * items)
        duals, dual = np.array(solution.row_dual), np.zeros(self.patterns.counts.shape[1])
        dual[self._items] = np.maximum(duals[:items], 0)
        full_cost = self.cost - self._usage @ np.minimum(duals[items:], 0)
        values = np.array(solution.col_value)
        amounts = values[items + 1 :]
        price, left_out = float(amounts @ self._finder.price[self.patterns.bins]), float(values[:items].sum())
        return LpSolution(info.objective_function_value, price, left_out, amounts, dual, full_cost)

    def _add_columns(self, costs: Floats, matrix: Floats) -> None:
        columns, rows = np.nonzero(matrix)
        starts = np.searchsorted(columns, np.arange(len(costs))).astype(np.int32)
        bounds = np.zeros(len(costs)), np.full(len(costs), np.inf)
        values = matrix[columns, rows]
        self._solver.addCols(len(costs), costs, *bounds, len(rows), starts, rows.astype(np.int32), values)


def bin_costs(finder: PatternFinder) -> Floats:
    """Prices in units of the cheapest bin that is not free."""
    paid = finder.price[finder.price > 0]
    unit = max(paid.min(), paid.max() / 1e4) if len(paid) else 1.0
    return np.asarray(finder.price / unit + _PER_BIN)


class LpRounder:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.finder = PatternFinder(problem)
        self._known = Patterns(np.zeros(0, dtype=np.int64), np.zeros((0, len(problem.items)), dtype=np.int64))
        self._dual = self.finder.estimate_duals(bin_costs(self.finder))
        self._full_cost = bin_costs(self.finder)
        self.first: LpSolution | None = None

    def complete(self, kept: list[Load], work: int) -> list[Load]:
        """Returns the kept loads and more for the items that they leave, found within about this much work."""
        loads, until = list(kept), self.finder.work + work
        remainder = self._remainder(loads)
        known = self._known
        while len(bins := self._affordable(remainder)):
            is_first = self.first is None
            relaxation = LpRelaxation(self.finder, remainder)
            relaxation.add(self.finder.single_item(remainder.left, bins))
            usable = known[np.isin(known.bins, bins)]
            clipped = Patterns(usable.bins, np.minimum(usable.counts, remainder.left))
            full_cost = np.where(np.isin(np.arange(len(self._full_cost)), bins), self._full_cost, np.inf)
            relaxation.add(self.finder.cheapest_bins(clipped, full_cost))
            if is_first:
                relaxation.add(self.finder.search(self._dual, remainder.left, bins, 1 / self._full_cost[bins]))
            share = (until - self.finder.work) // (2 if is_first else 6)
            solution = self._improve(relaxation, remainder, bins, self._rounds(remainder), share)
            known = _promising(relaxation.patterns, solution)
            if is_first:
                self.first, self._known, self._full_cost = solution, known, solution.full_cost
            bought = self._round(relaxation.patterns, solution, remainder)
            if not bought:
                break
            loads += bought
            if np.count_nonzero(remainder.left) > _MANY_ITEMS:
                fractional = np.bincount(relaxation.patterns.bins, solution.amounts, len(solution.full_cost))
                taken = np.bincount([load.bin for load in bought], minlength=len(solution.full_cost))
                loads = self._buy_greedily(loads, solution, (_GREEDY_STRIDE * fractional).astype(np.int64) - taken)
            remainder = self._remainder(loads)
        return loads

    def _rounds(self, remainder: Remainder) -> int:
        """Returns how many searches a step gets. The last few bins of a large packing hardly move its price."""
        if self.first is None:
            return _FIRST_ROUNDS
        whole = np.array([item.count for item in self._problem.items]) @ self.first.dual
        return _LATER_ROUNDS if remainder.left @ self.first.dual > _SMALL_SHARE * whole else 1

    def _improve(
        self, relaxation: LpRelaxation, remainder: Remainder, bins: Ints, rounds: int, work: int
    ) -> LpSolution:
        until = self.finder.work + work
        solution = relaxation.solve()
        costs, guide = [solution.cost], solution.dual if self.first else self._dual
        odds = np.ones(len(bins))
        for _ in range(rounds):
            guide = 0.5 * guide + 0.5 * solution.dual
            found = self.finder.search(guide, remainder.left, bins, odds)
            gain = found.counts @ solution.dual / solution.full_cost[found.bins]
            best = np.zeros(len(solution.full_cost))
            np.maximum.at(best, found.bins, found.counts @ guide / solution.full_cost[found.bins])
            odds = (best[bins] / max(best.max(), 1e-12)) ** 8 + 0.02
            order = np.argsort(-gain, kind="stable")
            if relaxation.add(found[order[gain[order] > 1.001][: 30 + 2 * np.count_nonzero(remainder.left)]]):
                solution = relaxation.solve()
            costs.append(solution.cost)
            if self.finder.work > until or (len(costs) > 3 and costs[-4] < costs[-1] * 1.002):
                break
        return solution

    def _round(self, patterns: Patterns, solution: LpSolution, remainder: Remainder) -> list[Load]:
        whole = np.floor(solution.amounts + 1e-6).astype(np.int64)
        order = np.argsort(-solution.amounts, kind="stable")
        if whole.any():
            rows = np.repeat(order, whole[order])
        else:
            rows = order[solution.amounts[order] > 1e-6][: max(1, int(_STRIDE * solution.amounts.sum()))]
        return self._buy(patterns[rows], remainder)

    def _buy_greedily(self, loads: list[Load], solution: LpSolution, quotas: Ints) -> list[Load]:
        """Adds loads chosen by the duals alone. With many kinds of item, the program is slow and sure of little.

        Each kind of bin has a quota, so that the purchases keep the solution's proportions and stay within its limits.
        """
        loads = list(loads)
        for _ in range(_GREEDY_SEARCHES):
            remainder = self._remainder(loads)
            bins = np.intersect1d(self._affordable(remainder), np.flatnonzero(quotas > 0))
            if not len(bins):
                break
            found = self.finder.search(solution.dual, remainder.left, bins, np.ones(len(bins)))
            gain = found.counts @ solution.dual / solution.full_cost[found.bins]
            order = np.argsort(-gain, kind="stable")
            for load in self._buy(found[order[gain[order] > _FAIR_GAIN]], remainder):
                if quotas[load.bin] > 0:
                    quotas[load.bin] -= 1
                    loads.append(load)
        return loads

    def _buy(self, patterns: Patterns, remainder: Remainder) -> list[Load]:
        """Returns a load for each pattern in turn whose items are all unplaced, and whose bin the limits allow."""
        left, limits, loads = remainder.left.copy(), remainder.limits.copy(), list[Load]()
        for at, counts in zip(patterns.bins.tolist(), patterns.counts, strict=True):
            if len(loads) < remainder.most_bins and (counts <= left).all() and (self.finder.usage[at] <= limits).all():
                left -= counts
                limits -= self.finder.usage[at]
                loads.append(Load(at, tuple((int(item), int(counts[item])) for item in np.flatnonzero(counts))))
        return loads

    def _remainder(self, loads: list[Load]) -> Remainder:
        problem = self._problem
        left = np.array([item.count for item in problem.items])
        for load in loads:
            for item, count in load.counts:
                left[item] -= count
        used = self.finder.usage[[load.bin for load in loads]].sum(axis=0)
        limits = np.array(problem.limits, dtype=np.float64) - used
        # Rounding a large packing takes a bin or two more than its solution, so the program aims a little lower.
        wanted = problem.wanted_bins - problem.wanted_bins // _BINS_PER_SPARE
        return Remainder(left, limits, problem.most_bins - len(loads), max(0, wanted - len(loads)))

    def _affordable(self, remainder: Remainder) -> Ints:
        useful = self.finder.alone[:, remainder.left > 0].any(axis=1)
        return np.flatnonzero(useful & (self.finder.usage <= remainder.limits).all(axis=1) & (remainder.most_bins > 0))


def _promising(patterns: Patterns, solution: LpSolution) -> Patterns:
    gain = patterns.counts @ solution.dual / solution.full_cost[patterns.bins] + (solution.amounts > 0)
    return patterns[np.argsort(-gain, kind="stable")[: 100 + 5 * np.count_nonzero(solution.dual)]]


def search(problem: Problem, *, thorough: bool) -> list[Load]:
    rounder = LpRounder(problem)
    best = rounder.complete([], max(_WORK, _WORK_PER_ITEM * len(problem.items)))
    solution, chance = rounder.first, random.Random(0)
    until, failures = rounder.finder.work + _WORK, 0
    for _ in range(_MOST_REPACKS):
        if solution is None or failures == _PATIENCE or rounder.finder.work > until:
            break
        cheap_enough = not thorough or problem.price(best) <= solution.price * _NEAR_ENOUGH
        if cheap_enough and _keeps_up(problem, best, solution):
            break
        floor = 0.2 * solution.full_cost.min()
        wasteful_first = sorted(best, key=lambda load: -(_waste(load, solution) + floor) * chance.random())
        other = rounder.complete(wasteful_first[chance.randint(3, 10) :], _REPACK_WORK)
        failures = 0 if problem.rank(other) < problem.rank(best) else failures + 1
        best = min(other, best, key=problem.rank)
    small = len(best) <= _FEW_BINS and len(problem.items) <= _FEW_ITEMS
    if thorough and small and solution and problem.price(best) > solution.price * _NEAR_ENOUGH > 0:
        cheaper = cheaper_packing(problem, solution.price / _NEAR_ENOUGH, problem.price(best))
        return min(best, cheaper or best, key=problem.rank)
    return best


def _keeps_up(problem: Problem, loads: list[Load], solution: LpSolution) -> bool:
    """Whether rounding to whole bins has neither left out more items nor used more of the bins beyond those wanted."""
    placed = sum(count for load in loads for _, count in load.counts)
    left_out = sum(item.count for item in problem.items) - placed
    most_bins = max(problem.wanted_bins, solution.amounts.sum())
    return left_out < solution.left_out + 0.999 and len(loads) < most_bins + 0.999


def _waste(load: Load, solution: LpSolution) -> float:
    value = sum(solution.dual[item] * count for item, count in load.counts)
    return max(0.0, float(solution.full_cost[load.bin] - value))
