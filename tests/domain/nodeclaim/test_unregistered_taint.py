"""Manifests list `karpenter.sh/unregistered` among a pool's taints. Registration lifts it all the same."""

import pytest

from domain.apis import names
from domain.cloudprovider.lke_pool_request import lke_pool_request
from domain.nodeclaim.registration import decide_registration
from domain.nodeclaim.taint_propagation import node_patch, with_current_taints
from domain.scheduling.features import with_features
from domain.scheduling.scheduler import plan_provisioning
from domain.state.gates import TAINT_PROPAGATION
from domain.state.options import SchedulingOptions
from tests.domain.nodeclaim.scenes import LAUNCHED, claim, node
from tests.support.lifecycle import ApiServer
from tests.support.objects import NOW, cluster, pod, pool, taint, with_launches

UNREGISTERED = taint(names.UNREGISTERED_TAINT, "NoExecute")
GATES = pytest.mark.parametrize("gates", [frozenset(), frozenset({TAINT_PROPAGATION})])

pytestmark = pytest.mark.parametrize("field", ["startupTaints", "taints"])


@GATES
@pytest.mark.parametrize("born_with", [[], [UNREGISTERED]])
def test_it_is_lifted_at_registration_and_the_other_taints_stay(field, gates, born_with):
    listed = {field: [UNREGISTERED, taint("team")]}
    api = ApiServer(claim(LAUNCHED, **listed), node(taints=born_with))
    made = cluster(pool(template=listed), api.claim, api.node, gates=gates)

    api.apply(decide_registration(api.seen, made, NOW))

    assert {each.key for each in api.node.spec.taints} - {names.OPENING_TAINT} == {"team"}
    if gates:
        propagated = node_patch(api.node, api.claim, with_current_taints(api.claim, made))
        assert UNREGISTERED not in propagated.get("spec", {}).get("taints", [])


@GATES
def test_one_node_is_bought_for_a_pod_that_does_not_tolerate_it(field, gates):
    made = with_features(cluster(pool(template={field: [UNREGISTERED]}), pod(), gates=gates))

    first = plan_provisioning(made, SchedulingOptions())
    second = plan_provisioning(with_launches(made, first), SchedulingOptions())

    assert (len(first.launches), len(second.launches), len(second.existing)) == (1, 0, 1)


def test_it_is_not_sent_to_lke_which_would_put_it_back(field):
    assert lke_pool_request(claim(LAUNCHED, **{field: [UNREGISTERED]}), "g6-standard-4", {}, "prod")["taints"] == []
