"""From values to the worker's settings, and the values that are refused."""

import json
import os
import subprocess
import tomllib
from datetime import timedelta
from unittest import mock

import pytest
import yaml

from domain.state import gates
from tests.support.chart import CHART, ROOT, Refused, container_of, named, of_kind, pod_spec
from tests.support.chart_pods import environment_of
from worker.settings import WorkerSettings, load_settings

NO_CRDS = ("--set", "crds.install=false")
EXTERNAL = "temporal.enabled=false,temporal.external.address=temporal.example:7233"
REFUSED = {
    "settings.clusterName=": "settings.clusterName is required",
    "settings.clusterName=a-name-of-23-characters": "settings.clusterName goes into a Linode tag",
    "apiToken=": "apiToken or credentialsSecretRef is required",
    "credentialsSecretRef=mine": "apiToken and credentialsSecretRef are both set",
    "settings.mode=instance": "region is required",
    "settings.mode=fargate": "/settings/mode",
    "settings.observOnly=true": "observOnly",
    "settings.observeOnly=yes": "/settings/observeOnly",
    "settings.featureGates.nodeRepiar=true": "nodeRepiar",
    "settings.batchIdleDuration=10": "/settings/batchIdleDuration",
    "settings.vmMemoryOverheadPercent=7.5": "/settings/vmMemoryOverheadPercent",
    "settings.clusterEndpoint=example.com": "/settings/clusterEndpoint",
    "apiURL=api.linode.com": "/apiURL",
    "logLevel=loud": "/logLevel",
    "controller.env[0].name=LINODE_TOKEN,controller.env[0].value=x": "controller.env would show LINODE_TOKEN",
    "controller.env[0].name=SYSTEM_NAMESPACE,controller.env[0].value=x": "use --namespace",
    "controller.image.repository=linode/karpenter-provider-linode": "controller.image.repository names the Go",
    "controller.metrics.port=8081": "controller.metrics.port and controller.healthProbe.port",
    "serviceAccount.create=false": "serviceAccount.name is required",
    r"nodeSelector.karpenter\.sh/nodepool=default": "nodeSelector names karpenter.sh/nodepool",
    "hostNetwork=true": "networkPolicy.temporalFrom",
    "temporal.retentionDays=0": "/temporal/retentionDays",
    "temporal.enabled=false": "temporal.external.address is required",
    "temporal.external.address=temporal.example:7233": "set temporal.enabled=false",
    "temporal.enabled=false,temporal.external.address=https://temporal.example": "/temporal/external/address",
    f"{EXTERNAL},temporal.external.apiKey=k,temporal.external.apiKeySecretRef=s": "apiKeySecretRef are both set",
    f"{EXTERNAL},temporal.external.apiKey=k,temporal.external.tls.enabled=false": "apiKey needs TLS",
    "tracing.protocol=grpc": "tracing.endpoint is required",
}


def worker_environment(objects):
    return environment_of(container_of(named(objects, "Deployment", "tenon"), "controller"), objects)


def worker_settings(objects):
    with mock.patch.dict(os.environ, worker_environment(objects), clear=True):
        return load_settings(WorkerSettings)


def test_the_chart_passes_lint_and_has_the_projects_version(sandbox_binaries):
    subprocess.run([sandbox_binaries.find("helm"), "lint", "--strict", CHART], check=True)

    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == version
    assert f'"$IMAGE:{version}"' in (ROOT / "docs" / "getting-started/install.md").read_text()


@pytest.mark.parametrize(("assignment", "words"), REFUSED.items())
def test_a_bad_value_is_refused_by_name(render, assignment, words):
    with pytest.raises(Refused) as refusal:
        render({}, *NO_CRDS, "--set", assignment)
    assert words in str(refusal.value)


def test_the_defaults_are_the_workers_own(render):
    with mock.patch.dict(os.environ, {"LINODE_TOKEN": "a-token", "CLUSTER_NAME": "my-cluster"}, clear=True):
        bare = load_settings(WorkerSettings)

    charted = worker_settings(render())

    assert charted.model_dump(exclude={"feature_gates"}) == bare.model_dump(exclude={"feature_gates"})
    assert charted.gates == frozenset()


def test_every_setting_reaches_the_worker_under_a_name_that_it_reads(render):
    settings = {
        "observeOnly": True,
        "maxNodes": 0,
        "maxHourlyPrice": 2.5,
        "consolidationPayback": "24h",
        "preferencePolicy": "Ignore",
        "minValuesPolicy": "BestEffort",
        "ignoreDRARequests": False,
        "disableDryRun": True,
        "nominatePods": False,
        "disableClusterStateObservability": True,
        "linodeClientTimeout": 2.5,
        "vmMemoryOverheadPercent": 0,
        "timing": {"registration_deadline": "20m", "validation": "30s"},
        "featureGates": dict.fromkeys(
            yaml.safe_load((CHART / "values.yaml").read_text())["settings"]["featureGates"], True
        ),
    }
    read = worker_settings(render({"settings": settings, "temporal": {"taskQueue": "other"}}, namespace="ops"))

    assert (read.observe_only, read.disable_dry_run, read.disable_cluster_state_observability) == (True, True, True)
    assert not read.nominate_pods
    assert (read.max_hourly_price, read.consolidation_payback) == (2.5, timedelta(days=1))
    assert (read.max_nodes, read.vm_memory_overhead_percent, read.linode_client_timeout) == (0, 0, 2.5)
    assert (read.preference_policy, read.min_values_policy) == ("Ignore", "BestEffort")
    assert (read.system_namespace, read.temporal_task_queue) == ("ops", "other")
    assert (read.timing.registration_deadline, read.timing.validation) == (timedelta(minutes=20), timedelta(seconds=30))
    every_gate = {gates.DRA, gates.NODE_OVERLAY, gates.NODE_REPAIR, gates.PREDICTION, gates.TAINT_PROPAGATION}
    assert read.gates == {*every_gate, "StaticCapacity", gates.CAPACITY_BUFFER}


def test_a_values_file_for_the_go_chart_keeps_its_meaning(render):
    anti_affinity = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "kubernetes.io/hostname"}]}
    values = {
        "apiURL": "https://linode.example",
        "apiVersion": "v4",
        "region": "de-fra-2",
        "logLevel": "debug",
        "logErrorOutputPaths": ["stderr"],
        "webhook": {"enabled": True, "port": 8443},
        "podDisruptionBudget": {"name": "karpenter", "maxUnavailable": 1},
        "terminationGracePeriodSeconds": None,
        "topologySpreadConstraints": {},
        "affinity": {"podAntiAffinity": anti_affinity},
        "controller": {
            "env": [{"name": "IGNORE_DRA_REQUESTS", "value": "false"}],
            "envFrom": [{"secretRef": {"name": "karpl-credentials"}}],
            "metrics": {"port": 9090},
        },
        "settings": {
            "clusterEndpoint": "https://cluster.example:443",
            "clusterCABundle": "QUJD",
            "batchIdleDuration": "1m",
            "batchMaxDuration": "5m",
            "lkeCreateDeadline": "10s",
            "lkeTagVerificationTimeout": "4s",
            "lkeRetryDelay": "2s",
            "featureGates": {"nodeRepair": True},
        },
    }
    objects = render(values, "--set", "settings.vmMemoryOverheadPercent=0.1")
    read, worker = worker_settings(objects), named(objects, "Deployment", "tenon")

    assert (read.linode_base_url, read.region, read.log_level) == ("https://linode.example/v4", "de-fra-2", "debug")
    assert (read.timing.batch_idle, read.timing.batch_max) == (timedelta(minutes=1), timedelta(minutes=5))
    assert (read.vm_memory_overhead_percent, read.metrics_port) == (0.1, 9090)
    assert read.cluster_endpoint == "https://cluster.example:443"
    assert worker_environment(objects)["CLUSTER_CA_BUNDLE"] == "QUJD"
    assert read.gates == {gates.NODE_REPAIR, gates.DRA}
    variables = [each["name"] for each in container_of(worker, "controller")["env"]]
    assert len(variables) == len(set(variables))
    [rule] = pod_spec(worker)["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    assert rule["labelSelector"] == worker["spec"]["selector"]


@pytest.mark.parametrize(
    "text", ["0123", "1e3", "true", "no", "null", "a: 'b' \"c\" #d", "$(LINODE_TOKEN)$$", "{{ . }}"]
)
def test_text_stays_text(render, text):
    values = {"apiToken": text, "settings": {"clusterName": text}, "podAnnotations": {"note": text}}
    objects = render(values, *NO_CRDS)

    environment = worker_environment(objects)
    assert (environment["LINODE_TOKEN"], environment["CLUSTER_NAME"]) == (text, text)
    assert named(objects, "Deployment", "tenon")["spec"]["template"]["metadata"]["annotations"]["note"] == text


def test_digits_are_kept_as_typed_or_refused(render):
    objects = render({}, "--set", "apiToken=123456789012,settings.clusterName=20261225,podLabels.shard=7")

    environment = worker_environment(objects)
    assert (environment["LINODE_TOKEN"], environment["CLUSTER_NAME"]) == ("123456789012", "20261225")
    assert named(objects, "Deployment", "tenon")["spec"]["template"]["metadata"]["labels"]["shard"] == "7"
    with pytest.raises(Refused, match=r"settings\.clusterName was read as a number"):
        render({"settings": {"clusterName": 1.10}})


def test_secrets_are_only_in_secrets_and_a_new_one_restarts_the_workers(render):
    def with_key(key):
        external = {"address": "temporal.example:7233", "apiKey": key}
        return render({"apiToken": "hunter2", "temporal": {"enabled": False, "external": external}})

    objects = with_key("hunter3")

    assert "hunter" not in json.dumps(objects)
    environment = worker_environment(objects)
    assert [environment[name] for name in ("LINODE_TOKEN", "TEMPORAL_API_KEY")] == ["hunter2", "hunter3"]
    assert environment["TEMPORAL_TLS"] == "true"
    assert named(objects, "Deployment", "tenon") != named(with_key("other"), "Deployment", "tenon")


def test_with_secrets_of_ones_own_the_chart_makes_none_and_renders_the_same_each_time(render):
    values = {"apiToken": "", "credentialsSecretRef": "mine", "temporal": {"postgresql": {"passwordSecretRef": "db"}}}
    objects = render(values)

    assert of_kind(objects, "Secret") == []
    assert "karpl-credentials" not in json.dumps(objects)
    assert objects == render(values, "--is-upgrade")
