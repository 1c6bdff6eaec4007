import pytest

from domain.apis import names
from domain.nodeclaim.registration import decide_registration
from tests.domain.nodeclaim.scenes import LAUNCHED, REGISTERED, RETIRING, bought, claim, node, outcome, seconds
from tests.support.lifecycle import ApiServer
from tests.support.objects import NOW, cluster, taint


def register(launched, *nodes):
    api = ApiServer(launched, *nodes[:1])
    return api, api.apply(decide_registration(api.seen, cluster(launched, nodes), NOW))


@pytest.mark.parametrize(
    ("age", "nodes", "expected", "condition"),
    [
        (900, [], "NotRegistered", ("Unknown", "NodeNotFound")),
        (901, [], "RegistrationTimeout", ("Unknown", "NodeNotFound")),
        (0, [node(instance=None)], "NotRegistered", ("Unknown", "NodeNotFound")),
        (0, [node(), node("other")], "NotRegistered", ("False", "MultipleNodesFound")),
        (901, [node(), node("other")], "RegistrationTimeout", ("False", "MultipleNodesFound")),
        (0, [node()], None, ("True", "Registered")),
        (9000, [node()], None, ("True", "Registered")),
    ],
)
def test_registration_awaits_exactly_one_node_until_its_deadline(age, nodes, expected, condition):
    api, wait = register(claim(LAUNCHED, age=age), *nodes)
    assert (outcome(api, wait), api.condition("Registered")) == (expected, condition)
    assert [bool(why) for _, why in api.health.registrations] == ([] if wait else [expected is not None])


def test_the_wait_ends_at_the_deadline():
    assert register(claim(LAUNCHED, age=600))[1].recheck == seconds(301)


def test_the_node_gets_what_the_claim_declares_but_not_its_launch_record():
    launched = claim(LAUNCHED, {**bought(), "team": "a"}, taints=[taint("team")], startupTaints=[taint("driver")])
    api, _ = register(launched, node(taints=[taint(names.UNREGISTERED_TAINT, "NoExecute")]))

    assert {each.key for each in api.node.spec.taints} == {"team", "driver", names.OPENING_TAINT}
    assert (api.node.labels[names.REGISTERED], api.node.labels[names.NODE_POOL]) == ("true", "default")
    assert (api.node.annotations, api.node.metadata.finalizers) == ({"team": "a"}, (names.TERMINATION_FINALIZER,))
    assert (api.claim.status.node_name, api.token_revoked) == ("lke-1", True)


@pytest.mark.parametrize(
    "other", [claim(()), claim(REGISTERED), claim(LAUNCHED, RETIRING), claim(LAUNCHED, deleted=True)]
)
def test_a_claim_in_another_phase_is_left_alone(other):
    assert list(decide_registration(ApiServer(other, node()).seen, cluster(other, node()), NOW)) == []
