"""What the node of an instance type is predicted to report, what real ones have reported, and what is left for pods."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache

from pydantic import Field

from domain.apis import names
from domain.apis.core import Node
from domain.apis.launch_record import DataDisk
from domain.apis.meta import WireModel
from domain.apis.nodeclass import InstanceSettings, Kubelet, LinodeNodeClass, set_fields
from domain.apis.quantity import (
    CPU,
    GIB,
    MEMORY,
    MIB,
    PODS,
    STORAGE,
    ResourceList,
    Resources,
    amount_of,
    parse_quantity,
    total,
)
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

_SHAPING_FIELDS = ("image", "osDisk", "dataDisks", "swapSize", "swap_size", "configuration", "preJoinCommands")

DATA_DEVICES = ("sdb", "sdc", "sdd", "sde", "sdf", "sdg", "sdh")
# Where Linode puts the swap disk that it makes with an image, and where the image looks for it.
USUAL_SWAP_DEVICE = "sdb"
# Linode's least `boot_size`, in MiB.
LEAST_ROOT_DISK = 8 * 1024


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


def attach_limit(linode_type: LinodeType, settings: InstanceSettings | None = None) -> int:
    """Block volumes that a node takes: one device per GiB of memory, from 8 to 64, less each of its own disks."""
    disks = 1 + (len(settings.data_disks) + bool(settings.swap_size) if settings else 0)
    return max(0, min(max(linode_type.memory // 1024, 8), 64) - disks)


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


class Observation(WireModel):
    """The lowest figures seen on any node of one instance type, and in instance mode of one shape."""

    # Replaces the prediction, upwards too.
    capacity: ResourceList = Field(default_factory=dict)
    # Only ever lowers it: a class's reservations hold even where the kubelet has none.
    allocatable: ResourceList = Field(default_factory=dict)


def shape_of(node_class: LinodeNodeClass) -> str:
    fields = set_fields(node_class)
    parts = [node_class.spec.kubelet.to_wire(), *(fields.get(name) for name in _SHAPING_FIELDS)]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


def observation_key(instance_type: str, shape: str) -> str:
    return f"{instance_type}/{shape}" if shape else instance_type


def still_of_use(known: Mapping[str, Observation], node_classes: Iterable[LinodeNodeClass]) -> dict[str, Observation]:
    """Drops the observations of shapes that no class has any longer."""
    shapes = {"", *map(shape_of, node_classes)}
    return {key: each for key, each in known.items() if key.partition("/")[2] in shapes}


def observe(known: Mapping[str, Observation], nodes: Iterable[Node]) -> dict[str, Observation]:
    learned, read = dict(known), set[object]()
    for node in nodes:
        instance_type = node.labels.get(names.INSTANCE_TYPE)
        if not instance_type or names.REGISTERED not in node.labels:
            continue
        key = observation_key(instance_type, node.annotations.get(names.SHAPE, ""))
        # Every snapshot comes through here, and nodes of one instance type mostly report the same.
        report = key, tuple(node.status.capacity.items()), tuple(node.status.allocatable.items())
        if report in read:
            continue
        read.add(report)
        before = learned.get(key, Observation())
        # Huge pages come out of allocatable memory, and are one node's set-up rather than the instance type's.
        has_huge_pages = any(amount for name, amount in node.status.capacity.items() if name.startswith("hugepages-"))
        telling = (CPU, STORAGE, PODS) if has_huge_pages else (CPU, MEMORY, STORAGE, PODS)
        learned[key] = Observation.model_construct(
            capacity=_lowest(before.capacity, node.status.capacity, (MEMORY, STORAGE)),
            allocatable=_lowest(before.allocatable, node.status.allocatable, telling),
        )
    return learned


def _lowest(known: Resources, reported: Resources, resources: Iterable[str]) -> Resources:
    # A kubelet that is still starting reports 0.
    seen = {name: reported[name] for name in resources if reported.get(name)}
    return {**known, **{name: min(amount, known.get(name, amount)) for name, amount in seen.items()}}


def data_disks(settings: InstanceSettings) -> tuple[DataDisk, ...]:
    return tuple(
        DataDisk(device=device, label=disk.label or device, size=disk.mib or 0, filesystem=disk.filesystem or "ext4")
        for device, disk in sorted(settings.data_disks.items())
    )


def swap_device(settings: InstanceSettings) -> str:
    """Returns the device for swap, or "" without swap or if the data disks leave it none."""
    free = (device for device in DATA_DEVICES if device not in settings.data_disks)
    return next(free, "") if settings.swap_size else ""


def least_storage(settings: InstanceSettings) -> int:
    return (settings.os_disk.mib or LEAST_ROOT_DISK) + _beside_the_root(settings)


def root_size(settings: InstanceSettings, storage: int) -> int | None:
    """Returns the root disk's size, or None if the disks do not fit in the storage."""
    if least_storage(settings) > storage:
        return None
    return settings.os_disk.mib or storage - _beside_the_root(settings)


def _beside_the_root(settings: InstanceSettings) -> int:
    return settings.swap_size + sum(disk.mib or 0 for disk in settings.data_disks.values())
