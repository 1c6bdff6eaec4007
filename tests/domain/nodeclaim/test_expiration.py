import pytest

from domain.apis import names
from domain.apis.meta import format_time
from domain.apis.pause import Pause
from domain.apis.taints import closing_patch
from domain.nodeclaim.expiration import decide_expiration
from tests.domain.nodeclaim.scenes import REGISTERED, RETIRING, SERVING, claim, node, seconds
from tests.support.lifecycle import ApiServer, patched
from tests.support.objects import NOW, pool

GRACEFUL = pool(meta={"annotations": {names.EXPIRY: "graceful"}})
BRIEF = Pause(until=NOW + seconds(7))


@pytest.mark.parametrize(
    ("age", "lifetime", "node_pool", "pauses", "expected"),
    [
        (59, "1m", pool(), [], ("InService", seconds(1))),
        (60, "1m", pool(), [], "Expired"),
        (60, "1m", None, [], "Expired"),
        (60, "Never", pool(), [], ("InService", None)),
        (60, "1m", GRACEFUL, [], ("InService", None)),
        (60, "1m", pool(), [Pause()], ("Paused", None)),
        (60, "1m", pool(), [Pause(), BRIEF], ("Paused", seconds(7))),
        (0, "1m", pool(), [BRIEF], ("InService", seconds(7))),
    ],
)
def test_a_node_retires_at_its_expiry_unless_paused_or_graceful(age, lifetime, node_pool, pauses, expected):
    api = ApiServer(claim(age=age, expireAfter=lifetime), node())
    wait = api.apply(decide_expiration(api.claim, node_pool, pauses, NOW))
    assert (api.claim.retiring or (wait.reason, wait.recheck), api.claim.deleting) == (expected, False)


@pytest.mark.parametrize(("reached", "annotations"), [(REGISTERED, {}), (SERVING, RETIRING)])
def test_only_a_serving_node_expires(reached, annotations):
    assert list(decide_expiration(claim(reached, annotations, age=60, expireAfter="1m"), pool(), [], NOW)) == []


@pytest.mark.parametrize(
    "called_off",
    [
        claim(annotations={names.TERMINATION_TIMESTAMP: format_time(NOW)}),
        claim(annotations={names.GRACE_LEFT: "5s"}),
        claim((*SERVING, "Drained")),
    ],
)
def test_a_drain_that_was_called_off_while_no_workflow_ran_leaves_nothing_behind(called_off):
    api = ApiServer(called_off, patched(node(), closing_patch(node())))
    api.apply(decide_expiration(api.claim, pool(), [], NOW))
    assert (api.claim.annotations, api.condition("Drained"), api.node.to_wire()) == ({}, None, node().to_wire())
