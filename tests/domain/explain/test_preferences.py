"""A plan says what its pods' preferences cost."""

import pytest

from domain.explain.notes import cost_of_preferences
from domain.scheduling.scheduler import plan_provisioning
from domain.state.options import SchedulingOptions
from tests.domain.scheduling.builders import away_from, spread
from tests.support.objects import cluster, pool, replicas

SOFT_SPREAD = {"topologySpreadConstraints": [spread("web", required=False, maxSkew=1)]}


def note(count=6, policy="Respect", **spec):
    state = cluster(pool(plans=["g6-standard-2"]), replicas("web", count, "200m", **spec))
    options = SchedulingOptions(preference_policy=policy)
    return cost_of_preferences(plan_provisioning(state, options), state, options)


@pytest.mark.parametrize("spec", [SOFT_SPREAD, {"affinity": away_from("web", required=False)}])
def test_r7_a_preference_that_buys_five_more_nodes_is_priced(spec):
    assert "cost $0.18 an hour" in note(**spec)
    assert "1 node for $0.036 an hour" in note(**spec)


def test_nothing_is_said_of_hard_rules_or_of_preferences_that_are_free_or_ignored():
    assert note(affinity=away_from("web")) is None
    assert note(1, **SOFT_SPREAD) is None
    assert note(policy="Ignore", **SOFT_SPREAD) is None
