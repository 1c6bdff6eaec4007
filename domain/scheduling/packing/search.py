"""One dive to a whole packing, then more dives that each repack a few of its most wasteful bins."""

import random

from domain.scheduling.packing.dive import Diver
from domain.scheduling.packing.problem import Load, Problem
from domain.scheduling.packing.relaxation import Mix

# In the units of `Filler.work`, of which a core does some 30 million a second.
_WORK = 30_000_000
_WORK_PER_ITEM = 300_000
_REPACK_WORK = 2_000_000
_MOST_REPACKS = 20
_PATIENCE = 8
# No whole packing is much cheaper than the fractional one, so this close to it there is nothing left to find.
_NEAR_ENOUGH = 1.012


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
