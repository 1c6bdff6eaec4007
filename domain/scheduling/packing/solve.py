"""Chooses the bins."""

from dataclasses import replace

from domain.scheduling.packing.problem import Load, Problem


def pack(problem: Problem) -> list[Load]:
    """Fills the bin that gives the most for its price, again and again."""
    left = [item.count for item in problem.items]
    worth = [
        min(problem.bins[at].price / max(1, problem.copies(item, problem.bins[at].room)) for at in item.bins) + 1e-9
        for item in problem.items
    ]
    loads: list[Load] = []
    while any(left) and len(loads) < problem.most_bins:
        options = [_fill(problem, at, left, worth) for at in range(len(problem.bins))]
        options = [load for load in options if load.counts and problem.within_limits([*loads, load])]
        if not options:
            break
        loads.append(min(options, key=lambda x: problem.bins[x.bin].price / sum(worth[i] * n for i, n in x.counts)))
        for item, count in loads[-1].counts:
            left[item] -= count
    return loads


def _fill(problem: Problem, at: int, left: list[int], worth: list[float]) -> Load:
    room, counts = list(problem.bins[at].room), dict[int, int]()
    for index in sorted(range(len(left)), key=lambda each: -worth[each]):
        item = problem.items[index]
        if left[index] and at in item.bins and item.conflicts.isdisjoint(counts):
            count = problem.copies(replace(item, count=left[index]), room)
            if count:
                counts[index] = count
                room = [
                    free - size * count - once for free, size, once in zip(room, item.size, item.setup, strict=True)
                ]
    return Load(at, tuple(sorted(counts.items())))
