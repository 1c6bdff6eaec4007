"""The Kubernetes objects and statuses that a machine writes."""

from collections.abc import Mapping
from datetime import UTC, datetime

from sandbox.kube import Object

CSI_DRIVER = "linodebs.csi.linode.com"


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def node_condition(kind: str, status: str, reason: str) -> Object:
    return {"type": kind, "status": status, "reason": reason, "lastHeartbeatTime": now(), "lastTransitionTime": now()}


def new_node(
    name: str, taints: list[Object], capacity: Mapping[str, str], allocatable: Mapping[str, str], version: str
) -> Object:
    """A Node as the kubelet alone registers it."""
    platform = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    labels = {"kubernetes.io/hostname": name, **platform, **{f"beta.{key}": value for key, value in platform.items()}}
    return {
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": taints},
        "status": {
            "capacity": capacity,
            "allocatable": allocatable,
            "conditions": [
                node_condition("NetworkUnavailable", "True", "NoRouteCreated"),
                node_condition("MemoryPressure", "False", "KubeletHasSufficientMemory"),
                node_condition("DiskPressure", "False", "KubeletHasNoDiskPressure"),
                node_condition("PIDPressure", "False", "KubeletHasSufficientPID"),
                node_condition("Ready", "False", "KubeletNotReady"),
            ],
            "nodeInfo": {
                "architecture": "amd64",
                "operatingSystem": "linux",
                "osImage": "Debian GNU/Linux 12 (bookworm)",
                "kubeletVersion": version,
                "containerRuntimeVersion": "simulated://1",
            },
        },
    }


def lease(name: str, node_uid: str) -> Object:
    renewed = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return {
        "kind": "Lease",
        "metadata": {**_owned_by_node(name, node_uid), "namespace": "kube-node-lease"},
        "spec": {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": renewed},
    }


def csi_node(name: str, node_uid: str, instance_id: int, volumes: int) -> Object:
    driver = {
        "name": CSI_DRIVER,
        "nodeID": str(instance_id),
        "topologyKeys": ["topology.linode.com/region"],
        "allocatable": {"count": volumes},
    }
    return {"kind": "CSINode", "metadata": _owned_by_node(name, node_uid), "spec": {"drivers": [driver]}}


def gpu_slice(name: str, node_uid: str, count: int) -> Object:
    """RTX 4000 Ada cards, as NVIDIA's DRA driver publishes them."""
    attributes = {
        "type": {"string": "gpu"},
        "productName": {"string": "NVIDIA RTX 4000 Ada Generation"},
        "brand": {"string": "NvidiaRTX"},
        "architecture": {"string": "Ada Lovelace"},
        "cudaComputeCapability": {"version": "8.9.0"},
    }
    card = {"attributes": attributes, "capacity": {"memory": {"value": "20475Mi"}}}
    return {
        "kind": "ResourceSlice",
        "metadata": _owned_by_node(name, node_uid),
        "spec": {
            "driver": "gpu.nvidia.com",
            "nodeName": name,
            "pool": {"name": name, "generation": 1, "resourceSliceCount": 1},
            "devices": [{"name": f"gpu-{index}", **card} for index in range(count)],
        },
    }


def running_pod_status(images: Mapping[str, str], *, ready: bool, since: str, ip: str, host_ip: str) -> Object:
    conditions = {"PodReadyToStartContainers": True, "Initialized": True, "ContainersReady": ready, "Ready": ready}
    container = {"ready": ready, "started": True, "restartCount": 0, "state": {"running": {"startedAt": since}}}
    return {
        "phase": "Running",
        "startTime": since,
        "hostIP": host_ip,
        "podIP": ip,
        "podIPs": [{"ip": ip}],
        "conditions": [
            {"type": kind, "status": str(holds), "lastTransitionTime": now()} for kind, holds in conditions.items()
        ],
        "containerStatuses": [{"name": name, "image": image, **container} for name, image in images.items()],
    }


def _owned_by_node(name: str, uid: str) -> Object:
    return {"name": name, "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}]}
