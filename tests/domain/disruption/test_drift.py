"""Which drifted node is replaced, and by what."""

from dataclasses import replace

from domain.state.options import SchedulingOptions
from tests.domain.disruption.scenes import PROTECTED, decided, drifted, machine, move, pool, reviewed, running
from tests.support.objects import NOW, cluster

ONLY_DRIFT = {"after": "Never"}
STATIC = SchedulingOptions(static_capacity=True)
WITH_DEADLINE = {"terminationGracePeriod": "1h"}


def test_a_drifted_node_is_replaced_at_any_price():
    made = cluster(pool(plans=["g6-standard-8"], **ONLY_DRIFT), machine("a", "g6-standard-2", "1"))

    assert move(made) == ("Drifted", ["a"], ["g6-standard-8"])


def test_32_a_grace_period_lets_drift_take_blocked_pods_and_buys_nothing_for_them():
    pods = [*running("a", "3", meta=PROTECTED), *running("a", "500m", app="free")]

    assert move(cluster(pool(), drifted("a"), pods)) is None
    assert move(cluster(pool(), drifted("a", **WITH_DEADLINE), pods)) == ("Drifted", ["a"], ["g6-standard-2"])


def test_32_a_grace_period_never_helps_consolidation():
    assert move(cluster(pool(), machine("a", "g6-standard-8", **WITH_DEADLINE), running("a", meta=PROTECTED))) is None


def test_36_a_drifted_node_whose_pods_cannot_move_is_passed_over():
    stuck = running("a", nodeSelector={"only": "here"})

    assert move(cluster(pool(**ONLY_DRIFT), drifted("a", labels={"only": "here"}), stuck, drifted("b", cpu="3")))[
        1
    ] == ["b"]


def test_36_a_decision_whose_replacement_is_gone_keeps_the_old_node():
    decision, made = decided(cluster(pool(**ONLY_DRIFT), drifted("a", cpu="3")), "launching")

    assert reviewed(decision, made).keep == ("a",)
    assert reviewed(decision, replace(made, node_claims=made.node_claims[:1]), committed=True).keep == ()


def test_pools_take_turns():
    pools = [pool(name, **ONLY_DRIFT) for name in "ab"]
    made = cluster(pools, *(drifted(f"{name}{number}", cpu="3", pool=name) for name in "ab" for number in range(3)))
    renewed = machine("a9", cpu="3", pool="a", meta={"creationTimestamp": NOW})

    assert move(made)[1] == ["a0"]
    assert move(decided(made, "launching")[1])[1] == ["b0"]
    assert move(cluster(pools, made.node_claims, made.nodes, made.pods, renewed))[1] == ["b0"]


def static(replicas=3, **more):
    return cluster(pool(replicas=replicas, **more), *(drifted(name, cpu="3") for name in "abc"))


def test_a_static_pool_is_replaced_one_for_one_within_its_budget_and_its_limit():
    assert move(static(budgets=[{"nodes": "2"}]), STATIC) == ("Drifted", ["a", "b"], ["g6-standard-2"] * 2)
    assert move(static(limits={"nodes": "4"}), STATIC) == ("Drifted", ["a"], ["g6-standard-2"])
    assert move(static(limits={"nodes": "3"}), STATIC) is None
    assert move(static(), replace(STATIC, max_nodes=3)) is None


def test_a_static_pool_shrinks_before_it_is_replaced():
    assert move(static(replicas=2), STATIC) is None


def test_a_static_replacement_stands_whatever_the_pods():
    assert reviewed(*decided(static(), options=STATIC), STATIC).keep == ("a", "b", "c")
