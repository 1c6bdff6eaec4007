import pytest

from domain.manifests.inventory import ManifestError
from tests.domain.manifests.manifest_builders import (
    assembled,
    node,
    obj,
    owned_by,
    pending,
    pod_spec,
    running_pod,
    workload,
)


@pytest.mark.parametrize(
    ("body", "ordinals"),
    [
        (workload(), [0]),
        (workload(replicas=0), []),
        (workload("ReplicaSet", replicas=2), [0, 1]),
        (workload("StatefulSet", replicas=2, ordinals={"start": 5}), [5, 6]),
        (workload("DaemonSet"), []),
        (workload("Job", completions=9), [0]),
        (workload("Job", parallelism=3, completions=2), [0, 1]),
        (workload("Job", parallelism=3, completions=4) | {"status": {"succeeded": 3}}, [0]),
        (workload("Job", suspend=True), []),
        (workload("Job") | {"status": {"conditions": [{"type": "Failed", "status": "True"}]}}, []),
        (workload(metadata={"deletionTimestamp": "2025-01-01T00:00:00Z"}), []),
    ],
)
def test_a_workload_becomes_the_pods_that_would_run_at_once(body, ordinals):
    assert pending(body) == [f"default/web-{ordinal}" for ordinal in ordinals]


def test_replicas_share_one_spec_with_the_defaults_of_admission():
    limit_range = obj("LimitRange", "a", spec={"limits": [{"type": "Container", "defaultRequest": {"memory": "1Ki"}}]})

    first, second = assembled(workload(pod=pod_spec({"limits": {"cpu": 2}}), replicas=2), limit_range).cluster.pods

    assert first.spec is second.spec
    assert first.spec.containers[0].resources.requests == {"cpu": 2000, "memory": 1024}


def test_only_a_pod_that_was_never_applied_gets_the_defaults_of_admission():
    limit_range = obj("LimitRange", "a", spec={"limits": [{"type": "Container", "default": {"memory": "1Ki"}}]})

    new, old = assembled(obj("Pod", "new", spec=pod_spec()), running_pod("old"), limit_range).cluster.pods

    assert "memory" in new.spec.containers[0].resources.requests
    assert "memory" not in old.spec.containers[0].resources.requests


@pytest.mark.parametrize(
    "rest_of_dump",
    [
        [running_pod("a", owned_by("ReplicaSet", "web-7d9f"))],
        [
            running_pod("a", owned_by("ReplicaSet", "rs")),
            workload("ReplicaSet", "rs", None, owned_by("Deployment", "web")),
        ],
        [running_pod("a", {"labels": {"app": "web"}})],
    ],
)
def test_a_workload_with_pods_in_the_input_is_not_expanded_again(rest_of_dump):
    assembly = assembled(workload(replicas=3), node(), *rest_of_dump)

    assert [pod.name for pod in assembly.cluster.pods] == ["a"]
    assert "Deployment default/web asks for 3 pods, but the input has 1; no more are planned." in assembly.notes


@pytest.mark.parametrize(
    "other",
    [
        running_pod("a", owned_by("ReplicaSet", "web-admin-7d9f") | {"labels": {"app": "web"}}),
        running_pod("a", owned_by("ReplicaSet", "web-7d9f") | {"namespace": "other"}),
        running_pod("a", owned_by("ReplicaSet", "web-7d9f"), phase="Failed"),
        workload("ReplicaSet", "web-7d9f", None, owned_by("Deployment", "web")),
    ],
)
def test_what_is_not_a_live_pod_of_the_workload_does_not_stand_for_one(other):
    assert pending(workload(), other) == ["default/web-0"]


def test_an_unbound_pod_is_pending_unless_it_is_gated_or_finished():
    assert pending(
        obj("Pod", "plain", spec=pod_spec()),
        obj("Pod", "gated", spec=pod_spec(schedulingGates=[{"name": "quota"}])),
        obj("Pod", "done", spec=pod_spec(), status={"phase": "Failed"}),
        running_pod("bound"),
    ) == ["default/plain"]


def test_workloads_of_one_name_get_different_pods():
    assert pending(workload(), workload("StatefulSet")) == ["default/web-0", "default/web-deployment-0"]


@pytest.mark.parametrize(("replicas", "pods"), [(None, 6), (1, 6), (8, 8), (20, 12), (0, 0)])
def test_an_autoscaler_keeps_the_count_within_its_bounds_unless_it_is_zero(replicas, pods):
    target = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": 6, "maxReplicas": 12}

    assert len(pending(workload(replicas=replicas), obj("HorizontalPodAutoscaler", "web", spec=target))) == pods


def test_too_many_pods_are_refused_before_any_is_made():
    with pytest.raises(ManifestError, match=r"in.yaml:2: Deployment default/huge: spec.replicas: .* 150,000"):
        assembled(workload(), workload(name="huge", replicas=2_000_000_000))
