"""How a machine comes up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self


@dataclass(frozen=True)
class Boot:
    """`join_seconds` counts from the boot, the other times from the Node's appearing. None means never."""

    join_seconds: float | None = 0.3
    provider_id_seconds: float | None = 0.1
    ready_seconds: float | None = 0.2
    boot_taint_seconds: float | None = 0.5
    """When the pool's labels and taints arrive and `lke.linode.com/labels-taints` is lifted."""
    extra_taints: Sequence[Mapping[str, str]] = ()
    extra_taint_seconds: float | None = None
    extended_resources: Mapping[str, str | int] = field(default_factory=dict)
    extended_resource_seconds: float | None = 0
    gpu_plugin_seconds: float | None = None
    """When a GPU plan's Node advertises `nvidia.com/gpu`. As on LKE, nothing does so unless it is asked for."""
    gpu_slice_seconds: float | None = None
    """When its GPUs are published in a ResourceSlice."""
    kubeadm_seconds: float = 300
    """How long a plain Linode keeps trying to join."""

    @classmethod
    def joining_in(cls, seconds: float) -> Self:
        """A boot whose later stages are in proportion to the join."""
        stage = min(max(seconds / 10, 0.1), 2)
        return cls(seconds, provider_id_seconds=stage, ready_seconds=2 * stage, boot_taint_seconds=3 * stage + 0.2)
