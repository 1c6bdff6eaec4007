"""What the node of an instance type will report, GPUs included, and how much of that is left for pods."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache

from domain.apis.nodeclass import Kubelet
from domain.apis.quantity import CPU, GIB, MEMORY, MIB, PODS, STORAGE, Resources, amount_of, parse_quantity, total
from domain.cloudprovider.linode_types import LinodeType

GPU = "nvidia.com/gpu"
LINODE_CSI_DRIVER = "linodebs.csi.linode.com"

_DEFAULT_MAX_PODS = 110
_MEMORY_SIGNAL = "memory.available"
_DEFAULT_MEMORY_THRESHOLD = "100Mi"
_DEFAULT_DISK_THRESHOLDS = {"nodefs.available": "10%", "imagefs.available": "15%"}

NVIDIA_DRIVER = "gpu.nvidia.com"
# Not a real resource: the name under which Tenon counts the GPUs that are claimed and published through DRA.
CLAIMED_GPUS = f"{NVIDIA_DRIVER}/devices"

Version = tuple[int, ...]


def predicted_capacity(linode_type: LinodeType, kubelet: Kubelet, memory_overhead: float) -> dict[str, int]:
    pods = _DEFAULT_MAX_PODS if kubelet.max_pods is None else kubelet.max_pods
    if kubelet.pods_per_core:
        pods = min(pods, kubelet.pods_per_core * linode_type.vcpus)
    capacity = {
        CPU: linode_type.vcpus * 1000,
        MEMORY: (linode_type.memory - math.ceil(linode_type.memory * Fraction(str(memory_overhead)))) * MIB,
        STORAGE: linode_type.disk * MIB,
        PODS: pods,
    }
    return {**capacity, GPU: linode_type.gpus} if linode_type.gpus else capacity


def allocatable(capacity: Resources, kubelet: Kubelet, kube_reserved: Mapping[str, int] = {}) -> dict[str, int]:
    """Capacity less reservations and eviction thresholds. The class overrides `kube_reserved` key by key.

    Raises ValueError when a `kubelet` setting is not a quantity.
    """
    thresholds = {
        MEMORY: _memory_threshold(capacity[MEMORY], kubelet),
        STORAGE: _disk_threshold(capacity[STORAGE], kubelet),
    }
    for_kubernetes = {**kube_reserved, **_reserved(kubelet.kube_reserved)}
    reserved = total([for_kubernetes, _reserved(kubelet.system_reserved), thresholds])
    return {name: max(0, amount - reserved.get(name, 0)) for name, amount in capacity.items()}


def usual_reservations(capacity: Resources) -> Resources:
    """Returns the kube-reserved amounts that the Go provider assumes."""
    cores = capacity[CPU] // 1000
    # In hundredths of a percent of each core: 6% of the first, 1% of the second, 0.5% of two more, then 0.25%.
    shares = [600, 100, 50, 50][:cores] + [25] * (cores - 4)
    return {CPU: sum(shares) // 10, MEMORY: (255 + 11 * capacity[PODS]) * MIB, STORAGE: GIB}


def attach_limit(linode_type: LinodeType) -> int:
    """Block volumes that a node takes: one device per GiB of memory, from 8 to 64, less its own disk."""
    return min(max(linode_type.memory // 1024, 8), 64) - 1


def _reserved(amounts: Mapping[str, str]) -> Resources:
    return {name: amount_of(name, amounts[name]) for name in (CPU, MEMORY, STORAGE) if name in amounts}


def _memory_threshold(capacity: int, kubelet: Kubelet) -> int:
    hard = kubelet.eviction_hard.get(_MEMORY_SIGNAL, _DEFAULT_MEMORY_THRESHOLD)
    return max(_threshold(hard, capacity), _threshold(kubelet.eviction_soft.get(_MEMORY_SIGNAL, "0"), capacity))


def _disk_threshold(capacity: int, kubelet: Kubelet) -> int:
    # Both filesystems share the one disk, so the strictest threshold is reserved once.
    configured = (kubelet.eviction_hard or _DEFAULT_DISK_THRESHOLDS, kubelet.eviction_soft)
    return max(
        _threshold(each.get(signal, "0"), capacity) for each in configured for signal in _DEFAULT_DISK_THRESHOLDS
    )


@lru_cache(maxsize=1024)
def _threshold(text: str, capacity: int) -> int:
    if not text.endswith("%"):
        return amount_of(MEMORY, text)
    percent = parse_quantity(text.removesuffix("%"))
    if not 0 <= percent <= 100:
        raise ValueError(f"{text!r} is not between 0% and 100%")
    # To the kubelet, 100% turns the signal off.
    return 0 if percent == 100 else math.ceil(capacity * percent / 100)


@dataclass(frozen=True)
class GpuModel:
    attributes: Mapping[str, str | Version]
    capacity: Mapping[str, int] = field(default_factory=dict)


def _model(product: str, brand: str, architecture: str, cuda: Version, memory_mib: int) -> GpuModel:
    named = {"productName": product, "brand": brand, "architecture": architecture}
    return GpuModel({"type": "gpu", **named, "cudaComputeCapability": cuda}, {"memory": memory_mib * MIB})


_BY_NAME = {
    "rtx4000a": _model("NVIDIA RTX 4000 Ada Generation", "NvidiaRTX", "Ada Lovelace", (8, 9, 0), 20475),
    "rtxpro6000": _model("NVIDIA RTX PRO 6000 Blackwell Server Edition", "Nvidia", "Blackwell", (12, 0, 0), 97887),
}
_UNKNOWN = GpuModel({"type": "gpu"})


def gpu_model(linode_type: LinodeType) -> GpuModel:
    return next((model for name, model in _BY_NAME.items() if (linode_type.gpu_name or "").startswith(name)), _UNKNOWN)
