"""Which underused nodes go, and what takes their pods."""

import random
from dataclasses import replace
from datetime import timedelta

import pytest

from domain.disruption.candidates import find_candidates
from domain.disruption.loop_guard import with_move
from domain.disruption.search import propose
from domain.explain.why_kept import why_kept
from domain.state.learned import State
from domain.state.options import SchedulingOptions
from tests.domain.disruption.scenes import (
    OPTIONS,
    PROTECTED,
    STANDARD,
    decided,
    drifted,
    machine,
    move,
    pool,
    proposed,
    running,
    with_pods,
)
from tests.domain.scheduling.builders import away_from, near
from tests.support.objects import NOW, claim, cluster, daemon_set, node, pod, taint

LARGE = ("g6-standard-8", "3", "2Gi")


def why(made, name="a"):
    return why_kept(name, made, State(), OPTIONS)


def test_r9_a_large_node_is_split():
    made = cluster(pool(), machine("a", *LARGE, count=2), daemon_set())

    assert move(made) == ("Underutilized", ["a"], ["g6-standard-4"] * 2)


def test_nodes_that_save_nothing_alone_are_merged():
    made = cluster(
        pool(plans=["g6-standard-4", "g7-highmem-1"]), *(machine(n, cpu="500m", memory="6Gi") for n in "abc")
    )

    assert move(made) == ("Underutilized", ["a", "b", "c"], ["g7-highmem-1"])
    assert "with those of 2 other nodes would save $0.126/hour" in why(made)


def test_a_node_at_its_best_price_stays_and_says_so():
    made = cluster(pool(), machine("a", cpu="3"))

    expected = "there is no cheaper place for its pods: they would need g6-standard-4, at $0.072/hour"
    assert propose(made, find_candidates(made, State()), OPTIONS).unconsolidatable == {"a": expected}
    assert why(made) == expected


def test_16_pods_may_move_to_a_node_that_is_not_managed():
    assert move(cluster(pool(), machine("a", cpu="3"), node("other"))) == ("Underutilized", ["a"], [])


def test_of_two_equal_savings_the_one_with_fewer_evictions_comes_first():
    crowded, sparse = machine("a", "g6-standard-8", "250m", count=28), machine("b", "g6-standard-8", "3500m", count=2)

    assert move(cluster(pool(budgets=[{"nodes": "1"}]), crowded, sparse))[1] == ["b"]


def test_34_a_pod_that_can_never_run_does_not_block():
    assert move(cluster(pool(), machine("a", *LARGE), pod("huge", "500")))[1] == ["a"]


def test_34_a_running_pod_that_would_turn_pending_blocks():
    made = cluster(pool(), machine("a", "g6-standard-8", labels={"x": "y"}), running("a", nodeSelector={"x": "y"}))

    assert move(made) is None
    assert "would have nowhere to go" in why(made)


def test_34_a_running_pod_that_would_land_on_a_starting_node_blocks():
    made = cluster(pool(), machine("a", *LARGE), claim("starting"))

    assert move(made) is None
    assert "starting, which is not ready yet" in why(made)


def test_a_node_that_cannot_move_does_not_keep_the_others_from_merging():
    pinned = [*machine("a", "g7-highmem-1", labels={"x": "y"}), *running("a", "1900m", nodeSelector={"x": "y"})]
    others = [machine(name, cpu="500m", memory="6Gi") for name in "bcd"]

    assert move(cluster(pool(plans=["g6-standard-4", "g7-highmem-1"]), pinned, *others))[1] == ["b", "c", "d"]


def test_in_a_large_cluster_every_node_gets_its_turn():
    def full(name, **more):
        return [*machine(name, "g6-standard-2"), *running(name, "100m", count=20, **more)]

    guest = full("z", tolerations=[{"key": "guests", "operator": "Exists"}])
    nodes = [full(f"n{number:02}") for number in range(60)]
    made = cluster(pool(plans=["g6-standard-2"]), *nodes, guest, node("other", taints=[taint("guests")]))

    moves = [move(replace(made, now=NOW + timedelta(minutes=minutes))) for minutes in (0, 5)]

    assert ("Underutilized", ["z"], []) in moves


def test_a_node_that_a_pending_pod_is_about_to_land_on_stays():
    made = cluster(pool(), machine("a"), pod())

    assert move(made) is None
    assert "about to be scheduled" in why(made)


def test_pods_do_not_move_to_a_node_inside_its_consolidate_after():
    def with_other_since(minutes):
        other = machine("b", cpu="3", since=NOW - timedelta(minutes=minutes))
        return cluster(pool(after="5m"), machine("a", "g6-standard-2", "500m"), other)

    assert move(with_other_since(6)) == ("Underutilized", ["a"], [])
    assert move(with_other_since(4)) is None


def test_pods_that_keep_apart_are_not_merged():
    nodes = [[*machine(name, "g6-standard-2"), *running(name, affinity=away_from("web"))] for name in "ab"]

    assert move(cluster(pool(), *nodes)) is None


def test_replacements_keep_to_the_limits_and_the_cap_on_nodes():
    large = machine("a", *LARGE, count=2)

    assert move(cluster(pool(limits={"nodes": "1"}), large))[2] == ["g6-standard-6"]
    assert move(cluster(pool(), large), SchedulingOptions(max_nodes=1)) is None


def test_balanced_refuses_a_small_saving_for_many_evictions():
    # The move saves a tenth of the pool's price, and moves 31 of its 47 parts of cost.
    full = [machine(f"full{number}", cpu="4") for number in range(8)]
    crowded = machine("a", "g6-standard-6", "100m", count=30)
    balanced = cluster(pool(policy="Balanced"), crowded, *full)

    assert move(cluster(pool(), crowded, *full))[1] == ["a"]
    assert move(balanced) is None
    assert "scores 0.15" in why(balanced)
    assert move(cluster(pool(policy="Balanced"), machine("a", "g6-standard-6", "3"), *full))[1] == ["a"]


def test_a_budget_that_holds_a_saving_back_is_named_with_its_end():
    freeze = {"nodes": "0", "schedule": "0 10 * * *", "duration": "12h"}
    made = cluster(pool(budgets=[freeze]), machine("a", *LARGE))

    assert move(made) is None
    assert why(made).startswith("moving its pods would save $0.216/hour, but the budget of NodePool default")
    assert why(made).endswith("until 2026-01-05T22:00:00Z")


def test_pools_that_could_share_pods_make_one_move_at_a_time_and_others_go_ahead():
    def after_first_move(taints):
        pools = [pool(name, taints=taints(name)) for name in "ab"]
        nodes = [machine(name, "g6-standard-8", pool=name, taints=taints(name)) for name in "ab"]
        pods = [running(name, "3500m", count=2, tolerations=[{"key": name, "operator": "Exists"}]) for name in "ab"]
        first = cluster([pools[0], pool("b", taints=taints("b"), after="Never")], *nodes, *pods)
        return move(replace(decided(first, "launching")[1], node_pools=pools))

    assert after_first_move(lambda _: []) is None
    assert after_first_move(lambda name: [taint(name)])[1] == ["b"]


def test_two_decisions_never_count_on_the_same_room():
    made = cluster(pool(after="Never"), drifted("a", cpu="3"), drifted("b", cpu="3"), machine("spare"))

    assert move(made) == ("Drifted", ["a"], [])
    assert move(decided(made, "validating")[1]) is None
    assert move(decided(made, "launching")[1]) == ("Drifted", ["b"], ["g6-standard-4"])


def test_room_that_a_decision_counts_on_is_not_removed_as_empty():
    made = cluster(pool(after="Never"), drifted("a", cpu="3"), machine("spare"))

    assert move(replace(decided(made, "launching")[1], node_pools=[pool()])) is None


def test_moves_that_keep_saving_nothing_rest_until_the_load_changes():
    def attempt(streak, name, extra=()):
        made = with_pods(cluster(pool(), machine(name, *LARGE)), extra)
        return with_move(streak, proposed(made), made)

    called_off = attempt(attempt(attempt(None, "a"), "a"), "a")
    undone_by_landing = attempt(attempt(attempt(None, "a"), "b"), "c")

    assert not called_off.tripped
    assert attempt(undone_by_landing, "c").tripped
    assert not attempt(undone_by_landing, "c", running("c", app="new")).tripped


def test_s8_nodes_whose_type_the_result_needs_are_kept_and_only_the_last_one_is_exchanged():
    full = [machine(f"full{number}", cpu="1900m", count=2) for number in range(19)]

    assert move(cluster(pool(), *full, machine("last", cpu="1500m"))) == ("Underutilized", ["last"], ["g6-standard-2"])


@pytest.mark.parametrize("seed", range(6))
def test_no_move_buys_the_instance_type_of_a_node_that_it_deletes(seed):
    rng = random.Random(seed)
    sizes = [(rng.choice(STANDARD[:3]), f"{rng.randint(2, 9)}00m") for _ in range(14)]
    nodes = [
        machine(f"n{at}", plan, cpu, count=2 if plan == STANDARD[0] else 4) for at, (plan, cpu) in enumerate(sizes)
    ]

    found = proposed(cluster(pool(), *nodes))

    bought = {each.instance_type.name for each in found.launches}
    assert bought.isdisjoint(each.claim.instance_type for each in found.candidates)


def test_a_move_that_buys_must_repay_the_first_hour_and_the_overlap_in_time():
    made = cluster(pool(), machine("a", cpu="1500m"))

    def within(minutes):
        return SchedulingOptions(consolidation_payback=timedelta(minutes=minutes))

    # $0.036 for the new node's hour and $0.007 for six more minutes of the old one, against $0.036 an hour.
    assert move(made, within(73)) == ("Underutilized", ["a"], ["g6-standard-2"])
    assert move(made, within(71)) is None
    assert why_kept("a", made, State(), within(60)).endswith("would not repay the $0.043 that the move costs within 1h")
    assert move(cluster(pool(), machine("a", cpu="1500m"), node("other")), within(0)) == ("Underutilized", ["a"], [])


def test_a_pair_moves_although_a_gap_elsewhere_holds_one_of_its_pods():
    pair = [*running("a", "100m", app="cache"), *running("a", "1", affinity=near("cache"))]
    made = cluster(pool(), machine("a", "g6-standard-8"), pair, machine("b", cpu="3500m"))

    assert move(made) == ("Underutilized", ["a"], ["g6-standard-2"])


@pytest.mark.parametrize(
    ("policy", "minutes", "is_counted_on"), [("Never", 10, False), ("Never", 70, True), ("Always", 10, True)]
)
def test_pods_do_not_move_to_a_node_that_only_short_jobs_keep(policy, minutes, is_counted_on):
    other = (
        machine("b", since=NOW - timedelta(minutes=minutes)),
        running("b", "3", meta=PROTECTED, restartPolicy=policy),
    )

    found = move(cluster(pool(), machine("a", "g6-standard-2", "500m"), *other))

    assert found == (("Underutilized", ["a"], []) if is_counted_on else None)
