"""Charts with the shape of the Go provider's: the same names, labels and ownership, and none of their content."""

import json

from sandbox.baseline import read_crds

_LABELS = {"app.kubernetes.io/name": "karpenter", "app.kubernetes.io/instance": "{{ .Release.Name }}"}
_POD = {
    "serviceAccountName": "karpenter",
    "tolerations": [{"key": "CriticalAddonsOnly", "operator": "Exists"}],
    "nodeSelector": {"node.kubernetes.io/instance-type": "g6-standard-2"},
    "containers": [{"name": "controller", "image": "simulated/karpenter"}],
}
_ROLE = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "karpenter"}
_CONTROLLER = {
    ("apps/v1", "Deployment"): {
        "spec": {"selector": {"matchLabels": _LABELS}, "template": {"metadata": {"labels": _LABELS}, "spec": _POD}}
    },
    ("v1", "Service"): {"spec": {"selector": _LABELS, "ports": [{"port": 8080}]}},
    ("v1", "ServiceAccount"): {},
    ("policy/v1", "PodDisruptionBudget"): {"spec": {"maxUnavailable": 1, "selector": {"matchLabels": _LABELS}}},
    ("rbac.authorization.k8s.io/v1", "ClusterRole"): {},
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding"): {"roleRef": _ROLE},
}
KINDS = [kind for _, kind in _CONTROLLER]


def write_go_charts(directory):
    """`karpenter` and `karpenter-crd` as the provider has them, and `all-in-one`, which owns everything."""
    controller = [
        {"apiVersion": version, "kind": kind, "metadata": {"name": "karpenter", "labels": _LABELS}, **body}
        for (version, kind), body in _CONTROLLER.items()
    ]
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "karpl-credentials"},
        "stringData": {"LINODE_TOKEN": "{{ .Values.apiToken }}", "LINODE_URL": "{{ .Values.apiURL }}"},
    }
    crds = [_accepting_anything(crd) for crd in read_crds() if "karpenter" in crd["spec"]["group"]]
    charts = {"karpenter": [*controller, secret], "karpenter-crd": crds, "all-in-one": [*controller, secret, *crds]}
    for name, objects in charts.items():
        (directory / name / "templates").mkdir(parents=True)
        (directory / name / "Chart.yaml").write_text(json.dumps({"apiVersion": "v2", "name": name, "version": "0.1.0"}))
        for number, each in enumerate(objects):
            (directory / name / "templates" / f"{number}.yaml").write_text(f"# {each['kind']}\n{json.dumps(each)}")
    return directory


def _accepting_anything(crd):
    """A schema other than Tenon's, so that a test can tell whose is installed."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{**version, "schema": schema} for version in crd["spec"]["versions"]]
    return {**crd, "spec": {**crd["spec"], "versions": versions}}
