"""What NVIDIA's DRA driver is expected to say of each plan's GPUs.

The figures are those that Linode's Karpenter provider declares. It saw the Ada's on a real node, and not the others.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from domain.catalog.plans import Plan
from domain.wire.quantity import MIB

NVIDIA_DRIVER = "gpu.nvidia.com"
# Not a real resource: the name under which Tenon counts the GPUs that are claimed and published through DRA.
CLAIMED_GPUS = f"{NVIDIA_DRIVER}/devices"

Version = tuple[int, ...]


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


def gpu_model(plan: Plan) -> GpuModel:
    return next((model for name, model in _BY_NAME.items() if (plan.gpu_name or "").startswith(name)), _UNKNOWN)
