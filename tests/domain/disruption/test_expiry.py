from domain.disruption.drift import drift_of
from domain.explain import notes
from domain.explain.preview import preview
from domain.state.learned import State
from tests.domain.disruption.scenes import OPTIONS, machine, move, pool
from tests.support.objects import cluster

GRACEFUL = {"annotations": {"tenon/expiry": "graceful"}}


def aged(node_pool, expire_after="24h"):
    """Two nodes that are a day old."""
    return cluster(node_pool, *(machine(name, "g6-standard-2", "1500m", expireAfter=expire_after) for name in "ab"))


def test_an_expired_node_is_replaced_first_and_one_at_a_time():
    expired = aged(pool(meta=GRACEFUL, after="Never"))

    assert drift_of(expired.node_claims[0], expired).reason == "Expired"
    assert move(expired) == ("Drifted", ["a"], ["g6-standard-2"])
    assert preview(expired, State(), OPTIONS).removed == {"a": "Drifted", "b": "Drifted"}
    assert "tenon/expiry: graceful" in " ".join(notes.about_claim(expired.node_claims[0], expired))


def test_a_budget_for_drift_holds_an_expired_node():
    assert move(aged(pool(meta=GRACEFUL, after="Never", budgets=[{"nodes": "0", "reasons": ["Drifted"]}]))) is None


def test_no_node_drifts_early_or_without_the_annotation():
    assert move(aged(pool(meta=GRACEFUL, after="Never"), "24h1s")) is None
    assert move(aged(pool(meta=GRACEFUL, after="Never"), "Never")) is None
    assert move(aged(pool(after="Never"))) is None
