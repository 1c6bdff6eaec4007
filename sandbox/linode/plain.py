"""A plain Linode's insides, and the things in the account that one can be given."""

import time
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Disk:
    id: int
    label: str
    size: int
    filesystem: str
    ready_at: float


@dataclass
class Config:
    id: int
    devices: dict[str, int]
    """Disk IDs."""
    kernel: str = "linode/grub2"
    interfaces: list[dict[str, Any]] = field(default_factory=list)
    helpers: dict[str, bool] = field(default_factory=dict)


@dataclass
class Plain:
    region: str
    image: str | None = None
    user_data: bytes = b""
    disks: list[Disk] = field(default_factory=list)
    configs: list[Config] = field(default_factory=list)
    disk_encryption: str = "disabled"
    placement_group: int | None = None
    busy_until: float = 0
    """When its current job ends. Linode runs one at a time on an instance."""
    boots: int = 0
    interface_generation: str = "legacy_config"
    interfaces: list[dict[str, Any]] = field(default_factory=list)
    """Its Linode interfaces. Those of the older kind belong to a Config."""
    network_helper: bool = False
    """For Linode interfaces. The older kind has it among a Config's helpers."""

    @property
    def busy(self) -> bool:
        return time.time() < self.busy_until

    def disk_at(self, device: str) -> Disk | None:
        disk_id = self.configs[0].devices.get(device) if self.configs else None
        return next((disk for disk in self.disks if disk.id == disk_id), None)


@dataclass(frozen=True)
class Image:
    label: str
    size: int = 3500
    capabilities: tuple[str, ...] = ("cloud-init",)
    status: str = "available"
    deprecated: bool = False


@dataclass(frozen=True)
class Vpc:
    region: str
    subnets: dict[int, bool]
    """By ID, whether it has an IPv6 range."""


@dataclass(frozen=True)
class PlacementGroup:
    region: str
    most_members: int = 5


@dataclass
class Belongings:
    images: dict[str, Image]
    firewalls: set[int]
    vpcs: dict[int, Vpc]
    placement_groups: dict[int, PlacementGroup]
    users: set[str]
    kernels: set[str]
    regions_without_metadata: set[str] = field(default_factory=set)


def usual_belongings(region: str) -> Belongings:
    """The firewall and the user are those of the example in the Go provider's guide."""
    return Belongings(
        images={
            "linode/ubuntu22.04": Image("Ubuntu 22.04 LTS"),
            "linode/ubuntu24.04": Image("Ubuntu 24.04 LTS"),
            "linode/debian11": Image("Debian 11", 1300),
            "linode/debian12": Image("Debian 12", 1600),
            "linode/debian13": Image("Debian 13", 1600),
            "linode/slackware15.0": Image("Slackware 15.0", 11000, capabilities=()),
        },
        firewalls={12345},
        vpcs={100: Vpc(region, {101: False, 102: True})},
        placement_groups={200: PlacementGroup(region)},
        users={"my-user"},
        kernels={"linode/grub2", "linode/latest-64bit", "linode/direct-disk"},
    )
