"""Which kinds the worker needs to be allowed to read."""

import pytest

from activities.clients.kube.cache import ClusterCache
from domain.state import gates


def watched(*on):
    return {watch.kind.plural for watch in ClusterCache(None, "kube-system", frozenset(on)).informers}


@pytest.mark.parametrize(
    ("gate", "kinds"),
    [
        (gates.NODE_OVERLAY, {"nodeoverlays"}),
        (gates.PREDICTION, {"verticalpodautoscalers", "replicasets", "jobs"}),
        (gates.DRA, {"deviceclasses", "resourceclaims", "resourceclaimtemplates", "resourceslices"}),
    ],
)
def test_a_features_kinds_are_read_only_while_it_is_on(gate, kinds):
    assert watched(gate) - watched() == kinds
