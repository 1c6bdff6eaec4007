"""What a new sandbox holds: Tenon's CRDs, and what LKE puts in every cluster."""

from pathlib import Path

import yaml

from sandbox.errors import SandboxError
from sandbox.kube import Kube, KubeError, Object
from sandbox.tasks import together

SYSTEM_INSTANCE_TYPE = "g6-standard-2"
SYSTEM_TAINT = {"key": "CriticalAddonsOnly", "value": "true", "effect": "NoSchedule"}
DAEMON_REQUESTS: dict[str, dict[str, str]] = {"calico-node": {"cpu": "250m"}, "kube-proxy": {}, "csi-linode-node": {}}
STORAGE_CLASS = "linode-block-storage-retain"
SPARE_VOLUMES = tuple(f"spare-volume-{number}" for number in range(5))
# The worker's package data. It is found by its path, because the sandbox imports nothing of the product.
CRD_FOLDER = Path(__file__).parents[1] / "worker" / "crds"


def read_crds() -> list[Object]:
    if not (files := sorted(CRD_FOLDER.rglob("*.yaml"))):
        raise SandboxError(f"Tenon's CRDs are missing from {CRD_FOLDER}: reinstall Tenon.")
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return [crd for file in files for crd in yaml.load_all(file.read_bytes(), loader) if crd]


async def install_block_storage(kube: Kube) -> None:
    await together(*map(kube.apply, _block_storage()))


async def install_crds(kube: Kube, crds: list[Object]) -> None:
    try:
        await together(*map(kube.apply, crds))
    except KubeError as error:
        raise SandboxError(f"Kubernetes refused one of Tenon's CRDs: {' '.join(error.message.split())}") from error


async def are_served(kube: Kube, crds: list[Object]) -> bool:
    try:
        await together(*(kube.list(crd["spec"]["names"]["kind"]) for crd in crds))
    except KubeError:
        return False
    return True


def daemon_sets() -> list[Object]:
    return [_daemon_set(name, requests) for name, requests in DAEMON_REQUESTS.items()]


async def is_settled(kube: Kube, system_node: str) -> bool:
    """Returns whether the system node has lost its startup taints, and all of its daemons are ready."""
    node = await kube.get("Node", system_node)
    if node is None or node["spec"].get("taints") != [SYSTEM_TAINT]:
        return False
    pods = await kube.list("Pod", "kube-system", fields=f"spec.nodeName={system_node}")
    ready = [pod for pod in pods if _is_ready(pod)]
    return len(ready) == len(pods) == len(DAEMON_REQUESTS)


def _is_ready(pod: Object) -> bool:
    return any((c["type"], c["status"]) == ("Ready", "True") for c in pod["status"].get("conditions", []))


def _block_storage() -> list[Object]:
    """Returns LKE's default StorageClass, and a few volumes for its PVCs, because nothing here provisions one."""
    driver = "linodebs.csi.linode.com"
    storage_class: Object = {
        "kind": "StorageClass",
        "metadata": {"name": STORAGE_CLASS, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": driver,
        "reclaimPolicy": "Retain",
        "allowVolumeExpansion": True,
    }
    spec = {"storageClassName": STORAGE_CLASS, "capacity": {"storage": "100Gi"}, "accessModes": ["ReadWriteOnce"]}
    volumes: list[Object] = [
        {
            "kind": "PersistentVolume",
            "metadata": {"name": name},
            "spec": {**spec, "csi": {"driver": driver, "volumeHandle": name}},
        }
        for name in SPARE_VOLUMES
    ]
    return [storage_class, *volumes]


def _daemon_set(name: str, requests: dict[str, str]) -> Object:
    labels = {"k8s-app": name}
    pod = {
        "priorityClassName": "system-node-critical",
        "hostNetwork": True,
        "tolerations": [{"operator": "Exists"}],
        "containers": [{"name": name, "image": f"simulated/{name}", "resources": {"requests": requests}}],
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": name, "namespace": "kube-system", "labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    }
