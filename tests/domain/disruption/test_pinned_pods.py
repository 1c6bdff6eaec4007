"""A pod that can run on no other node keeps its own, until that expires."""

from dataclasses import replace

import pytest

from domain.apis import names
from domain.apis.workloads import DeploymentOutline
from domain.explain import notes
from domain.explain.why_kept import why_kept
from domain.scheduling.scheduler import plan_provisioning
from domain.state.learned import State
from tests.domain.disruption.scenes import (
    OPTIONS,
    PROTECTED,
    candidates_of,
    changed,
    decided,
    drifted,
    machine,
    move,
    pool,
    reviewed,
    running,
    with_pods,
)
from tests.domain.scheduling.builders import mounts, node_affinity, volume, volume_claim
from tests.support.objects import REQUIRED, cluster, expression, node

STATIC = replace(OPTIONS, static_capacity=True)
HERE = expression(names.HOSTNAME, "In", "old")
BY_FIELD = {"nodeSelectorTerms": [{"matchFields": [expression("metadata.name", "In", "old")]}]}
OF_A_DEPLOYMENT = {"owner": "ReplicaSet/db-abc", "labels": {"pod-template-hash": "abc"}}
NAMING_ITS_NODE = DeploymentOutline.model_validate(
    {"metadata": {"name": "db"}, "spec": {"template": {"spec": {"nodeName": "old"}}}}
)
FREE_TO_EVICT = {"annotations": {names.POD_DELETION_COST: "-2147483647"}}


def mounting(*expressions, pvc="data", **source):
    return {"pvcs": [volume_claim(pvc, volume="disk")], "volumes": [volume("disk", *expressions, **source)]}


def written(*fields):
    return {
        "managedFields": [{"manager": "kube-controller-manager", "fieldsV1": {"f:spec": {key: {} for key in fields}}}]
    }


DATA = {"volumes": mounts("data")}
LOCAL = mounting(HERE, local={"path": "/disk"})
PINS = {
    "local volume": (DATA, LOCAL, "PersistentVolume disk"),
    "a bare pod's local volume": ({**DATA, "owner": None}, LOCAL, "PersistentVolume disk"),
    "hostPath volume": (DATA, mounting(HERE, hostPath={"path": "/disk"}), "PersistentVolume disk"),
    "local volume by label": (DATA, mounting(expression(names.OS, "In", "linux"), local={}), "PersistentVolume disk"),
    "CSI volume": (DATA, mounting(expression("topology.topolvm.io/node", "In", "old")), "PersistentVolume disk"),
    "selector": ({"nodeSelector": {names.HOSTNAME: "old"}}, {}, "nodeSelector"),
    "affinity": ({"affinity": node_affinity([HERE], [expression(names.HOSTNAME, "In", "gone")])}, {}, "node affinity"),
    "matchFields": ({"affinity": {"nodeAffinity": {REQUIRED: BY_FIELD}}}, {}, "node affinity"),
    "a Deployment's nodeName": (OF_A_DEPLOYMENT, {"deployments": [NAMING_ITS_NODE]}, "nodeName"),
    "a StatefulSet's nodeName": ({"owner": "StatefulSet/db", "meta": written("f:nodeName")}, {}, "nodeName"),
}
# The objects, and the metadata of the pod.
DISRUPTIONS = {
    "consolidation": ([pool(), machine("old")], {}),
    "emptiness": ([pool(policy="WhenEmpty"), machine("old"), node("spare")], FREE_TO_EVICT),
    "drift": ([pool(), drifted("old")], {}),
    "drift with a deadline": ([pool(), drifted("old", terminationGracePeriod="1h")], PROTECTED),
    "drift of a static pool": ([pool(replicas=1), drifted("old")], {}),
}


@pytest.mark.parametrize("disruption", DISRUPTIONS)
@pytest.mark.parametrize("pin", PINS)
def test_it_keeps_a_node_that_would_otherwise_go(pin, disruption):
    (of_pod, more, why), (objects, meta) = PINS[pin], DISRUPTIONS[disruption]
    pod = running("old", **{**of_pod, "meta": {**of_pod.get("meta", {}), **meta}})
    made = cluster(*objects, pod, **more)

    assert move(cluster(*objects, running("old", meta=meta)), STATIC)[1] == ["old"]
    assert move(made, STATIC) is None
    assert candidates_of(made).kept["old"].cause == "PodPinnedToNode"
    assert why in why_kept("old", made, State(), STATIC)


@pytest.mark.parametrize(
    ("of_pod", "more"),
    [
        ({**DATA, "owner": "DaemonSet/agent"}, LOCAL),
        ({**DATA, "status": {"phase": "Succeeded"}}, LOCAL),
        ({"volumes": [{"name": "tmp", "ephemeral": {}}]}, mounting(HERE, pvc="web-old-0-tmp", local={"path": "/a"})),
        ({"volumes": [{"name": "logs", "hostPath": {"path": "/var/log"}}]}, {}),
        (DATA, mounting(hostPath={"path": "/anywhere"})),
        (DATA, mounting(expression(names.OS, "In", "linux"))),
        ({"affinity": node_affinity([expression(names.HOSTNAME, "In", "old", "spare")])}, {}),
        ({"affinity": node_affinity([HERE], [expression(names.OS, "In", "linux")])}, {}),
        ({"meta": written("f:containers")}, {}),
    ],
)
def test_a_pod_that_can_run_elsewhere_or_need_not_run_again_keeps_nothing(of_pod, more):
    assert move(cluster(pool(), drifted("old"), node("spare"), running("old", **of_pod), **more))[1] == ["old"]


def test_a_static_pool_that_shrinks_gives_up_its_node_last():
    busy = machine("busy"), running("busy", app="a"), running("busy", app="b")
    made = cluster(pool(replicas=1), machine("old"), running("old", **DATA), *busy, **LOCAL)

    assert plan_provisioning(made, STATIC).surplus_claims == ("busy",)


def test_one_that_arrives_after_the_decision_undoes_it():
    decision, made = decided(cluster(pool(), drifted("old"), running("old"), **LOCAL), "ready")
    late = with_pods(made, running("old", app="db", **DATA))

    assert [reviewed(decision, each, committed=True).keep for each in (made, late)] == [("old",), ()]


@pytest.mark.parametrize(
    ("of_node", "of_pod", "warning"),
    [(PROTECTED, {}, "do-not-disrupt does not stop expiry"), ({}, DATA, "Expiry will remove it although pod")],
)
def test_why_warns_of_the_expiry_that_will_remove_a_kept_node(of_node, of_pod, warning):
    def said(node_pool, expire_after):
        claim, its_node = machine("old", expireAfter=expire_after)
        made = cluster(node_pool, claim, changed(its_node, metadata=of_node), running("old", **of_pod), **LOCAL)
        return [*notes.expiry_time(claim, made), *notes.expiry_warnings(claim, made)]

    expiry, warned = said(pool(), "48h")
    assert (expiry, warning in warned) == ("It expires at 2026-01-06T12:00:00Z", True)
    assert "drained and deleted from 2026-01-06T12:00:00Z" in warned
    assert said(pool(meta={"annotations": {names.EXPIRY: "graceful"}}), "48h") == [expiry]
    assert said(pool(), "Never") == []
