"""What a kubelet would give one of the chart's containers, for running it as a plain process."""

import base64
import json
import re
from pathlib import Path

import requests
import yaml

from tests.support.chart import CHART, container_of, named, of_kind, pod_spec, render

# The settings that decide what the chart grants.
GRANTING = ("FEATURE_GATES", "IGNORE_DRA_REQUESTS", "KARPENTER_MODE", "LEADER_ELECTION_NAME", "OBSERVE_ONLY")


def expanded(text, variables):
    """Kubernetes' rule for commands and variables: $(NAME) is replaced if it is known, and $$ is a dollar."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda found: variables.get(found[1], found[0]) if found[1] else "$", text)


def environment_of(container, secrets):
    def contents(name):
        return {key: base64.b64decode(value).decode() for key, value in named(secrets, "Secret", name)["data"].items()}

    variables = {}
    for source in container.get("envFrom", ()):
        variables |= contents(source["secretRef"]["name"])
    for entry in container["env"]:
        if reference := entry.get("valueFrom", {}).get("secretKeyRef"):
            variables[entry["name"]] = contents(reference["name"])[reference["key"]]
        else:
            variables[entry["name"]] = expanded(entry["value"], variables)
    return variables


def command_of(container, variables):
    return [expanded(word, variables) for word in container["command"] + container.get("args", [])]


async def installed_environment(sandbox, directory, namespace="kube-system", name="tenon"):
    """All that an installed worker gets, with a kubeconfig in place of the token that is mounted into its pod."""
    deployment = await sandbox.kube.get("Deployment", name, namespace)
    container = container_of(deployment, "controller")
    assert container["command"] == ["tenon", "worker"]
    variables = environment_of(container, await sandbox.kube.list("Secret", namespace))
    account = pod_spec(deployment)["serviceAccountName"]
    return {**variables, "KUBECONFIG": Administrator(sandbox).kubeconfig_of(namespace, account, directory)}


def chart_kubeconfig(sandbox, directory, release, settings, chart=CHART):
    """Applies the chart's ServiceAccount and permissions for a worker with these settings, and nothing else of it."""
    variables = [{"name": name, "value": settings[name]} for name in GRANTING if settings.get(name)]
    values = {"controller": {"env": variables}, "region": "us-ord", "crds": {"install": False}}
    namespace = settings.get("SYSTEM_NAMESPACE") or "kube-system"
    objects = render(sandbox.env["PATH"], values, release=release, namespace=namespace, chart=chart)
    administrator = Administrator(sandbox)
    for each in of_kind(objects, "ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"):
        administrator.create(each)
    return administrator.kubeconfig_of(namespace, release, directory)


class Administrator:
    """Blocking calls of a few milliseconds, so that starting a worker need not be awaited."""

    def __init__(self, sandbox):
        path = sandbox.control_plane.kubeconfig
        self._config = yaml.safe_load(path.read_text())
        self._url, self._authority = sandbox.kube.url, path.with_name("ca.crt")

    def create(self, obj):
        root = f"/apis/{obj['apiVersion']}" if "/" in obj["apiVersion"] else "/api/v1"
        within = f"/namespaces/{obj['metadata']['namespace']}" if "namespace" in obj["metadata"] else ""
        self._post(f"{root}{within}/{obj['kind'].lower()}s", obj)

    def kubeconfig_of(self, namespace, account, directory):
        issued = self._post(f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token", {"spec": {}})
        users = [{**self._config["users"][0], "user": {"token": issued["status"]["token"]}}]
        path = Path(directory, f"{namespace}.{account}.kubeconfig")
        path.write_text(json.dumps({**self._config, "users": users}))
        return str(path)

    def _post(self, path, body):
        headers = {"Authorization": f"Bearer {self._config['users'][0]['user']['token']}"}
        with requests.Session() as session:
            session.trust_env = False
            reply = session.post(self._url + path, json=body, headers=headers, verify=self._authority, timeout=60)
        assert reply.ok, reply.text
        return reply.json()
