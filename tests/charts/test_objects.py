"""What the rendered objects promise: where pods run, who reaches whom, and what the worker may do."""

import base64
import hashlib
import os
from unittest import mock

import pytest
import yaml

from sandbox.baseline import read_crds
from tests.support.chart import CHART, container_of, grants, named, of_kind, pod_spec
from tests.support.chart_pods import environment_of
from worker.cli.doctor.findings import Role
from worker.cli.doctor.permissions import needed_permissions

UNMANAGED = {"key": "karpenter.sh/nodepool", "operator": "DoesNotExist"}
READS = {"get", "list", "watch"}


def workloads(objects):
    return {each["metadata"]["name"]: each for each in of_kind(objects, "Deployment", "StatefulSet")}


def selected(objects, labels):
    pods = {name: each["spec"]["template"]["metadata"]["labels"] for name, each in workloads(objects).items()}
    return {name for name, has in pods.items() if labels.items() <= has.items()}


def test_the_folder_that_the_guides_apply_and_delete_holds_no_other_autoscalers_crd():
    names = {path.stem for path in (CHART / "files" / "crds").glob("*.*")}

    assert names == {"linodenodeclasses", "nodeclaims", "nodeoverlays", "nodepools"}
    assert "CapacityBuffer" in [crd["spec"]["names"]["kind"] for crd in read_crds()]


def test_the_crds_are_those_of_the_files_and_are_kept_or_left_out(render):
    crds = of_kind(render(), "CustomResourceDefinition")

    assert [crd["spec"] for crd in crds] == [crd["spec"] for crd in read_crds()]
    assert {crd["metadata"]["annotations"]["helm.sh/resource-policy"] for crd in crds} == {"keep"}
    assert of_kind(render({"crds": {"install": False}}), "CustomResourceDefinition") == []


@pytest.mark.parametrize(
    ("own", "added"), [(None, ""), ("Prune=confirm, ServerSideApply=true", ",ServerSideApply=true")]
)
def test_argo_cd_may_remove_neither_the_crds_nor_the_database(render, own, added):
    key = "argocd.argoproj.io/sync-options"
    objects = render({"additionalAnnotations": {key: own}} if own else {})

    database = [named(objects, kind, "tenon-postgresql") for kind in ("StatefulSet", "Secret")]
    kept = [*of_kind(objects, "CustomResourceDefinition"), *database]
    options = [each["metadata"].get("annotations", {}).get(key) for each in objects]
    assert options == [f"Prune=false,Delete=false{added}" if each in kept else own for each in objects]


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


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"observeOnly": True},
        {"mode": "instance"},
        {"ignoreDRARequests": False},
        {"featureGates": {"nodeOverlay": True, "nodeRepair": True}},
        {"featureGates": {"capacityBuffer": True}},
        {"featureGates": {"predictionEnabled": True, "machineTaintPropagation": True, "staticCapacity": True}},
    ],
)
def test_the_chart_grants_what_the_doctor_asks_for_and_only_reads_beyond_that(render, settings):
    objects = render({"settings": settings, "region": "us-ord"}, namespace="ops")
    environment = environment_of(container_of(named(objects, "Deployment", "tenon"), "controller"), objects)
    with mock.patch.dict(os.environ, environment, clear=True):
        needed = {
            (each.namespace, each.group, f"{each.resource}/{each.subresource}".rstrip("/"), each.verb, each.name)
            for each in needed_permissions(Role(), kube=None)
        }

    assert needed - grants(objects) == set()
    beyond = grants(objects) - needed
    assert {verb for *_, verb, _ in beyond} <= READS
    if not settings.get("observeOnly"):
        assert {resource for _, _, resource, *_ in beyond} == {"events", "customresourcedefinitions"}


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


def test_monitoring_is_opt_in_and_carries_the_files_unchanged(render):
    on = {"enabled": True, "additionalLabels": {"release": "prometheus"}}
    values = {
        "serviceMonitor": {**on, "endpointConfig": {"interval": "15s"}},
        "prometheusRule": on,
        "grafanaDashboard": {"enabled": True, "namespace": "monitoring"},
        "tracing": {"endpoint": "http://collector:4318"},
    }
    objects, files = render(values), CHART / "files" / "monitoring"

    monitor, service = named(objects, "ServiceMonitor", "tenon"), named(objects, "Service", "tenon")
    scraped = monitor["spec"]["selector"]["matchLabels"].items()
    assert [each for each in of_kind(objects, "Service") if scraped <= each["metadata"]["labels"].items()] == [service]
    assert monitor["spec"]["endpoints"] == [{"port": "http-metrics", "path": "/metrics", "interval": "15s"}]
    assert service["spec"]["ports"] == [{"name": "http-metrics", "port": 8080, "targetPort": "http-metrics"}]
    assert selected(objects, service["spec"]["selector"]) == {"tenon"}
    assert service["spec"]["publishNotReadyAddresses"]
    rules, dashboard = named(objects, "PrometheusRule", "tenon"), named(objects, "ConfigMap", "tenon-dashboard")
    assert rules["spec"] == yaml.safe_load((files / "alerts.yaml").read_text())
    assert rules["metadata"]["labels"]["release"] == monitor["metadata"]["labels"]["release"] == "prometheus"
    assert dashboard["data"] == {"tenon.json": (files / "dashboard.json").read_text()}
    assert (dashboard["metadata"]["namespace"], dashboard["metadata"]["labels"]["grafana_dashboard"]) == (
        "monitoring",
        "1",
    )
    endpoint = {"name": "OTEL_EXPORTER_OTLP_ENDPOINT", "value": "http://collector:4318"}
    assert endpoint in container_of(workloads(objects)["tenon"], "controller")["env"]
    assert len(render()) == len(objects) - 3


def test_the_longest_release_name_leaves_every_name_valid_and_distinct(render):
    objects = render(release="r" * 53)

    names = [(each["kind"], each["metadata"]["name"]) for each in objects]
    assert len(set(names)) == len(names)
    assert max(len(name) for _, name in names) <= 52
