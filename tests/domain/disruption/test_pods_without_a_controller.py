"""A pod with no controller never returns: nothing is bought for it, and it makes no node look cheaper to remove."""

import pytest

from domain.apis import names
from domain.explain.preview import preview
from domain.scheduling.scheduler import plan_provisioning
from domain.state.learned import State
from tests.domain.disruption.scenes import OPTIONS, TERMINATING, changed, drifted, machine, move, pool, running
from tests.support.objects import cluster

RETIRING = {"annotations": {names.RETIRING: "Drifted"}}


def leaving(how):
    claim, node = machine("old", meta={"deleted": TERMINATING, "retiring": RETIRING}.get(how))
    return claim, changed(node, metadata=TERMINATING) if how == "node deleted" else node


@pytest.mark.parametrize("how", ["deleted", "retiring", "node deleted"])
@pytest.mark.parametrize(("owner", "bought"), [(None, 0), ("ReplicaSet/web", 1), ("StatefulSet/db", 1), ("Job/a", 1)])
def test_a_node_is_bought_only_for_a_leaving_pod_that_will_be_made_again(how, owner, bought):
    made = cluster(pool(), *leaving(how), running("old", owner=owner))

    for result in (plan_provisioning(made, OPTIONS), preview(made, State(), OPTIONS).result):
        assert (len(result.launches), result.unschedulable) == (bought, ())


def test_the_node_bought_for_its_neighbours_is_not_sized_for_it():
    made = cluster(pool(), *leaving("deleted"), running("old"), running("old", "3", app="job", owner=None))

    [launch] = plan_provisioning(made, OPTIONS).launches
    assert (launch.instance_type.name, [pod.name for pod in launch.pods]) == ("g6-standard-2", ["web-old-0"])


@pytest.mark.parametrize("owner", [None, "ReplicaSet/web"])
@pytest.mark.parametrize(
    ("node", "cpu", "expected"),
    [
        (machine, "3", None),
        (machine, "1", ("Underutilized", ["a"], ["g6-standard-2"])),
        (drifted, "3", ("Drifted", ["a"], ["g6-standard-4"])),
    ],
)
def test_on_a_candidate_it_needs_room_like_any_other_pod(owner, node, cpu, expected):
    assert move(cluster(pool(), node("a"), running("a", cpu, owner=owner))) == expected
