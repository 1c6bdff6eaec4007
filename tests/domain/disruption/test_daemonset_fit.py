from datetime import timedelta

import pytest

from domain.explain import notes
from domain.explain.preview import preview
from domain.scheduling.features import with_features
from domain.state.learned import State
from tests.domain.disruption.scenes import OPTIONS, changed, machine, move, pool
from tests.support import objects
from tests.support.objects import LONG_AGO, NOW, REQUIRED

MAKES_ROOM = {"annotations": {"tenon/make-room-for-daemonsets": "true"}}
BEFORE_THE_NODES = LONG_AGO - timedelta(days=1)


def pending_on(node, cpu, made, **status):
    term = {"matchFields": [objects.expression("metadata.name", "In", node)]}
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
    meta = {"creationTimestamp": made}
    return objects.pod(f"agent-{node}", cpu, owner="DaemonSet/agent", affinity=affinity, meta=meta, status=status)


def full_nodes(cpu="300m", *, meta=MAKES_ROOM, applied=True, created=NOW, generation=1, made=NOW, status=None, **more):
    agent = objects.daemon_set(cpu=cpu)
    if applied:
        agent = changed(agent, metadata={"uid": "uid-agent", "creationTimestamp": created, "generation": generation})
    pending = [pending_on(node, cpu, made, **(status or {})) for node in "ab" if applied]
    node_pool = pool(plans=("g6-standard-2", "g6-standard-4"), meta=meta, after="Never", **more)
    nodes = [machine(name, "g6-standard-4", "1250m", count=3) for name in "ab"]
    return with_features(objects.cluster(node_pool, *nodes, agent, pending))


@pytest.mark.parametrize("applied", [True, False])
def test_full_nodes_are_replaced_by_ones_with_room_and_then_it_ends(applied):
    cluster = full_nodes(applied=applied)

    change = preview(cluster, State(), OPTIONS)

    assert change.removed == {"a": "Drifted", "b": "Drifted"}
    assert sum(len(launch.pods) for launch in change.result.launches) == 6
    for launch in change.result.launches:
        assert 1250 * len(launch.pods) + 300 <= launch.instance_type.allocatable["cpu"]
    assert "no room for DaemonSet default/agent" in " ".join(notes.cluster_notes(cluster))


def test_raised_requests_count_as_a_new_daemon_set():
    assert move(full_nodes(created=BEFORE_THE_NODES, generation=2))[:2] == ("Drifted", ["a"])


@pytest.mark.parametrize(
    ("scene", "why"),
    [
        ({"meta": {}}, None),
        ({"cpu": "100m"}, None),
        ({"status": {"nominatedNodeName": "a"}}, None),
        ({"cpu": "5"}, "no room for it either"),
        ({"cpu": "5", "replicas": 2}, "no room for it either"),
        ({"created": BEFORE_THE_NODES}, "already counted the DaemonSet"),
        ({"created": BEFORE_THE_NODES, "generation": 2, "made": LONG_AGO}, "already counted the DaemonSet"),
    ],
)
def test_a_node_stays_where_a_replacement_is_not_asked_for_or_would_not_help(scene, why):
    cluster = full_nodes(**scene)

    said = " ".join(notes.about_claim(cluster.node_claims[0], cluster))

    assert move(cluster) is None
    assert why in said if why else not said
