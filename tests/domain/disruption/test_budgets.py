"""How many nodes a pool's budgets let go."""

from dataclasses import replace
from datetime import timedelta

import pytest

from domain.disruption.budgets import allowance
from tests.domain.disruption.scenes import TERMINATING, changed, decided, drifted, machine, move, pool
from tests.support.objects import NOW, claim, cluster, opened

# NOW is noon on a Monday.
FREEZE = {"nodes": "0", "schedule": "0 10 * * mon-fri", "duration": "12h"}


def allowed(*budgets, nodes=4, others=()):
    made = cluster(pool(budgets=budgets), *(machine(f"n{number}") for number in range(nodes)), others)
    return allowance(made.node_pools[0], made)


@pytest.mark.parametrize(("amount", "nodes", "left"), [("10%", 1, 1), ("10%", 10, 1), ("10%", 11, 2), ("0%", 5, 0)])
def test_a_percentage_rounds_up(amount, nodes, left):
    assert allowed({"nodes": amount}, nodes=nodes).left("Empty", NOW) == left


def test_the_strictest_budget_for_the_reason_binds():
    budgets = allowed({"nodes": "3"}, {"nodes": "1", "reasons": ["Drifted"]})

    assert (budgets.left("Drifted", NOW), budgets.left("Empty", NOW)) == (1, 3)


def test_a_schedule_holds_from_its_hit_until_just_before_its_end():
    budgets, hour, second = allowed({"nodes": "2"}, FREEZE), timedelta(hours=1), timedelta(seconds=1)
    start, end = NOW - 2 * hour, NOW + 10 * hour

    assert [budgets.left("Empty", at) for at in (start - second, start, end - second, end)] == [2, 0, 0, 2]
    assert budgets.opens_at("Empty", NOW) == end


@pytest.mark.parametrize("budget", [{"nodes": "many"}, {"nodes": "101%"}, {**FREEZE, "schedule": "61 * * * *"}])
def test_a_budget_that_cannot_be_read_allows_nothing(budget):
    budgets = allowed({"nodes": "100%"}, budget)

    assert budgets.left("Empty", NOW) == 0
    assert "budgets[1]" in budgets.problem


def test_33_unready_and_deleting_nodes_use_up_budget_but_never_below_nothing():
    its_claim, its_node = machine("unready")
    busy = [its_claim, changed(its_node, status={"conditions": []}), *machine("deleting", meta=TERMINATING)]

    assert allowed({"nodes": "3"}, others=busy).left("Empty", NOW) == 1
    assert allowed({"nodes": "1"}, others=busy).left("Empty", NOW) == 0


def test_33_starting_and_terminating_machines_are_not_counted_at_all():
    uncounted = [claim("starting"), *opened(claim("going", meta=TERMINATING), "InstanceTerminating")]

    assert allowed({"nodes": "50%"}, others=uncounted).left("Empty", NOW) == 2


def test_a_draining_node_still_uses_up_budget_once_restored_without_its_status():
    _, moving = decided(cluster(pool(budgets=[{"nodes": "1"}]), drifted("a", cpu="3"), drifted("b", cpu="3")), "moving")
    claims = [changed(each, status={"conditions": []}) if each.retiring else each for each in moving.node_claims]

    assert allowance(moving.node_pools[0], replace(moving, node_claims=claims)).left("Drifted", NOW) == 0


def test_each_pool_gives_up_no_more_empty_nodes_than_its_budget():
    pools = [pool("a", budgets=[{"nodes": "2"}]), pool("b", budgets=[FREEZE])]
    nodes = [machine(f"{name}{number}", pool=name) for name in "ab" for number in range(3)]

    assert move(cluster(pools, *nodes)) == ("Empty", ["a0", "a1"], [])
