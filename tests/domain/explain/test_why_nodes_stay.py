"""The reasons that a preview gives for the nodes that it keeps."""

import pytest

from domain.apis import names
from domain.disruption.simulation import Simulation
from domain.explain import why_kept
from domain.explain.preview import preview
from domain.state.learned import State
from tests.domain.disruption.scenes import OPTIONS, PROTECTED, drifted, machine, pool, running
from tests.domain.explain.test_preview import RETIRING, scaled_in
from tests.support.objects import cluster

WEEKENDS = {"nodes": "0", "schedule": "0 0 * * sat-sun", "duration": "24h"}
NO_DRIFT = {"nodes": "0", "reasons": ["Drifted"]}


@pytest.mark.parametrize(
    ("objects", "says"),
    [
        ([pool(budgets=[WEEKENDS]), machine("a", cpu="500m")], "budgets[0] cannot be read"),
        ([pool(budgets=[{"nodes": "0"}]), machine("a")], "it is empty, but the budget of NodePool default"),
        ([pool(budgets=[NO_DRIFT]), drifted("a", cpu="3")], "it has drifted, but the budget"),
        ([pool(plans=["g6-standard-2"]), machine("a", cpu="3")], "it has drifted, but pod default/web-a-0 would have"),
        ([pool(), machine("a", cpu="3")], "there is no cheaper place for its pods"),
        ([pool(after="Never"), machine("a")], "consolidateAfter: Never"),
        ([pool(), machine("a"), running("a", meta=PROTECTED)], names.DO_NOT_DISRUPT),
        ([pool(), machine("a", meta=RETIRING), running("a", meta=PROTECTED)], "it is due to leave, but pod"),
    ],
)
def test_a_node_that_stays_has_its_reason(objects, says):
    assert says in preview(cluster(*objects), State(), OPTIONS).kept["a"]


def test_the_reasons_for_not_consolidating_need_no_further_simulation(monkeypatch):
    made = []
    monkeypatch.setattr(why_kept, "Simulation", lambda *args: made.append(args) or Simulation(*args))
    full = [machine(f"n{number}", cpu="3") for number in range(12)]

    assert len(preview(cluster(pool(plans=["g6-standard-4"]), *full), State(), OPTIONS).kept) == 12
    assert made == []


@pytest.mark.parametrize("seed", range(15))
def test_every_node_either_goes_or_has_a_lasting_reason(seed):
    made, options = scaled_in(seed)

    change = preview(made, State(), options)

    gone = [made.node_of(made.node_claim(name)).name for name in change.removed]
    assert sorted([*gone, *change.kept]) == sorted(node.name for node in made.nodes)
    assert not any("waits for its turn" in why for why in change.kept.values())
