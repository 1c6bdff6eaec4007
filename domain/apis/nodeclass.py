"""LinodeNodeClass: the Linode side of a node."""

import math
from collections.abc import Mapping

from pydantic import AliasChoices, ConfigDict, Field

from domain.apis.meta import Conditioned, Json, KubeObject, Taint, WireModel
from domain.apis.quantity import MIB, parse_quantity

DEFAULT_IMAGE = "linode/ubuntu22.04"


class Kubelet(WireModel):
    model_config = ConfigDict(extra="allow")

    max_pods: int | None = None
    pods_per_core: int | None = None
    kube_reserved: Mapping[str, str] = Field(default_factory=dict)
    system_reserved: Mapping[str, str] = Field(default_factory=dict)
    eviction_hard: Mapping[str, str] = Field(default_factory=dict)
    eviction_soft: Mapping[str, str] = Field(default_factory=dict)


class NodeClassSpec(WireModel):
    # Every other field is kept as written, for validation and for the drift hash.
    model_config = ConfigDict(extra="allow")

    tags: tuple[str, ...] = ()
    taints: tuple[Taint, ...] = ()
    kubelet: Kubelet = Kubelet()
    lke_k8s_version: str = Field(default="", alias="lkeK8sVersion")


class NodeClassStatus(Conditioned):
    linode_images: tuple[Json, ...] = ()


class LinodeNodeClass(KubeObject):
    spec: NodeClassSpec = NodeClassSpec()
    status: NodeClassStatus = NodeClassStatus()


class Disk(WireModel):
    disk_id: int = Field(default=0, alias="diskID")
    size: str | int | None = None
    label: str = ""
    filesystem: str = ""

    @property
    def mib(self) -> int | None:
        """0 for a size under 1Mi, which is a number whose unit was forgotten."""
        if self.size is None:
            return None
        exact = parse_quantity(self.size) / MIB
        return math.ceil(exact) if exact >= 1 else 0


class PlacementGroup(WireModel):
    id: int
    compliant_only: bool | None = Field(default=None, alias="compliant_only")


class Configuration(WireModel):
    kernel: str = ""


class Ipv6Options(WireModel):
    enable_slaac: bool = Field(default=False, alias="enableSLAAC")
    enable_ranges: bool = False
    is_public: bool = Field(default=False, alias="isPublicIPv6")

    @property
    def wanted(self) -> bool:
        return self.enable_slaac or self.enable_ranges or self.is_public


class InstanceSettings(WireModel):
    """As in the Go provider, an ID of 0 names nothing."""

    image: str = DEFAULT_IMAGE
    authorized_keys: tuple[str, ...] = ()
    authorized_users: tuple[str, ...] = ()
    backups_enabled: bool | None = None
    disk_encryption: str = ""
    firewall_id: int = Field(default=0, alias="firewallID")
    swap_size: int = Field(default=0, validation_alias=AliasChoices("swapSize", "swap_size"))
    placement_group: PlacementGroup | None = None
    os_disk: Disk = Disk()
    data_disks: Mapping[str, Disk] = Field(default_factory=dict)
    configuration: Configuration = Configuration()
    vpc_id: int = Field(default=0, alias="vpcID")
    subnet_id: int = Field(default=0, alias="subnetID")
    ipv6_options: Ipv6Options = Field(default=Ipv6Options(), alias="ipv6Options")
    pre_join_commands: tuple[str, ...] = ()
    post_join_commands: tuple[str, ...] = ()


def set_fields(node_class: LinodeNodeClass) -> dict[str, object]:
    """What the class sets beyond the fields of both modes."""
    return {name: value for name, value in (node_class.spec.model_extra or {}).items() if value not in ("", [], {})}


def instance_settings(node_class: LinodeNodeClass) -> InstanceSettings:
    """Raises ValueError for what only another project's copy of the CRD lets in."""
    return InstanceSettings.model_validate(set_fields(node_class))
