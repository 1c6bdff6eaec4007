"""Whose an LKE pool's machines are, once LKE has replaced one or the Go provider has grown the pool."""

import pytest

from domain.apis.launch_record import launch_record
from domain.nodeclaim.recycling import await_new_linode, has_lost_its_linode, pool_to_check
from tests.domain.nodeclaim.scenes import RETIRING, SERVING, bought, claim, lke_pool, node
from tests.support.lifecycle import ApiServer
from tests.support.objects import NOW

OWNER, OTHER = claim(SERVING, bought(node_name="lke-1")), claim(name="other", instance=2)


@pytest.mark.parametrize(
    ("found", "others", "part", "lost"),
    [
        pytest.param(lke_pool(1), [], ({1}, False), False, id="as bought"),
        pytest.param(lke_pool(2), [], ({2}, False), True, id="recycled"),
        pytest.param(lke_pool(2), [OTHER], None, False, id="grown, then shrunk to another claim's machine"),
        pytest.param(lke_pool(1, 2), [OTHER], ({1}, True), False, id="grown"),
        pytest.param(lke_pool(1, count=2), [], ({1}, True), False, id="growing"),
        pytest.param(lke_pool(2, 3), [], None, False, id="grown, without its own"),
        pytest.param(lke_pool(1, 2, owner=None), [], ({1}, True), False, id="adopted"),
        pytest.param(lke_pool(2, owner=None), [], None, False, id="adopted, without its own"),
        pytest.param(lke_pool(1, owner="other"), [], None, False, id="another's"),
    ],
)
def test_a_pools_machine_is_the_claims_only_if_no_other_claim_can_have_it(found, others, part, lost):
    own = found.part_of(OWNER, [OWNER, *others])
    assert (own and (own.instance_ids, own.shared)) == part
    assert has_lost_its_linode(OWNER, found, [OWNER, *others]) == lost


@pytest.mark.parametrize(
    ("its_claim", "its_node", "checked"),
    [
        (OWNER, None, 5),
        (OWNER, node(ready=False), 5),
        (OWNER, node(), None),
        (claim(SERVING, {**bought(), **RETIRING}), None, None),
        (claim((), bought()), None, None),
        (claim(), None, None),
    ],
)
def test_linode_is_asked_only_about_a_launched_claim_without_a_ready_node(its_claim, its_node, checked):
    assert pool_to_check(ApiServer(its_claim, its_node).seen) == checked


def test_a_recycled_claim_starts_again_in_the_same_pool():
    api = ApiServer(OWNER, node(ready=False))
    api.apply(await_new_linode(api.seen, lke_pool(2), NOW))

    status, record = api.claim.status, launch_record(api.claim)
    assert (api.node, status.provider_id, status.node_name, record.node_name, record.pool_id) == (None, "", "", "", 5)
    assert {api.condition(kind) for kind in SERVING} == {("Unknown", "NodeRecycled")}


def test_a_late_attempt_leaves_a_claim_that_has_its_new_machine_as_it_is():
    api = ApiServer(rebound := claim(SERVING, bought(node_name="lke-2"), instance=2))
    api.apply(await_new_linode(ApiServer(OWNER).seen, lke_pool(2), NOW))
    assert (api.claim.status, api.claim.annotations) == (rebound.status, rebound.annotations)


@pytest.mark.parametrize(
    ("name", "instance", "stays"),
    [
        pytest.param("lke-2", None, True, id="the new machine's, before it has a provider ID"),
        pytest.param("lke-2", 1, False, id="the old machine's, under the name that the new one will take"),
        pytest.param("lke-1", None, False, id="the old machine's, which never got a provider ID"),
    ],
)
def test_only_the_old_machines_node_is_removed(name, instance, stays):
    api = ApiServer(OWNER, node(name, ready=False, instance=instance))
    api.apply(await_new_linode(api.seen, lke_pool(2), NOW))
    assert (api.node is not None) == stays
