"""What the rendered objects promise: where pods run, who reaches whom, and what the worker may do."""

import base64
import hashlib
import itertools

import pytest

from sandbox.baseline import read_crds
from tests.support.chart import container_of, named, of_kind, pod_spec

UNMANAGED = {"key": "karpenter.sh/nodepool", "operator": "DoesNotExist"}
READS = {"get", "list", "watch"}


def workloads(objects):
    return {each["metadata"]["name"]: each for each in of_kind(objects, "Deployment", "StatefulSet")}


def selected(objects, labels):
    pods = {name: each["spec"]["template"]["metadata"]["labels"] for name, each in workloads(objects).items()}
    return {name for name, has in pods.items() if labels.items() <= has.items()}


def grants(objects):
    """Each as (namespace, group, resource, verb, name)."""
    return {
        (role["metadata"].get("namespace", ""), *grant)
        for role in of_kind(objects, "ClusterRole", "Role")
        for rule in role["rules"]
        for grant in itertools.product(
            rule["apiGroups"], rule["resources"], rule["verbs"], rule.get("resourceNames", [""])
        )
    }


def test_the_crds_are_those_of_the_files_and_are_kept_or_left_out(render):
    crds = of_kind(render(), "CustomResourceDefinition")

    assert [crd["spec"] for crd in crds] == [crd["spec"] for crd in read_crds()]
    assert {crd["metadata"]["annotations"]["helm.sh/resource-policy"] for crd in crds} == {"keep"}
    assert of_kind(render({"crds": {"install": False}}), "CustomResourceDefinition") == []


@pytest.mark.parametrize("pools", [(), ("1", "2")])
def test_every_pod_is_confined_and_stays_off_managed_nodes_whatever_the_affinity(render, pools):
    wishes = [{"key": "lke.linode.com/pool-id", "operator": "In", "values": [pool]} for pool in pools]
    required = {"nodeSelectorTerms": [{"matchExpressions": [wish]} for wish in wishes]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}} if pools else None
    found = workloads(render({"affinity": affinity}))

    assert len(found) == 4
    for name, spec in zip(found, map(pod_spec, found.values()), strict=True):
        terms = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
        assert [term["matchExpressions"] for term in terms] == ([[wish, UNMANAGED] for wish in wishes] or [[UNMANAGED]])
        assert spec.get("automountServiceAccountToken", True) == (name == "tenon")
        for container in spec.get("initContainers", []) + spec["containers"]:
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert container["resources"]["requests"].keys() == {"cpu", "memory"}


def test_temporal_and_its_database_admit_only_their_own_and_the_ui_is_read_only(render):
    objects = render()

    def admitted(name, port):
        policy = named(objects, "NetworkPolicy", name)["spec"]
        assert selected(objects, policy["podSelector"]["matchLabels"]) == {name}
        assert selected(objects, named(objects, "Service", name)["spec"]["selector"]) == {name}
        rules = [rule for rule in policy.get("ingress", ()) if {"port": port} in rule.get("ports", [{"port": port}])]
        assert all(rule["from"] for rule in rules)
        peers = [peer["podSelector"]["matchLabels"] for rule in rules for peer in rule["from"]]
        return {each for peer in peers for each in selected(objects, peer)}

    assert admitted("tenon-temporal", 7233) == {"tenon", "tenon-temporal", "tenon-temporal-ui"}
    assert admitted("tenon-temporal", 7243) == admitted("tenon-postgresql", 5432) == {"tenon-temporal"}
    assert admitted("tenon-temporal-ui", 8080) == set()
    assert of_kind(objects, "Ingress") == []
    assert {service["spec"].get("type") for service in of_kind(objects, "Service")} == {None}
    ui = container_of(named(objects, "Deployment", "tenon-temporal-ui"), "ui")
    assert {"name": "TEMPORAL_DISABLE_WRITE_ACTIONS", "value": "true"} in ui["env"]


def test_a_password_that_is_made_anew_restarts_the_database_and_the_server_together(render):
    objects = render()

    password = named(objects, "Secret", "tenon-postgresql")["data"]["password"]
    assert len(base64.b64decode(password)) == 32
    for name in ("tenon-postgresql", "tenon-temporal"):
        annotations = workloads(objects)[name]["spec"]["template"]["metadata"]["annotations"]
        assert annotations["checksum/password"] == hashlib.sha256(password.encode()).hexdigest()


def test_only_instance_mode_touches_secrets_and_an_observer_only_reads(render):
    instance = {"region": "us-ord", "settings": {"mode": "instance"}}
    usual = grants(render(namespace="ops"))

    assert not [grant for grant in usual if "*" in grant or "secrets" in grant]
    assert grants(render(instance, namespace="ops")) - usual == {
        ("kube-system", "", "secrets", "create", ""),
        ("kube-system", "", "secrets", "delete", ""),
        ("kube-public", "", "configmaps", "get", "cluster-info"),
    }
    observer = render(instance, "--set", "settings.observeOnly=true,settings.featureGates.nodeOverlay=true")
    assert {verb for *_, verb, _ in grants(observer)} == READS


def test_a_setting_grants_the_same_whether_it_is_a_value_or_a_variable(render):
    gates = {"nodeOverlay": True, "predictionEnabled": True}
    variables = {"FEATURE_GATES": "NodeOverlays=true, PredictionEnabled=True", "IGNORE_DRA_REQUESTS": False}
    by_variable = render({"controller": {"env": [{"name": name, "value": on} for name, on in variables.items()]}})

    assert grants(render({"settings": {"featureGates": gates, "ignoreDRARequests": False}})) == grants(by_variable)
    assert grants(by_variable) > grants(render())


def test_the_longest_release_name_leaves_every_name_valid_and_distinct(render):
    objects = render(release="r" * 53)

    names = [(each["kind"], each["metadata"]["name"]) for each in objects]
    assert len(set(names)) == len(names)
    assert max(len(name) for _, name in names) <= 52
