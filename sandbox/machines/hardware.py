"""What a node of a plan reports about itself."""

import re
from decimal import Decimal

from sandbox.kube import Object
from sandbox.linode import Plan

# Real nodes, as (memory, disk) in KiB. Other plans are scaled from the larger one.
RECORDED = {"g6-standard-1": (2027296, 51524172), "g6-standard-2": (4022024, 82470344)}
MEMORY_SHARE = 4022024 / (4096 * 1024)
DISK_SHARE = 82470344 / (81920 * 1024)
EVICTION_MEMORY_KIB = 100 * 1024
# The kubelet holds its 10% as a 32-bit float, which shows in the last digits.
EVICTION_DISK_SHARE = 0.10000000149011612
UNITS = {
    **{f"{prefix}i": Decimal(1024**power) for power, prefix in enumerate("KMGTPE", 1)},
    **{prefix: Decimal(1000) ** power for power, prefix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
}


def capacity(plan: Plan) -> dict[str, str]:
    memory, disk = _sizes(plan)
    return {"cpu": str(plan.vcpus), "memory": f"{memory}Ki", "ephemeral-storage": f"{disk}Ki", "pods": "110"}


def allocatable(plan: Plan) -> dict[str, str]:
    """Nothing is reserved for the kubelet: only the eviction thresholds are taken off."""
    memory, disk = _sizes(plan)
    storage = disk * 1024 - int(disk * 1024 * EVICTION_DISK_SHARE)
    return capacity(plan) | {"memory": f"{memory - EVICTION_MEMORY_KIB}Ki", "ephemeral-storage": str(storage)}


def configured(plan: Plan, root_mib: int, kubelet: Object) -> tuple[dict[str, str], dict[str, str]]:
    """The capacity and the allocatable of a machine whose root disk and kubelet were set up by its user."""
    pods = min(kubelet.get("maxPods") or 110, kubelet.get("podsPerCore", 0) * plan.vcpus or 2**31)
    memory, disk = _sizes(plan)[0] * 1024, round(root_mib * 1024 * DISK_SHARE) * 1024
    has = {"cpu": plan.vcpus, "memory": memory, "ephemeral-storage": disk, "pods": pods}
    hard = kubelet.get("evictionHard") or {"memory.available": "100Mi", "nodefs.available": "10%"}
    eviction = {"memory": hard.get("memory.available", "0"), "ephemeral-storage": hard.get("nodefs.available", "0")}
    held = (kubelet.get("kubeReserved", {}), kubelet.get("systemReserved", {}), eviction)
    left = {name: max(0, full - sum(_amount(each.get(name, "0"), full) for each in held)) for name, full in has.items()}
    allocatable = {name: f"{int(rest * 1000)}m" if name == "cpu" else str(int(rest)) for name, rest in left.items()}
    return {name: str(amount) for name, amount in has.items()}, allocatable


def _amount(text: str, whole: int) -> Decimal:
    number = re.sub(r"[A-Za-z%]+$", "", text)
    return Decimal(number) * {**UNITS, "%": Decimal(whole) / 100}[text.removeprefix(number)]


def attachable_volumes(plan: Plan, disks: int) -> int:
    return min(max(plan.memory_mib // 1024, 8), 64) - disks


def _sizes(plan: Plan) -> tuple[int, int]:
    scaled = round(plan.memory_mib * 1024 * MEMORY_SHARE), round(plan.disk_mib * 1024 * DISK_SHARE)
    return RECORDED.get(plan.id, scaled)
