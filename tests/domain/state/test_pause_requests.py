from datetime import timedelta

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


@pytest.mark.parametrize(("stored_hours", "sent_hours", "heeded"), [(-1, -2, False), (-2, -1, True), (2, 0, True)])
def test_a_request_is_skipped_whole_only_for_a_later_pause_that_is_not_in_the_future(stored_hours, sent_hours, heeded):
    stored = Pause(node_pool="web", reason="stored", since=NOW + timedelta(hours=stored_hours))
    state, sent_at = State(pauses=(stored,), pool_health={"web": FAILING}), NOW + timedelta(hours=sent_hours)
    paused, resumed = (
        state.after_pause_requests([read_signal([{"nodePool": "web"}], sent_at, resume=resume)], NOW)
        for resume in (False, True)
    )

    assert (paused.pauses != state.pauses) == heeded
    assert resumed == (State(pool_health={"web": PoolHealth()}) if heeded else state)
