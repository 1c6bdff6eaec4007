import pytest

from domain.apis.pause import Pause, read_signal
from domain.state.breakers import PoolHealth, Streak
from domain.state.learned import State
from tests.support.objects import NOW

FAILING = PoolHealth(replacements=Streak(failed=("a",)), initializations={"": Streak(failed=("b",))})
BEFORE = State(pauses=(Pause(), Pause(node_pool="web")), pool_health={"web": FAILING, "batch": FAILING})


@pytest.mark.parametrize(
    ("signals", "paused", "forgiven"),
    [
        ([], ["", "web"], []),
        ([("resume", None)], ["web"], []),
        ([("resume", {"nodePool": "web"})], [""], ["web"]),
        ([("resume", {"nodePool": "batch"})], ["", "web"], ["batch"]),
        ([("resume", {"nodepool": "web"})], ["", "web"], []),
        ([("resume", {"nodePool": "web", "four": "1h"})], ["", "web"], []),
        ([("pause", {"nodePool": "batch"})], ["", "web", "batch"], []),
        ([("resume", {"nodePool": "web"}), ("pause", {"nodePool": "web"})], ["", "web"], ["web"]),
    ],
)
def test_only_resuming_a_pool_by_name_closes_its_breakers(signals, paused, forgiven):
    requests = [read_signal([argument], NOW, resume=name == "resume") for name, argument in signals]
    after = BEFORE.after_pause_requests(requests, NOW)

    assert [pause.node_pool for pause in after.pauses] == paused
    assert after.pool_health == {name: PoolHealth() if name in forgiven else FAILING for name in BEFORE.pool_health}
