"""The proven cheapest packing of a few items, in plain Python: the common case needs no solver loaded."""

import itertools
import math

from domain.scheduling.packing.problem import Item, Load, Problem

_MOST_STATES = 1500
_MOST_STEPS = 15_000

_Counts = tuple[int, ...]


def pack_exactly(problem: Problem) -> list[Load] | None:
    """The cheapest loads and of those the fewest, ignoring limits. None when the problem is too large for this."""
    wanted = tuple(item.count for item in problem.items)
    states = math.prod(count + 1 for count in wanted)
    if states > _MOST_STATES:
        return None
    fillings = _full_fillings(problem)
    if states * len(fillings) > _MOST_STEPS:
        return None
    # For each amount of the items: its price, its number of bins, and the filling to start with.
    best: dict[_Counts, tuple[float, int, _Counts]] = {}
    for state in itertools.product(*(range(count + 1) for count in wanted)):
        # Some bin holds the first item that is left, so only the fillings with that item need trying.
        first = next((item for item, count in enumerate(state) if count), 0)
        options = []
        for filling, at in fillings.items():
            if state[first] and filling[first]:
                price, bins, _ = best[_less(state, filling)]
                options.append((round(price + problem.bins[at].price, 9), bins + 1, filling))
        best[state] = min(options, default=(0.0, 0, state))
    loads = []
    while any(wanted):
        filling = best[wanted][2]
        counts = tuple((item, count) for item, count in enumerate(map(min, filling, wanted)) if count)
        loads.append(Load(fillings[filling], counts))
        wanted = _less(wanted, filling)
    return loads


def _less(counts: _Counts, taken: _Counts) -> _Counts:
    return tuple([count - some if count > some else 0 for count, some in zip(counts, taken, strict=True)])


def _full_fillings(problem: Problem) -> dict[_Counts, int]:
    """Each filling that no item could be added to for the same price, with its cheapest bin."""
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
