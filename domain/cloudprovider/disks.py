"""How an instance type's storage is shared between the root disk, swap and data disks. Sizes are in MiB."""

from domain.apis.instance_settings import InstanceSettings
from domain.apis.launch_record import DataDisk

DATA_DEVICES = ("sdb", "sdc", "sdd", "sde", "sdf", "sdg", "sdh")
# Where Linode puts the swap disk that it makes with an image, and where the image looks for it.
USUAL_SWAP_DEVICE = "sdb"
# A root disk that only gets what is left over must still hold the image, the packages and a few containers.
LEAST_LEFTOVER = 8 * 1024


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
    return (settings.os_disk.mib or LEAST_LEFTOVER) + _beside_the_root(settings)


def root_size(settings: InstanceSettings, storage: int) -> int | None:
    """Returns the root disk's size, or None if the disks do not fit in the storage."""
    if least_storage(settings) > storage:
        return None
    return settings.os_disk.mib or storage - _beside_the_root(settings)


def _beside_the_root(settings: InstanceSettings) -> int:
    return settings.swap_size + sum(disk.mib or 0 for disk in settings.data_disks.values())
