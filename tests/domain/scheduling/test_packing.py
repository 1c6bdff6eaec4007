"""The packer, against a search of every partition."""

import random
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from domain.scheduling.packing.column_generation import search
from domain.scheduling.packing.few_bins import cheaper_packing
from domain.scheduling.packing.fluid import pack_as_fluid
from domain.scheduling.packing.problem import Bin, Item, Problem
from domain.scheduling.packing.solve import pack
from tests.domain.scheduling.builders import plan, plans
from tests.support.objects import pool, replicas

BINS = (
    Bin(1, (9, 18), (1,)),
    Bin(2, (19, 38), (2,)),
    Bin(4, (39, 78), (4,)),
    Bin(5, (19, 200), (2,)),
    Bin(16, (79, 300), (8,)),
)


def random_problem(seed, kinds, most_copies, *, limit=10**6, most_bins=500):
    rng, items = random.Random(seed), []
    for kind in range(kinds):
        size, setup = (rng.randint(1, 25), rng.randint(1, 60)), (0, rng.choice([0, 0, 9]))
        bins = frozenset(at for at, each in enumerate(BINS) if size[0] <= each.room[0] and size[1] + 9 <= each.room[1])
        conflicts_with = frozenset({1 - kind} if kind < 2 else ())
        items.append(Item(rng.randint(1, most_copies), size, setup, rng.choice([1, 99, 99]), bins, conflicts_with))
    return Problem(BINS, tuple(items), (limit,), most_bins, most_bins)


def holds(problem, at, counts):
    items = [(problem.items[kind], count) for kind, count in counts.items()]
    return all(
        at in item.bins and count <= item.most and not item.conflicts & counts.keys() for item, count in items
    ) and all(
        sum(item.size[axis] * count + item.setup[axis] for item, count in items) <= BINS[at].room[axis]
        for axis in (0, 1)
    )


def partitions(things):
    if not things:
        yield []
        return
    for rest in partitions(things[1:]):
        yield [[things[0]], *rest]
        for at in range(len(rest)):
            yield [*rest[:at], [things[0], *rest[at]], *rest[at + 1 :]]


def cheapest(problem):
    def price(part):
        return min((each.price for at, each in enumerate(BINS) if holds(problem, at, Counter(part))), default=1e9)

    things = [kind for kind, item in enumerate(problem.items) for _ in range(item.count)]
    return min((sum(map(price, parts)), len(parts)) for parts in partitions(things))


def packed(problem, loads):
    assert all(holds(problem, load.bin, dict(load.counts)) for load in loads)
    return sum((Counter(dict(load.counts)) for load in loads), Counter())


@pytest.mark.parametrize("seed", range(20))
def test_a_few_items_get_the_cheapest_bins_and_of_those_the_fewest(seed):
    problem = random_problem(seed, 3, 2)

    loads = pack(problem)

    assert packed(problem, loads) == {kind: item.count for kind, item in enumerate(problem.items)}
    assert (problem.price(loads), len(loads)) == cheapest(problem)


def test_the_search_comes_close_to_the_proven_cheapest():
    problems = [random_problem(seed, 4, 4) for seed in range(15)]

    found = sum(problem.price(search(problem, thorough=True)) for problem in problems)

    assert found <= 1.02 * sum(problem.price(pack(problem)) for problem in problems)


@pytest.mark.parametrize("seed", range(4))
def test_many_items_are_each_placed_once(seed):
    problem = random_problem(seed, 15, 12)

    assert packed(problem, pack(problem)) == {kind: item.count for kind, item in enumerate(problem.items)}


@pytest.mark.parametrize("seed", range(4))
def test_limits_are_used_up_and_never_passed(seed):
    by_usage, by_count = random_problem(seed, 8, 20, limit=21), random_problem(seed, 8, 20, most_bins=3)

    used, counted = pack(by_usage), pack(by_count)

    assert packed(by_usage, used)
    assert packed(by_count, counted)
    assert (18 <= sum(BINS[load.bin].usage[0] for load in used) <= 21, len(counted)) == (True, 3)


def test_two_small_nodes_beat_one_dear_one_and_at_equal_price_one_beats_two():
    standard = pool(plans=["g6-standard-2", "g6-standard-4", "g6-standard-8"])

    assert plans(plan(standard, replicas("web", 2, "3"))) == ["g6-standard-4"] * 2
    assert plans(plan(standard, replicas("web", 2, "2"))) == ["g6-standard-4"]


def test_a_few_pods_are_planned_without_loading_a_solver():
    script = f"from {__name__.rpartition('.')[0]}.builders import plan; from tests.support.objects import replicas; "
    script += "import sys; print(len(plan(replicas('web', 5, '1')).launches) > 0, 'numpy' in sys.modules)"

    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[3], capture_output=True, text=True)

    assert done.stdout == "True False\n", done.stderr


def small_items(seed, **limits):
    problem = random_problem(seed, 60, 3, **limits)
    shrunk = (
        replace(each, size=(1 + each.size[0] // 5, 1 + each.size[1] // 6), setup=(0, 0)) for each in problem.items
    )
    return replace(problem, items=tuple(replace(each, most=99, bins=frozenset(range(len(BINS)))) for each in shrunk))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("most_bins", [500, 6])
def test_many_small_items_are_packed_near_their_bound_and_within_limits(seed, most_bins):
    problem = small_items(seed, most_bins=most_bins)

    found = pack_as_fluid(problem)

    assert packed(problem, found.loads) == {kind: item.count for kind, item in enumerate(problem.items)}
    assert len(found.loads) <= most_bins
    assert found.least_price <= problem.price(found.loads) <= (1.05 if most_bins > 6 else 1.15) * found.least_price


@pytest.mark.parametrize("seed", range(3))
def test_the_quick_packing_keeps_every_rule_of_large_items_too(seed):
    problem = random_problem(seed, 40, 2)

    assert packed(problem, pack_as_fluid(problem).loads) == {at: item.count for at, item in enumerate(problem.items)}


def test_small_items_beyond_a_limit_are_left_out():
    problem = small_items(0, limit=10)

    loads = pack(problem)

    assert problem.within_limits(loads)
    assert 0 < packed(problem, loads).total() < sum(item.count for item in problem.items)


def test_a_few_bins_are_recombined_where_rounding_misses_the_cheapest():
    # Both bins must be filled to the brim, which only 3 + 3 + 3 and 5 + 4 do.
    items = tuple(Item(count, (size, 1), (0, 0), 99, frozenset({0})) for size, count in ((3, 3), (5, 1), (4, 1)))
    problem = Problem(BINS[:1], items, (99,), 9, 9)

    loads = cheaper_packing(problem, least_price=1, price=3)

    assert sorted(load.counts for load in loads) == [((0, 3),), ((1, 1), (2, 1))]
    assert cheaper_packing(problem, least_price=1, price=2) is None


@pytest.mark.parametrize("seed", range(8))
def test_a_cheaper_packing_of_few_bins_keeps_every_rule(seed):
    problem = random_problem(seed, 4, 2)

    loads = cheaper_packing(problem, least_price=0, price=1000) or pack(problem)

    assert packed(problem, loads) == {kind: item.count for kind, item in enumerate(problem.items)}
