"""Looks for a cheaper packing of a few bins, where rounding a linear program misses it most often.

It asks which bins the totals of the items would allow at each lower price, and then whether the items really fit those.
"""

import numpy as np

from domain.scheduling.packing.integer_program import minimize
from domain.scheduling.packing.problem import Load, Problem

_MOST_PRICES_TRIED = 3
# Of the cheapest bin: too little to outweigh a real difference in price.
_TIE_BREAK = 1e-3


def cheaper_packing(problem: Problem, least_price: float, price: float) -> list[Load] | None:
    """Returns loads for all the items that cost from `least_price` to less than `price`, or None if none are found."""
    for _ in range(_MOST_PRICES_TRIED):
        bins = _choose_bins(problem, least_price)
        least_price = sum(problem.bins[at].price for at in bins) * (1 + _TIE_BREAK)
        if not bins or least_price >= price:
            return None
        if loads := _assign(problem, bins):
            return loads
    return None


def _choose_bins(problem: Problem, least_price: float) -> list[int]:
    """Returns the cheapest bins from this price on that hold each total and each kind. Of those, it is the roomiest."""
    items, prices = problem.items, np.array([each.price for each in problem.bins])
    counts = np.array([item.count for item in items])
    wanted = counts @ np.array([item.size for item in items], dtype=np.float64)
    room = np.minimum(np.array([each.room for each in problem.bins], dtype=np.float64), wanted)
    alone = [[item.copies(each.room) * (at in item.bins) for at, each in enumerate(problem.bins)] for item in items]
    usage = np.array([each.usage for each in problem.bins], dtype=np.float64)
    unit = prices[prices > 0].min()
    rows = np.vstack([-room.T, -np.array(alone), -prices / unit, usage.T, np.ones(len(prices))])
    upper = np.array([*-wanted, *-counts, -least_price / unit, *problem.limits, problem.wanted_bins])
    # One large bin takes all that two of half its size do.
    costs = prices / unit + _TIE_BREAK * (1 - (room / np.maximum(wanted, 1)).mean(axis=1))
    amounts = minimize(costs, rows, upper, np.full(len(prices), np.inf), gap=0)
    return [at for at, amount in enumerate(amounts) for _ in range(amount)]


def _assign(problem: Problem, bins: list[int]) -> list[Load] | None:
    """Deals the items out to these bins. Conflicts and setups are not in the program, and are only checked after it."""
    items, counts = problem.items, np.array([item.count for item in problem.items])
    sizes = np.array([item.size for item in items], dtype=np.float64)
    # One variable for each bin and item, bin after bin.
    each_item = np.tile(np.eye(len(items)), len(bins))
    rows = np.vstack([np.kron(np.eye(len(bins)), sizes.T), each_item, -each_item])
    upper = np.array([*(free for at in bins for free in problem.bins[at].room), *counts, *-counts], dtype=np.float64)
    most = [item.copies(problem.bins[at].room) * (at in item.bins) for at in bins for item in items]
    amounts = minimize(np.zeros(len(most)), rows, upper, np.array(most, dtype=np.float64), gap=0)
    contents = [{item: int(n) for item, n in enumerate(row) if n} for row in amounts.reshape(len(bins), -1)]
    loads = [Load(at, tuple(held.items())) for at, held in zip(bins, contents, strict=True) if held]
    fitting = all(problem.fits(load.bin, dict(load.counts)) for load in loads)
    return loads if fitting and amounts.sum() == counts.sum() and problem.within_limits(loads) else None
