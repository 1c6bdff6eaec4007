"""A running workload that the input gives again."""

import pytest

from tests.domain.manifests.manifest_builders import assembled, node, obj, owned_by, pod_spec, running_pod, workload

LARGER = pod_spec({"requests": {"cpu": "2"}})
APPLIED = {"uid": "web"}


def running(kind, count=2, **spec):
    owner = owned_by("ReplicaSet", "web-7d9f") if kind == "Deployment" else owned_by(kind, "web")
    pods = [running_pod(f"web-{number}", owner | {"labels": {"app": "web"}}) for number in range(count)]
    counted = {} if kind in ("DaemonSet", "Job") else {"replicas": count}
    return [node(), workload(kind, metadata=APPLIED, **counted, **spec), *pods]


def autoscaler(least, most=9, name="web"):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": name}, "minReplicas": least, "maxReplicas": most}
    return obj("HorizontalPodAutoscaler", name, spec=spec)


def outcome(*bodies):
    """The pods that still run, and the CPUs of each new one."""
    pods = assembled(*bodies).cluster.pods
    new = {pod.name: pod.spec.containers[0].resources.requests["cpu"] // 1000 for pod in pods if pod.unschedulable}
    return [pod.name for pod in pods if pod.spec.node_name], new


BOTH = ["web-0", "web-1"]


@pytest.mark.parametrize(
    ("kind", "edit", "expected"),
    [
        ("Deployment", {"replicas": 2}, (BOTH, {})),
        ("Deployment", {}, (BOTH, {})),
        ("Deployment", {"replicas": 3}, (BOTH, {"web-2": 1})),
        ("Deployment", {"replicas": 1}, (["web-0"], {})),
        ("Deployment", {"replicas": 0}, ([], {})),
        ("Deployment", {"pod": LARGER}, ([], {"web-0": 2, "web-1": 2})),
        ("Deployment", {"pod": pod_spec(nodeSelector={"team": "a"}), "replicas": 1}, ([], {"web-0": 1})),
        ("Deployment", {"pod": LARGER, "paused": True}, (BOTH, {})),
        ("ReplicaSet", {"pod": LARGER, "replicas": 3}, (BOTH, {"web-2": 2})),
        ("StatefulSet", {"pod": LARGER, "replicas": 2}, ([], {"web-0": 2, "web-1": 2})),
        ("StatefulSet", {"pod": LARGER, "updateStrategy": {"type": "OnDelete"}}, (BOTH, {})),
        (
            "StatefulSet",
            {"pod": LARGER, "updateStrategy": {"rollingUpdate": {"partition": 1}}},
            (["web-0"], {"web-1": 2}),
        ),
        ("StatefulSet", {"replicas": 2, "ordinals": {"start": 1}}, (["web-1"], {"web-2": 1})),
        ("DaemonSet", {"pod": LARGER}, ([], {})),
        ("DaemonSet", {}, (BOTH, {})),
        ("Job", {"pod": LARGER}, (BOTH, {})),
        ("Job", {"pod": LARGER, "metadata": {"annotations": {"helm.sh/hook": "pre-upgrade"}}}, ([], {"web-0": 2})),
    ],
)
def test_an_edited_workload_is_planned_as_its_controller_would_leave_it(kind, edit, expected):
    assert outcome(*running(kind), workload(kind, **edit)) == expected


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([autoscaler(3)], (BOTH, {"web-2": 1})),
        ([autoscaler(1, 1)], (["web-0"], {})),
        ([autoscaler(1)], (BOTH, {})),
        ([autoscaler(1), workload(replicas=1)], (BOTH, {})),
    ],
)
def test_an_autoscaler_bounds_a_running_workload_and_keeps_the_count_that_it_chose(later, expected):
    assert outcome(*running("Deployment"), *later) == expected


def test_an_autoscaler_whose_target_is_unknown_is_named():
    assert [each.name for each in assembled(workload(), autoscaler(3, name="wbe")).skipped] == ["default/wbe"]


def test_a_dump_after_a_manifest_is_no_edit():
    assert outcome(workload(pod=LARGER, replicas=5), *running("Deployment")) == (BOTH, {})


def test_new_pods_keep_the_container_that_a_webhook_added_and_lose_the_one_that_the_edit_removed():
    spec = {"containers": [{"name": "main"}, {"name": "logs"}]}
    *dump, pod = running("Deployment", 1, pod=spec)
    pod["spec"]["containers"] = [*spec["containers"], {"name": "proxy"}]

    [new] = assembled(*dump, pod, workload(pod=LARGER)).cluster.pods

    assert [each.name for each in new.spec.containers] == ["main", "proxy"]


def test_a_budget_is_counted_again_after_scaling():
    spec, status = {"selector": {"matchLabels": {"app": "web"}}}, {"expectedPods": 1, "desiredHealthy": 1}
    dump = [*running("Deployment", 1), obj("PodDisruptionBudget", "web", spec=spec, status=status)]

    assert assembled(*dump).cluster.pdbs[0].status.expected_pods == 1
    assert assembled(*dump, workload(replicas=3)).cluster.pdbs[0].status is None


def test_a_template_that_was_changed_inside_the_dump_is_noted():
    assert any("do not have their template's" in note for note in assembled(*running("Deployment", pod=LARGER)).notes)
