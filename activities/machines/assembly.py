"""Giving a Linode that is still off its data disks and its configuration. Each step is chosen from what exists."""

from activities.linode.instances import Instances
from activities.linode.models import Instance
from activities.machines.supplier import Progress
from domain.instances.build import Build


async def assemble(instances: Instances, instance: Instance, build: Build) -> Progress | None:
    """None once it can boot."""
    disks = sorted(await instances.disks(instance), key=lambda disk: disk.id)
    # Linode runs one job at a time on an instance.
    if not disks or any(disk.status != "ready" for disk in disks):
        return Progress(awaited=f"the disks of Linode {instance.id} to be ready")
    config = min(await instances.configs(instance), key=lambda each: each.id, default=None)
    if config is None or "sda" not in config.disk_ids:
        return Progress(awaited=f"Linode {instance.id} to get its configuration")
    root = config.disk_ids["sda"]
    devices, spare = {"sda": root}, [disk for disk in disks if disk.id != root]
    # The image's swap disk is older than any data disk, which may be for swap too.
    if build.swap_device and (swap := next((disk for disk in spare if disk.filesystem == "swap"), None)):
        devices[build.swap_device] = swap.id
        spare.remove(swap)
    for wanted in build.data_disks:
        made = next((disk for disk in spare if disk.label == wanted.label), None)
        if made is None:
            await instances.add_disk(instance, wanted)
            happened = f"Added the {wanted.size} MiB disk {wanted.device}"
            return Progress(awaited=f"the disk {wanted.device} of Linode {instance.id} to be ready", happened=happened)
        devices[wanted.device] = made.id
    if build.root_label and not any((disk.id, disk.label) == (root, build.root_label) for disk in disks):
        await instances.label_disk(instance, root, build.root_label)
    kernel = build.kernel or config.kernel
    if (devices, kernel) != (config.disk_ids, config.kernel):
        await instances.configure(instance, config.id, devices, kernel)
    return None
