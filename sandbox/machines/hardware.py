"""What a standard LKE node of a plan reports about itself."""

from sandbox.linode import Plan

# Real nodes, as (memory, disk) in KiB. Other plans are scaled from the larger one.
RECORDED = {"g6-standard-1": (2027296, 51524172), "g6-standard-2": (4022024, 82470344)}
MEMORY_SHARE = 4022024 / (4096 * 1024)
DISK_SHARE = 82470344 / (81920 * 1024)
EVICTION_MEMORY_KIB = 100 * 1024
# The kubelet holds its 10% as a 32-bit float, which shows in the last digits.
EVICTION_DISK_SHARE = 0.10000000149011612


def capacity(plan: Plan) -> dict[str, str]:
    memory, disk = _sizes(plan)
    return {"cpu": str(plan.vcpus), "memory": f"{memory}Ki", "ephemeral-storage": f"{disk}Ki", "pods": "110"}


def allocatable(plan: Plan) -> dict[str, str]:
    """Nothing is reserved for the kubelet: only the eviction thresholds are taken off."""
    memory, disk = _sizes(plan)
    storage = disk * 1024 - int(disk * 1024 * EVICTION_DISK_SHARE)
    return capacity(plan) | {"memory": f"{memory - EVICTION_MEMORY_KIB}Ki", "ephemeral-storage": str(storage)}


def attachable_volumes(plan: Plan) -> int:
    # One of the devices is the node's own disk.
    return min(max(plan.memory_mib // 1024, 8), 64) - 1


def _sizes(plan: Plan) -> tuple[int, int]:
    scaled = round(plan.memory_mib * 1024 * MEMORY_SHARE), round(plan.disk_mib * 1024 * DISK_SHARE)
    return RECORDED.get(plan.id, scaled)
