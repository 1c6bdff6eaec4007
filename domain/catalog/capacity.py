"""What a plan's node will report, and how much of that is left for pods."""

import math
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

from domain.catalog.plans import Plan
from domain.wire.nodeclass import Kubelet
from domain.wire.quantity import CPU, GIB, MEMORY, MIB, PODS, STORAGE, Resources, amount_of, parse_quantity, total

GPU = "nvidia.com/gpu"
LINODE_CSI_DRIVER = "linodebs.csi.linode.com"

_DEFAULT_MAX_PODS = 110
_MEMORY_SIGNAL = "memory.available"
_DEFAULT_MEMORY_THRESHOLD = "100Mi"
_DEFAULT_DISK_THRESHOLDS = {"nodefs.available": "10%", "imagefs.available": "15%"}


def predicted_capacity(plan: Plan, kubelet: Kubelet, memory_overhead: float) -> dict[str, int]:
    pods = _DEFAULT_MAX_PODS if kubelet.max_pods is None else kubelet.max_pods
    if kubelet.pods_per_core:
        pods = min(pods, kubelet.pods_per_core * plan.vcpus)
    capacity = {
        CPU: plan.vcpus * 1000,
        MEMORY: (plan.memory - math.ceil(plan.memory * Fraction(str(memory_overhead)))) * MIB,
        STORAGE: plan.disk * MIB,
        PODS: pods,
    }
    return {**capacity, GPU: plan.gpus} if plan.gpus else capacity


def allocatable(capacity: Resources, kubelet: Kubelet, kube_reserved: Mapping[str, int] = {}) -> dict[str, int]:
    """Capacity less reservations and eviction thresholds. The class overrides `kube_reserved` key by key.

    Raises ValueError when a `kubelet` setting is not a quantity.
    """
    thresholds = {
        MEMORY: _memory_threshold(capacity[MEMORY], kubelet),
        STORAGE: _disk_threshold(capacity[STORAGE], kubelet),
    }
    held_back = total(
        [{**kube_reserved, **_reserved(kubelet.kube_reserved)}, _reserved(kubelet.system_reserved), thresholds]
    )
    return {name: max(0, amount - held_back.get(name, 0)) for name, amount in capacity.items()}


def usual_reservations(capacity: Resources) -> Resources:
    """The Go provider's kube-reserved."""
    cores = capacity[CPU] // 1000
    # In hundredths of a percent of each core: 6% of the first, 1% of the second, 0.5% of two more, then 0.25%.
    shares = [600, 100, 50, 50][:cores] + [25] * (cores - 4)
    return {CPU: sum(shares) // 10, MEMORY: (255 + 11 * capacity[PODS]) * MIB, STORAGE: GIB}


def attach_limit(plan: Plan) -> int:
    """Block volumes that a node takes: one device per GiB of memory, from 8 to 64, less its own disk."""
    return min(max(plan.memory // 1024, 8), 64) - 1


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
