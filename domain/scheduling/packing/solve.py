"""Chooses the bins: exactly for a few items, and by a bounded search for more."""

from collections import Counter
from dataclasses import replace
from functools import cache, partial

from domain.scheduling.packing.exact import pack_exactly
from domain.scheduling.packing.problem import Load, Problem

# How many of the cheapest bins are tried two by two in a larger one.
_MERGE_CANDIDATES = 40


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
    from domain.scheduling.packing.rounding import search

    return _merged(problem, search(problem, thorough=thorough))


def _merged(problem: Problem, loads: list[Load]) -> list[Load]:
    """The loads with pairs of them in one bin wherever that costs no more."""
    waiting = sorted(loads, key=lambda load: problem.bins[load.bin].price)
    done: list[Load] = []
    together = cache(partial(_together, problem))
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


def _together(problem: Problem, one: Load, other: Load) -> Load | None:
    counts = Counter(dict(one.counts)) + Counter(dict(other.counts))
    budget = problem.price([one, other])
    for at in problem.by_price:
        if problem.bins[at].price > budget + 1e-9:
            break
        if problem.holds(at, counts):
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
