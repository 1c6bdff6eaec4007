import pytest

from domain.apis import names
from domain.cloudprovider.machine import Machine, MachineNode
from domain.cloudprovider.tags import Ownership, claim_key, tagged_claim
from domain.nodeclaim.garbage_collection import Duplicate, Inventory, Orphan
from domain.state.learned import Abandoned
from tests.domain.nodeclaim.scenes import SERVING, bought, claim, lke_pool, node, record, seconds
from tests.support.lifecycle import TIMING
from tests.support.objects import NOW

OWNER, POOL = claim(SERVING, bought()), lke_pool(1)
GONE = Abandoned(key=claim_key("uid-a"), claim="a", node_pool="batch")
HERE = Ownership("prod", "uid-here")


@pytest.mark.parametrize(
    ("inventory", "expected"),
    [
        pytest.param(Inventory([POOL], [OWNER]), [], id="named"),
        pytest.param(Inventory([POOL], [claim((), record())]), [], id="its reply was lost"),
        pytest.param(Inventory([lke_pool(2)], [OWNER]), [], id="recycled"),
        pytest.param(Inventory([lke_pool(1, owner=None)], []), [], id="the Go provider's"),
        pytest.param(Inventory([POOL], [], ["uid-a"]), [], id="its claim is unreadable"),
        pytest.param(Inventory([POOL], [claim((), bought(), name="restored")]), [], id="its claim was restored"),
        pytest.param(Inventory([POOL], [claim(name="other")]), [], id="another claim names its Linode"),
        pytest.param(Inventory([POOL, lke_pool(2, number=6)], [OWNER]), [(Duplicate, 6)], id="landed late"),
        pytest.param(Inventory([POOL], [], abandoned=[GONE]), [(Duplicate, 5)], id="landed after its claim went"),
        pytest.param(Inventory([POOL], []), [(Orphan, 5)], id="no claim"),
    ],
)
def test_a_machine_is_unwanted_only_if_no_claim_can_need_it(inventory, expected):
    assert [(type(each), each.machine.id) for each in inventory.unwanted({}, TIMING, NOW)] == expected


@pytest.mark.parametrize(("suspected_for", "due"), [(None, False), (29, False), (30, True)])
def test_an_orphan_is_due_once_two_sweeps_far_enough_apart_have_seen_it(suspected_for, due):
    since = {("lke", 5): NOW - seconds(suspected_for)} if suspected_for else {}
    [orphan] = Inventory([POOL], []).unwanted(since, TIMING, NOW)
    assert (orphan.due, orphan.since) == (due, NOW - seconds(suspected_for or 0))


def test_the_pause_of_its_node_pool_covers_the_machine_of_an_abandoned_claim():
    [late] = Inventory([POOL], [], abandoned=[GONE]).unwanted({}, TIMING, NOW)
    assert (late.claim_name, late.claim.pool_name) == ("a", "batch")


def test_only_a_launched_claim_that_stays_can_be_missing_its_machine():
    lost = claim(name="lost", instance=2)
    claims = [OWNER, lost, claim((), name="new"), claim(name="going", instance=3, deleted=True)]
    assert list(Inventory([POOL], claims).unlisted_claims()) == [(lost, 2)]


def test_only_a_deleted_node_of_ours_without_a_claim_is_stuck():
    ours, held = {names.NODE_CLASS: "default"}, {"finalizers": [names.TERMINATION_FINALIZER]}
    going = {**held, "deletionTimestamp": NOW}
    stuck = node(instance=2, labels=ours, meta=going)
    others = [node(labels=ours, meta=going), node(instance=3, labels=ours, meta=held), node(instance=4, meta=going)]
    assert list(Inventory([], [OWNER]).stuck_nodes([stuck, *others])) == [(stuck, 2)]


@pytest.mark.parametrize(
    ("found", "claims", "outgrown"),
    [(POOL, [OWNER], False), (lke_pool(1, 2), [OWNER], True), (POOL, [claim(name="other")], True), (POOL, [], False)],
)
def test_a_pool_is_outgrown_once_its_tag_does_not_speak_for_all_its_nodes(found, claims, outgrown):
    assert list(Inventory([found], claims).outgrown_pools()) == [found] * outgrown


@pytest.mark.parametrize(("instances", "command"), [((1, 2), "node-delete 7 5-2"), ((2,), "pool-delete 7 5")])
def test_an_unclaimed_node_of_a_shared_pool_is_reported_with_its_remedy(instances, command):
    [(instance, advice)] = Inventory([lke_pool(*instances, owner=None)], [OWNER]).leftovers(7)
    assert (instance, advice.rpartition("linode-cli lke ")[2]) == (2, command)


@pytest.mark.parametrize(
    ("tags", "label", "told"),
    [
        (Ownership("prod", "uid-elsewhere").new_tags(OWNER), "any", "another Kubernetes cluster"),
        (HERE.descriptive_tags(OWNER), "any", "the Go provider's instance mode"),
        (HERE.new_tags(OWNER), "my-clone", "as a clone would"),
    ],
)
def test_a_linode_that_no_tag_proves_ours_is_reported(tags, label, told):
    linode = Machine("instance", 9, "g6-standard-4", (MachineNode(9, label),), tuple(tags), tagged_claim(tags))
    [(_, advice)] = Inventory([], []).strays(HERE, [linode])
    assert told in advice
