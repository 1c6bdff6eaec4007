"""What `kubeadm init` leaves in a cluster so that machines can join it with a bootstrap token."""

import base64

import yaml

from sandbox.kube import Object

TOKEN_GROUP = "system:bootstrappers:kubeadm:default-node-token"
RBAC = "rbac.authorization.k8s.io"
KUBELET_CONFIGURATION = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "cgroupDriver": "systemd",
    "clusterDNS": ["10.96.0.10"],
    "clusterDomain": "cluster.local",
}


def bootstrap_objects(server: str, authority: bytes, version: str) -> list[Object]:
    cluster = {"server": server, "certificate-authority-data": base64.b64encode(authority).decode()}
    kubeconfig = {"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "", "cluster": cluster}]}
    kubeadm = {"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "ClusterConfiguration", "kubernetesVersion": version}
    get_nodes = {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}
    approval = "system:certificates.k8s.io:certificatesigningrequests:nodeclient"
    return [
        *_readable("kube-public", "cluster-info", {"kubeconfig": kubeconfig}, "system:unauthenticated"),
        *_readable("kube-system", "kubeadm-config", {"ClusterConfiguration": kubeadm}, TOKEN_GROUP),
        *_readable("kube-system", "kubelet-config", {"kubelet": KUBELET_CONFIGURATION}, TOKEN_GROUP),
        {"kind": "ClusterRole", "metadata": {"name": "kubeadm:get-nodes"}, "rules": [get_nodes]},
        _binding("kubeadm:get-nodes", "", "kubeadm:get-nodes", TOKEN_GROUP),
        _binding("kubeadm:kubelet-bootstrap", "", "system:node-bootstrapper", TOKEN_GROUP),
        _binding("kubeadm:node-autoapprove-bootstrap", "", approval, TOKEN_GROUP),
    ]


def _readable(namespace: str, name: str, documents: Object, group: str) -> list[Object]:
    data, role = {key: yaml.safe_dump(document) for key, document in documents.items()}, f"kubeadm:{name}"
    rule = {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [name], "verbs": ["get"]}
    return [
        {"kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}, "data": data},
        {"kind": "Role", "metadata": {"name": role, "namespace": namespace}, "rules": [rule]},
        _binding(role, namespace, role, group),
    ]


def _binding(name: str, namespace: str, role: str, group: str) -> Object:
    kind = "Role" if namespace else "ClusterRole"
    return {
        "kind": f"{kind}Binding",
        "metadata": {"name": name, **({"namespace": namespace} if namespace else {})},
        "roleRef": {"apiGroup": RBAC, "kind": kind, "name": role},
        "subjects": [{"apiGroup": RBAC, "kind": "Group", "name": group}],
    }
