"""The chart as Helm renders it."""

import functools
import itertools
import json
import os
import shutil
import subprocess
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts" / "tenon"
REQUIRED = {"settings": {"clusterName": "my-cluster"}, "apiToken": "a-token"}


class Refused(Exception):
    """What Helm said of the values."""


def merged(base, changes):
    both = {
        key: merged(base[key], value)
        for key, value in changes.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return {**base, **changes, **both}


def render(search_path, values=None, *flags, release="tenon", namespace="kube-system", chart=CHART):
    """The objects for these values on top of the required ones. No cluster is asked."""
    arguments = ("template", release, str(chart), "--namespace", namespace, "--values", "-", *flags)
    text = _helm(shutil.which("helm", path=search_path), arguments, json.dumps(merged(REQUIRED, values or {})))
    return [each for each in yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) if each]


@functools.cache
def _helm(program, arguments, values):
    done = subprocess.run(
        [program, *arguments], input=values, capture_output=True, text=True, env={"KUBECONFIG": os.devnull}
    )
    if done.returncode:
        raise Refused(done.stderr)
    return done.stdout


def of_kind(objects, *kinds):
    return [each for each in objects if each["kind"] in kinds]


def named(objects, kind, name):
    [found] = [each for each in of_kind(objects, kind) if each["metadata"]["name"] == name]
    return found


def grants(objects, component="worker"):
    """Each as (namespace, group, resource, verb, name)."""
    return {
        (role["metadata"].get("namespace", ""), *grant)
        for role in of_kind(objects, "ClusterRole", "Role")
        if role["metadata"]["labels"]["app.kubernetes.io/component"] == component
        for rule in role["rules"]
        for grant in itertools.product(
            rule["apiGroups"], rule["resources"], rule["verbs"], rule.get("resourceNames", [""])
        )
    }


def pod_spec(workload):
    return workload["spec"]["template"]["spec"]


def container_of(workload, name):
    spec = pod_spec(workload)
    [found] = [each for each in spec.get("initContainers", []) + spec["containers"] if each["name"] == name]
    return found


def local_values(sandbox, waits):
    """The values under which a worker can run as a process on this machine, apart from where Temporal is."""
    variables = {"HEALTH_PROBE_HOST": "127.0.0.1", "TENON_TIMING": ",".join(map("=".join, waits.items()))}
    return {
        "apiToken": sandbox.linode.token,
        "apiURL": sandbox.linode.url,
        "settings": {"clusterName": sandbox.options.cluster_name},
        "controller": {
            "env": [{"name": name, "value": value} for name, value in variables.items()],
            "metrics": {"port": sandbox.free_port()},
            "healthProbe": {"port": sandbox.free_port()},
        },
    }
