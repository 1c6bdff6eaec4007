"""Dynamic Resource Allocation: claims for devices, their classes, and the devices that nodes publish."""

from collections.abc import Mapping

from pydantic import Field

from domain.apis.meta import Json, KubeObject, NamespacedObject, WireModel


class Cel(WireModel):
    expression: str = ""


class DeviceSelector(WireModel):
    cel: Cel = Cel()


class DeviceClassSpec(WireModel):
    selectors: tuple[DeviceSelector, ...] = ()


class DeviceClass(KubeObject):
    spec: DeviceClassSpec = DeviceClassSpec()


class ExactRequest(WireModel):
    device_class_name: str
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = Field(default=1, ge=0)
    admin_access: bool = False
    capacity: Json | None = None


class DeviceRequest(WireModel):
    name: str = ""
    # None for a request that lists alternatives in `firstAvailable`.
    exactly: ExactRequest | None = None


class DeviceRequests(WireModel):
    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[Json, ...] = ()


class ResourceClaimSpec(WireModel):
    devices: DeviceRequests = DeviceRequests()


class AllocatedDevice(WireModel):
    driver: str
    pool: str
    device: str
    admin_access: bool = False


class AllocatedDevices(WireModel):
    results: tuple[AllocatedDevice, ...] = ()


class Allocation(WireModel):
    devices: AllocatedDevices = AllocatedDevices()


class ResourceClaimStatus(WireModel):
    allocation: Allocation | None = None


class ResourceClaim(NamespacedObject):
    spec: ResourceClaimSpec = ResourceClaimSpec()
    status: ResourceClaimStatus = ResourceClaimStatus()


class ResourceClaimTemplateSpec(WireModel):
    spec: ResourceClaimSpec = ResourceClaimSpec()


class ResourceClaimTemplate(NamespacedObject):
    spec: ResourceClaimTemplateSpec = ResourceClaimTemplateSpec()


class DeviceAttribute(WireModel):
    string: str = ""


class DeviceTaint(WireModel):
    effect: str = ""


class Device(WireModel):
    name: str
    attributes: Mapping[str, DeviceAttribute] = Field(default_factory=dict)
    taints: tuple[DeviceTaint, ...] = ()


class DevicePool(WireModel):
    name: str
    generation: int = 0
    resource_slice_count: int = 1


class ResourceSliceSpec(WireModel):
    driver: str
    pool: DevicePool
    node_name: str = ""
    devices: tuple[Device, ...] = ()


class ResourceSlice(KubeObject):
    spec: ResourceSliceSpec
