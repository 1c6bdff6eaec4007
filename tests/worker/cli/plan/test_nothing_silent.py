"""Every pod and workload of the input is placed, refused with a reason, or named as skipped."""

import pytest

from domain.apis import names
from tests.domain.manifests.manifest_builders import node, obj, owned_by, pod_spec, running_pod, workload
from tests.worker.cli.plan.test_command import planned, run
from tests.worker.cli.plan.test_disrupt import dump


def test_pods_that_avoid_every_node_pool_go_to_other_nodes_or_are_refused():
    terms = [{"matchExpressions": [{"key": names.NODE_POOL, "operator": "DoesNotExist"}]}]
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    controller = workload(pod=pod_spec(affinity=affinity), replicas=3)
    assert len(planned(controller)["unschedulable"]) == 3

    for options in ([], ["--disrupt"]):
        plan = planned(node(), controller, options=options)

        assert plan["existing"] == [{"node": "lke1-1-a", "pods": ["default/web-0", "default/web-1"]}]
        [refusal] = plan["unschedulable"]
        assert (refusal["pod"], plan["launch"], plan["skipped"], plan["movedPods"]) == ("default/web-2", [], [], 0)
        assert "rules out every NodePool" in refusal["reason"]


def hook(when, annotation="helm.sh/hook"):
    return workload("Job", "it", metadata={"annotations": {annotation: when}})


def custom(kind, spec):
    return {"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": "it"}, "spec": spec}


@pytest.mark.parametrize(
    ("body", "says"),
    [
        (hook("post-delete"), "Helm post-delete hook"),
        (hook("pre-rollback, test"), "Helm pre-rollback and test hook"),
        (hook("PostDelete", "argocd.argoproj.io/hook"), "Argo CD"),
        (custom("CronJob", {"jobTemplate": {"spec": {"template": {"spec": pod_spec()}}}}), "schedule"),
        (custom("Prometheus", {"replicas": 2}), "its kind is not read"),
        (workload(name="it", replicas=0), "no replicas"),
        (workload("Job", "it", suspend=True), "suspended"),
        (workload("DaemonSet", "it", pod_spec(nodeSelector={"gpu": "yes"})), "no node"),
        (running_pod("it"), "not in the input"),
        (running_pod("it", phase="Succeeded"), "finished"),
        (obj("Pod", "it", owned_by("DaemonSet", "agent"), spec=pod_spec()), "belongs to one node"),
    ],
)
def test_what_is_not_priced_is_named(body, says):
    bodies = workload(), workload("DaemonSet", "agent", pod_spec({"requests": {"cpu": "10m"}})), body

    plan = planned(*bodies)

    assert [each["pods"] for each in plan["launch"]] == [["default/web-0"]]
    [skipped] = plan["skipped"]
    assert (skipped["kind"], skipped["name"]) == (body["kind"], "default/it")
    assert says in skipped["reason"]


def test_a_skipped_hook_is_in_the_notes_and_the_table():
    assert "Skipped: Helm post-delete hook (1)." in planned(hook("post-delete"))["notes"]
    assert "- Job default/it: no install or upgrade runs" in run(hook("post-delete"))


@pytest.mark.parametrize("when", ["pre-install", "test,post-upgrade"])
def test_a_hook_of_an_install_or_upgrade_is_priced(when):
    assert [each["pods"] for each in planned(hook(when))["launch"]] == [["default/it-0"]]


def test_a_pod_without_a_controller_that_goes_with_its_node_is_named():
    pool, claim, its_node, pod = dump()
    claim["metadata"]["deletionTimestamp"] = "2024-01-01T00:00:00Z"

    [skipped] = planned(pool, claim, its_node, pod, options=["--disrupt"])["skipped"]

    assert (skipped["name"], "no controller" in skipped["reason"]) == ("default/web", True)


def test_every_node_that_stays_has_its_reason_in_the_json_and_the_table():
    pool, *rest = *dump(), node("fixed")
    pool["spec"]["disruption"]["budgets"] = [{"nodes": "0", "schedule": "0 0 * * sat-sun", "duration": "24h"}]

    keep = {each["node"]: each["reason"] for each in planned(pool, *rest, options=["--disrupt"])["keep"]}

    assert keep.keys() == {"lke1-1-a", "fixed"}
    assert "budgets[0] cannot be read" in keep["lke1-1-a"]
    assert "no NodeClaim" in keep["fixed"]
    assert f"Keep 2 nodes\n- lke1-1-a: {keep['lke1-1-a']}" in run(pool, *rest, options=["--disrupt"])
    assert any("cannot be read" in note for note in planned(pool, *rest)["notes"])
