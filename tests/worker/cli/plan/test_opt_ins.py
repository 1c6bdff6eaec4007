"""`tenon plan` and the annotations that change how nodes and pods leave."""

from tests.support.manifests import daemon_set, deployment, pdb
from tests.worker.cli.plan.test_command import planned
from tests.worker.cli.plan.test_disrupt import dump


def removed(*objects):
    plan = planned(*objects, options=["--disrupt"])
    return [each["reason"] for each in plan["remove"]], " ".join(plan["notes"])


def test_surge_frees_a_node_that_a_budget_keeps_unless_it_is_refused():
    pool, claim, node, pod = dump()
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-abc", "uid": "uid", "controller": True}
    pod["metadata"] |= {"labels": {"app": "web", "pod-template-hash": "abc"}, "ownerReferences": [owner]}
    web = deployment()
    objects = pool, claim, node, pod, web, pdb(minAvailable=1)
    assert removed(*objects)[0] == []

    pool["metadata"]["annotations"] = {"tenon/move": "surge"}
    assert removed(*objects)[0] == ["Underutilized"]

    web["spec"]["strategy"] = {"type": "Recreate"}
    reasons, notes = removed(*objects)
    assert reasons == []
    assert "surge is refused, as Deployment default/web has the strategy Recreate: 1 pod of default/web" in notes


def test_an_expired_or_full_node_is_replaced_only_where_its_pool_asks():
    pool, claim, node, pod = dump()
    pool["spec"]["disruption"]["consolidateAfter"] = "Never"
    pool["spec"]["template"]["spec"]["requirements"] = claim["spec"]["requirements"] = []
    claim["metadata"]["creationTimestamp"] = "2024-01-01T00:00:00Z"
    pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = node["status"]["allocatable"]["cpu"]
    objects = pool, claim, node, pod, daemon_set()
    assert removed(*objects)[0] == []

    for key, value in (("tenon/expiry", "graceful"), ("tenon/make-room-for-daemonsets", "true")):
        pool["metadata"]["annotations"] = {key: value}
        assert removed(*objects)[0] == ["Drifted"]


def test_a_misplaced_or_misspelt_annotation_is_noted():
    web = deployment(annotations={"tenon/mvoe": "surge"})
    web["metadata"]["annotations"] = {"tenon/move": "surge"}

    notes = " ".join(planned(web)["notes"])

    assert "Deployment default/web: tenon/move does nothing on a Deployment's own metadata" in notes
    assert "1 pod of default/web: tenon/mvoe is not an annotation that Tenon knows; a pod takes tenon/move" in notes
