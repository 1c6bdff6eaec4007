"""The devices that nodes have published."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from domain.catalog.gpus import NVIDIA_DRIVER
from domain.wire.devices import Device, ResourceSlice, ResourceSliceSpec


def complete_slices(slices: Iterable[ResourceSlice]) -> Iterator[ResourceSliceSpec]:
    """Those of each pool's newest generation, once all of them are there."""
    pools = defaultdict(list)
    for each in slices:
        pools[each.spec.driver, each.spec.pool.name].append(each.spec)
    for specs in pools.values():
        newest = max((spec.pool for spec in specs), key=lambda pool: pool.generation)
        current = [spec for spec in specs if spec.pool.generation == newest.generation]
        if len(current) >= newest.resource_slice_count:
            yield from current


def whole_gpus(slices: Iterable[ResourceSlice]) -> dict[str, set[tuple[str, str]]]:
    """By node, the pool and name of each GPU that can be allocated whole."""
    by_node: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for spec in complete_slices(slices):
        if spec.driver == NVIDIA_DRIVER:
            by_node[spec.node_name] |= {(spec.pool.name, each.name) for each in spec.devices if _is_usable(each)}
    return by_node


def _is_usable(device: Device) -> bool:
    kind = device.attributes.get("type") or device.attributes.get(f"{NVIDIA_DRIVER}/type")
    tainted = any(taint.effect in ("NoSchedule", "NoExecute") for taint in device.taints)
    return kind is not None and kind.string == "gpu" and not tainted
