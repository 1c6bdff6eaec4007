import copy
import random

import pytest

from domain.apis.pod import Pod
from domain.manifests.inventory import ManifestError
from domain.manifests.models import Deployment
from tests.charts.crd_cases import manifest
from tests.domain.manifests.manifest_builders import assembled, inventory_of, node, obj, pod_spec, workload


def refusal_of(body):
    try:
        inventory_of(body)
    except ManifestError as error:
        return str(error)
    return None


def test_an_error_names_the_file_the_object_and_the_field():
    broken = workload(pod=pod_spec({"requests": {"memory": "1GB"}}), metadata={"namespace": "shop"})

    assert refusal_of(broken) == (
        "in.yaml:1: Deployment shop/web: spec.template.spec.containers[0].resources.requests.memory: "
        "'1GB' is not a quantity; write it like 500m, 2 or 1.5Gi"
    )


def with_node_term(**clause):
    terms = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "a", **clause}]}]}
    return workload(pod=pod_spec(affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}))


@pytest.mark.parametrize(
    ("body", "says"),
    [
        (workload(replicas=-1), "spec.replicas: must be at least 0"),
        (workload(replicas="3"), "spec.replicas: must be a whole number"),
        (workload(replicas=True), "spec.replicas: must be a whole number"),
        (workload(replica=3), "did you mean replicas?"),
        (workload(nodeSelector={"a": "b"}), "spec.nodeSelector: does not belong here"),
        (workload(selector={"matchLabels": {"app": "other"}}), "selector does not match"),
        (workload(pod=pod_spec({"request": {"cpu": 1}})), "did you mean requests?"),
        (workload(pod=pod_spec({"cpu": 1})), "resources.cpu: is not a field"),
        (workload(pod=pod_spec({"requests": {"cpus": 1}})), '"cpus" is not cpu'),
        (workload(pod=pod_spec({"requests": {"cpu": -1}})), "is negative"),
        (workload(pod=pod_spec({"requests": {"cpu": True}})), "is not a quantity"),
        (workload(pod=pod_spec({"requests": {"cpu": 2}, "limits": {"cpu": "1500m"}})), "above its limit"),
        (workload(pod=pod_spec(node_selector={"a": "b"})), "did you mean nodeSelector?"),
        (workload(pod=pod_spec(nodeSelector={"gpu": True})), "nodeSelector.gpu: must be text, not true; put it in"),
        (workload(pod=pod_spec(tolerations=[{"key": "a", "operator": "exists"}])), "must be one of Equal, Exists"),
        (workload(pod=pod_spec(tolerations=[{"value": "a"}])), "needs the operator Exists"),
        (workload(pod=pod_spec(topologySpreadConstraints=[{"maxSkew": 0}])), "maxSkew: must be at least 1"),
        (workload(pod={"containers": []}), "containers: must not be empty"),
        (workload(pod={"containers": [{"name": "a", "limits": {"cpu": 1}}]}), "limits: does not belong here"),
        (with_node_term(operator="In"), "needs at least one value"),
        (with_node_term(operator="Gt", values=["many"]), "a whole number"),
        (workload(name="Web"), 'metadata.name: "Web" is not a name'),
        (workload() | {"metadata": {}}, "metadata.name: is required"),
        (workload() | {"apiVersion": "extensions/v1beta1"}, "apiVersion: must be apps/v1"),
        (manifest("NodePool") | {"apiVersion": "karpenter.sh/v1beta1"}, "apiVersion: must be karpenter.sh/v1"),
        (manifest("NodePool", {"weight": 101}), "NodePool case: spec.weight: must be at most 100"),
        (workload() | {"kind": "deployment"}, "did you mean Deployment?"),
        (workload() | {"kind": "\uff2a\uff4f\uff42", "apiVersion": "batch/v1"}, "did you mean Job?"),
        ("kind:\xa0Pod", "no-break spaces"),
        (workload() | {"kind": None}, "kind: is required"),
        (obj("Node", "a", spec={"taints": [{"key": "a", "effect": "No"}]}), "Node a: spec.taints[0].effect: "),
        (obj("PodDisruptionBudget", "a", spec={"minAvailable": "half"}), "is not a count or a percentage"),
        ({"apiVersion": "v1", "kind": "LIST", "items": [workload()]}, 'kind "LIST"; did you mean List?'),
        ({"apiVersion": "v1", "kind": "Lsit", "metadata": {}, "items": [workload()]}, "did you mean List?"),
        ({"apiVersion": "v1", "kind": "podlist", "items": []}, "did you mean PodList?"),
        ({"apiVersion": "v1", "kind": "List", "Items": [workload()]}, "Items: is not a field of a list; did you mean"),
        (workload() | {"kind": "deployment", "apiVersion": "v1"}, "did you mean Deployment?"),
        ({"kind": "List", "items": [workload(), 7]}, "in.yaml:1, item 2: is not a Kubernetes object"),
    ],
)
def test_what_the_api_server_would_refuse_is_not_planned(body, says):
    assert says in refusal_of(body)


def test_a_field_from_a_newer_kubernetes_and_a_null_are_let_through():
    inventory = inventory_of(workload(pod=pod_spec(quantumPolicy="Entangled", affinity=None), replicas=None))

    assert [each.wanted for each in inventory.of(Deployment)] == [1]


def test_lists_are_opened_and_typed_lists_lend_their_kind():
    bare = {"metadata": {"name": "a"}, "spec": pod_spec()}
    typed = {"apiVersion": "v1", "kind": "PodList", "items": [bare]}

    inventory = inventory_of({"kind": "List", "items": [typed, None]}, [obj("Pod", "b", spec=pod_spec())], None, {})

    assert [pod.name for pod in inventory.of(Pod)] == ["a", "b"]


def test_other_kinds_are_skipped_even_under_a_familiar_name():
    inventory = inventory_of(
        {"apiVersion": "v1", "kind": "ConfigMap", "spec": 7},
        {"apiVersion": "longhorn.io/v1beta2", "kind": "Node", "spec": {"disks": {}}},
        {"apiVersion": "a.io/v1", "kind": "AccessList", "metadata": {"name": "a"}, "spec": {}},
        obj("Pod", "probe", {"annotations": {"helm.sh/hook": "test"}}, spec=pod_spec()),
    )

    assert inventory.skipped == {"ConfigMap": 1, "Node": 1, "AccessList": 1, "Helm test": 1}
    assert not any(inventory.objects.values())


def test_a_folder_may_hold_other_yaml_but_not_half_an_object():
    chart, values = {"apiVersion": "v2", "name": "shop"}, {"replicas": 2}
    assert inventory_of(chart, values, found_in_folder=True).skipped == {"not a Kubernetes object": 2}

    with pytest.raises(ManifestError, match="kind: is required"):
        inventory_of({"apiVersion": "apps/v1", "metadata": {"name": "web"}}, found_in_folder=True)


def test_the_later_of_two_objects_counts_and_a_difference_is_noted():
    inventory = inventory_of(workload(replicas=2), workload(replicas=2), workload(replicas=3))

    assert [each.wanted for each in inventory.of(Deployment)] == [3]
    assert inventory.notes == ["Deployment default/web is in in.yaml:2 and in in.yaml:3; the later one counts."]


def places_in(value):
    if isinstance(value, dict | list):
        for step in value if isinstance(value, dict) else range(len(value)):
            yield value, step
            yield from places_in(value[step])


def test_no_damage_to_a_field_gives_anything_but_a_cluster_or_a_manifest_error():
    rng = random.Random(1)
    volume = {"metadata": {"name": "data"}, "spec": {"storageClassName": "a"}}
    sound = [
        with_node_term(operator="In", values=["b"]),
        workload("StatefulSet", volumeClaimTemplates=[volume]),
        manifest("NodePool", {"limits": {"cpu": 4}, "disruption.budgets": [{"nodes": "1"}]}),
        node(),
    ]
    outcomes = set()
    for _ in range(400):
        body = copy.deepcopy(rng.choice(sound))
        holder, step = rng.choice(list(places_in(body)))
        holder[step] = rng.choice([None, "", "x", -1, 1.5, 10**30, True, [], [None], [[]], {}, {"a": None}, {"a": {}}])
        try:
            assembled(body)
            outcomes.add("planned")
        except ManifestError:
            outcomes.add("refused")

    assert outcomes == {"planned", "refused"}
