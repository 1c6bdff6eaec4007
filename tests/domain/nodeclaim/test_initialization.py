import pytest

from domain.apis import names
from domain.nodeclaim.initialization import decide_initialization, may_open_gate
from domain.state.breakers import Streak
from domain.state.options import SchedulingOptions
from tests.domain.nodeclaim.scenes import LAUNCHED, REGISTERED, RETIRING, claim, node, outcome, seconds
from tests.support.lifecycle import ApiServer
from tests.support.objects import NOW, cluster, taint

GPU = {"resources": {"requests": {"nvidia.com/gpu": "1"}}}
GATE, BOOT, DRIVER = taint(names.OPENING_TAINT), taint("lke.linode.com/labels-taints"), taint("driver")


def initialize(api):
    snapshot = cluster(api.claim, api.node or [])
    return api.apply(decide_initialization(api.seen, snapshot, SchedulingOptions(), NOW))


@pytest.mark.parametrize(
    ("age", "spec", "joined", "expected", "reason", "counted_against"),
    [
        (0, {}, node(), None, "Initialized", []),
        (9000, {}, node(), None, "Initialized", []),
        (900, {}, node(ready=False), "NotInitialized", "NodeNotReady", []),
        (901, {}, node(ready=False), "InitializationTimeout", "NodeNotReady", [""]),
        (0, {"startupTaints": [DRIVER]}, node(taints=[DRIVER]), "NotInitialized", "StartupTaintsExist", []),
        (901, {"startupTaints": [DRIVER]}, node(taints=[DRIVER]), "InitializationTimeout", "StartupTaintsExist", [""]),
        (0, {"taints": [DRIVER]}, node(taints=[DRIVER]), None, "Initialized", []),
        (901, GPU, node(), "InitializationTimeout", "ResourceNotRegistered", ["nvidia.com/gpu"]),
        (120, {}, node(taints=[DRIVER]), "NotInitialized", "UndeclaredTaintsExist", []),
        (121, {}, node(taints=[DRIVER]), None, "Initialized", []),
    ],
)
def test_initialization_waits_within_its_deadlines(age, spec, joined, expected, reason, counted_against):
    api = ApiServer(claim(REGISTERED, age=age, **spec), joined)

    assert (outcome(api, initialize(api)), api.condition("Initialized")[1]) == (expected, reason)
    assert list(api.health.initializations) == counted_against
    assert (names.INITIALIZED in api.node.labels) == api.claim.status.is_true("Ready") == (expected is None)


def test_a_node_that_initializes_ends_a_streak_of_failures_unless_it_lacks_the_resource():
    api, failing = ApiServer(claim(REGISTERED), node()), Streak(failed=("earlier",))
    api.health = api.health.with_initializations("", failing).with_initializations("nvidia.com/gpu", failing)
    initialize(api)
    assert list(api.health.initializations) == ["nvidia.com/gpu"]


def test_a_gated_node_is_checked_again_when_the_gate_runs_out():
    assert initialize(ApiServer(claim(REGISTERED, age=20), node(taints=[GATE, BOOT]))).recheck == seconds(41)


@pytest.mark.parametrize(
    ("age", "taints", "opens"), [(0, [GATE], True), (60, [GATE, BOOT], False), (61, [GATE, BOOT], True), (0, [], False)]
)
def test_the_gate_opens_once_the_node_has_booted_or_its_time_is_up(age, taints, opens):
    assert may_open_gate(ApiServer(claim(REGISTERED, age=age), node(taints=taints)).seen, NOW) == opens


@pytest.mark.parametrize("other", [claim(LAUNCHED), claim(), claim(REGISTERED, RETIRING)])
def test_a_claim_in_another_phase_is_left_alone(other):
    api = ApiServer(other, node())
    assert (initialize(api), api.claim, api.node) == (None, other, node())
