"""Chooses the cheapest bins: exactly and without loading a solver for a few items, by a bounded search for more."""

import itertools
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from domain.scheduling.packing.problem import Item, Load, Problem

# How many of the cheapest bins are tried two by two in a larger one.
_MERGE_CANDIDATES = 40

# The quick packing takes time for each item, and column generation for each kind. With many kinds of few copies, the
# former is tried first, and is kept if its price is this near to its bound.
_MANY_KINDS = 30
_FEW_COPIES = 20
_NEAR_ENOUGH = 1.035
_ROUGHLY = 1.22

_MOST_STATES = 1500
_MOST_STEPS = 15_000

_Counts = tuple[int, ...]


def pack(problem: Problem, *, thorough: bool = True) -> list[Load]:
    """The cheapest loads found that place as many items as the limits allow.

    Without `thorough` the search stops at its first answer, which is quicker and can be a little dearer.
    """
    if problem.most_bins <= 0:
        return []
    kept = _undominated(problem)
    return [Load(kept[load.bin], load.counts) for load in _pack(_with_bins(problem, kept), thorough)]


def _pack(problem: Problem, thorough: bool) -> list[Load]:
    loads = pack_exactly(problem)
    if loads is not None and problem.within_limits(loads) and len(loads) <= max(1, problem.wanted_bins):
        return loads
    # Loading numpy and HiGHS takes longer than most rounds do.
    from domain.scheduling.packing.column_generation import search
    from domain.scheduling.packing.fluid import pack_as_fluid

    kinds, count = len(problem.items), sum(item.count for item in problem.items)
    fluid = pack_as_fluid(problem) if kinds > _MANY_KINDS and count <= _FEW_COPIES * kinds else None
    if fluid is None:
        return _merged(problem, search(problem, thorough=thorough))
    near = problem.price(fluid.loads) <= fluid.least_price * (_NEAR_ENOUGH if thorough else _ROUGHLY)
    if near and len(fluid.loads) <= max(problem.wanted_bins, fluid.least_bins):
        return _merged(problem, fluid.loads)
    return _merged(problem, min(search(problem, thorough=thorough), fluid.loads, key=problem.rank))


def _merged(problem: Problem, loads: list[Load]) -> list[Load]:
    """The loads with pairs of them in one bin wherever that costs no more."""
    waiting = sorted(loads, key=lambda load: problem.bins[load.bin].price)
    done: list[Load] = []
    together = cache(partial(_together, problem, cache(problem.size_of)))
    while waiting and len(done) < _MERGE_CANDIDATES:
        load = waiting.pop(0)
        for position, other in enumerate(waiting[:_MERGE_CANDIDATES]):
            both = together(load, other)
            if both and problem.within_limits([*done, *waiting[:position], both, *waiting[position + 1 :]]):
                waiting[position] = both
                break
        else:
            done.append(load)
    return done + waiting


def _together(problem: Problem, size_of: Callable[[Load], list[int]], one: Load, other: Load) -> Load | None:
    budget, size = problem.price([one, other]), list(map(int.__add__, size_of(one), size_of(other)))
    for at in problem.by_price:
        if problem.bins[at].price > budget + 1e-9:
            break
        # The totals rule out most bins, far more quickly than trying each item.
        if all(map(int.__le__, size, problem.bins[at].room)):
            counts = Counter(dict(one.counts)) + Counter(dict(other.counts))
            if problem.fits(at, counts):
                return Load(at, tuple(sorted(counts.items())))
    return None


def _undominated(problem: Problem) -> list[int]:
    """The bins that no other matches in every way. Of two at one price the roomier is kept, as slack is free."""
    bins = problem.bins
    takes = [{index for index, item in enumerate(problem.items) if at in item.bins} for at in range(len(bins))]
    kept: list[int] = []
    for at in sorted(problem.by_price, key=lambda at: (bins[at].price, [-free for free in bins[at].room])):
        if not any(
            takes[other] >= takes[at]
            and all(map(int.__ge__, bins[other].room, bins[at].room))
            and all(map(int.__le__, bins[other].usage, bins[at].usage))
            for other in kept
        ):
            kept.append(at)
    return kept


def _with_bins(problem: Problem, kept: list[int]) -> Problem:
    items = [
        replace(item, bins=frozenset(new for new, old in enumerate(kept) if old in item.bins)) for item in problem.items
    ]
    return replace(problem, bins=tuple(problem.bins[at] for at in kept), items=tuple(items))


def pack_exactly(problem: Problem) -> list[Load] | None:
    """The cheapest loads and of those the fewest, ignoring limits. None when the problem is too large for this."""
    wanted = tuple(item.count for item in problem.items)
    states = math.prod(count + 1 for count in wanted)
    if states > _MOST_STATES:
        return None
    patterns = _maximal_patterns(problem)
    if states * len(patterns) > _MOST_STEPS:
        return None
    # For each amount of the items: its price, its number of bins, and the pattern to start with.
    best: dict[_Counts, tuple[float, int, _Counts]] = {}
    for state in itertools.product(*(range(count + 1) for count in wanted)):
        # Some bin holds the first item that is left, so only the patterns with that item need trying.
        first = next((item for item, count in enumerate(state) if count), 0)
        options = []
        for pattern, at in patterns.items():
            if state[first] and pattern[first]:
                price, bins, _ = best[_less(state, pattern)]
                options.append((round(price + problem.bins[at].price, 9), bins + 1, pattern))
        best[state] = min(options, default=(0.0, 0, state))
    loads = []
    while any(wanted):
        pattern = best[wanted][2]
        counts = tuple((item, count) for item, count in enumerate(map(min, pattern, wanted)) if count)
        loads.append(Load(patterns[pattern], counts))
        wanted = _less(wanted, pattern)
    return loads


def _less(counts: _Counts, taken: _Counts) -> _Counts:
    return tuple([count - some if count > some else 0 for count, some in zip(counts, taken, strict=True)])


def _maximal_patterns(problem: Problem) -> dict[_Counts, int]:
    """Each pattern that no item could be added to for the same price, with its cheapest bin."""
    cheapest: dict[_Counts, int] = {}
    for at in problem.by_price:
        partial: list[tuple[_Counts, tuple[int, ...]]] = [((), problem.bins[at].room)]
        for item in problem.items:
            partial = [
                ((*counts, count), item.leaves(room, count))
                for counts, room in partial
                for count in range(1 + (item.copies(room) if _may_join(item, at, counts) else 0))
            ]
        for counts, _ in partial:
            cheapest.setdefault(counts, at)

    def can_take_more(counts: _Counts, at: int) -> bool:
        larger = ((*counts[:item], count + 1, *counts[item + 1 :]) for item, count in enumerate(counts))
        return any(more in cheapest and problem.bins[cheapest[more]].price <= problem.bins[at].price for more in larger)

    return {counts: at for counts, at in cheapest.items() if not can_take_more(counts, at)}


def _may_join(item: Item, at: int, counts: _Counts) -> bool:
    return at in item.bins and not any(counts[other] for other in item.conflicts if other < len(counts))
