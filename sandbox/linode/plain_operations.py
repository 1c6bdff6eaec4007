"""The calls that build a plain Linode, and those that look at what it can be given."""

import time
from typing import Any

from sandbox.linode import plain_validation as rules
from sandbox.linode import replies
from sandbox.linode.account import Account
from sandbox.linode.plain import Config, Disk, Plain
from sandbox.linode.refusals import ACCOUNT_LIMIT, SOLD_OUT, Refusal, check_not_gated, invalid
from sandbox.linode.routing import INSTANCE, Json, Operation, Request, found
from sandbox.linode.validation import checked_tags

DEVICES = tuple(f"sd{letter}" for letter in "abcdefgh")
FILESYSTEMS = ("raw", "swap", "ext3", "ext4", "initrd")


def create_instance(request: Request) -> Json:
    account, body, belongings = request.account, request.body, request.account.belongings
    rules.check_known(body, rules.CREATE_FIELDS)
    plan = account.plans[rules.checked_choice("type", body.get("type"), account.plans)]
    plain = Plain(rules.checked_choice("region", body.get("region"), replies.REGIONS))
    label = rules.checked_label(body.get("label", f"linode{time.time_ns()}"), account)
    tags = checked_tags(body.get("tags"))
    plain.image = rules.checked_choice("image", body.get("image"), (None, *belongings.images))
    plain.user_data = rules.checked_user_data(body, belongings.images.get(plain.image or ""), account)
    plain.placement_group = rules.checked_placement_group(body, account)
    encryption = body.get("disk_encryption", "disabled")
    plain.disk_encryption = rules.checked_choice("disk_encryption", encryption, ("enabled", "disabled"))
    rules.checked_choice("firewall_id", body.get("firewall_id"), (None, *belongings.firewalls))
    for flag in ("booted", "backups_enabled", "private_ip"):
        rules.checked_choice(flag, body.get(flag, False), (True, False))
    check_not_gated(plan.is_gated(enterprise=False), account.assume)
    plain.interface_generation = rules.checked_generation(body, account)
    plain.busy_until = time.time() + account.job_seconds
    if plain.image:
        _deploy_image(account, plain, body, plan.disk_mib, belongings.images[plain.image].size)
    if account.instance_limit is not None and len(account.instances) >= account.instance_limit:
        raise Refusal(400, ACCOUNT_LIMIT)
    if account.is_sold_out(plan.id):
        raise Refusal(403, SOLD_OUT)
    instance = account.add_instance(label, plan.id, account.stored_tags(tags, creating=True), plain)
    if plain.image and body.get("booted", True):
        account.boot(instance)
    return replies.instance_json(account, instance) | {"status": "provisioning"}


def _deploy_image(account: Account, plain: Plain, body: Json, storage: int, image_size: int) -> None:
    rules.check_login(body, account)
    swap = rules.checked_size("swap_size", body.get("swap_size", 512), 0, storage)
    least = max(image_size, rules.LEAST_BOOT_SIZE)
    root = rules.checked_size("boot_size", body.get("boot_size", storage - swap), least, storage - swap)
    kernel = rules.checked_choice("kernel", body.get("kernel", "linode/grub2"), account.belongings.kernels)
    plain.disks = [Disk(account.new_id(), f"{plain.image} Disk", root, "ext4", plain.busy_until)]
    if swap:
        plain.disks.append(Disk(account.new_id(), f"{swap} MB Swap Image", swap, "swap", plain.busy_until))
    devices = {device: disk.id for device, disk in zip(DEVICES, plain.disks, strict=False)}
    config = Config(account.new_id(), devices, kernel, helpers={"distro": True, "network": False})
    interfaces = rules.checked_interfaces(body, account, plain.interface_generation)
    if plain.interface_generation == "linode":
        plain.interfaces, plain.network_helper = interfaces, body.get("network_helper", account.network_helper)
    else:
        config.interfaces, config.helpers["network"] = interfaces, account.network_helper
    plain.configs = [config]


def list_disks(request: Request) -> list[Json]:
    return [_disk_json(disk) for disk in _plain(request).disks]


def create_disk(request: Request) -> Json:
    account, body, plain = request.account, request.body, _idle(request)
    rules.check_known(body, ("label", "size", "filesystem"))
    free = account.plans[request.instance().type].disk_mib - sum(disk.size for disk in plain.disks)
    size = rules.checked_size("size", body.get("size"), 1, free)
    filesystem = rules.checked_choice("filesystem", body.get("filesystem", "ext4"), FILESYSTEMS)
    label = _disk_label(body.get("label"))
    plain.busy_until = time.time() + account.job_seconds
    plain.disks.append(Disk(account.new_id(), label, size, filesystem, plain.busy_until))
    return _disk_json(plain.disks[-1]) | {"status": "not ready"}


def update_disk(request: Request) -> Json:
    disk = found(next((each for each in _plain(request).disks if each.id == int(request.path["disk"])), None))
    rules.check_known(request.body, ("label",))
    disk.label = _disk_label(request.body.get("label"))
    return _disk_json(disk)


def list_configs(request: Request) -> list[Json]:
    return [_config_json(config) for config in _plain(request).configs]


def update_config(request: Request) -> Json:
    body, plain = request.body, _plain(request)
    config = found(next((each for each in plain.configs if each.id == int(request.path["config"])), None))
    rules.check_known(body, ("devices", "kernel", "helpers"))
    if plain.interface_generation == "linode" and body.get("helpers", {}).get("network"):
        raise invalid("helpers.network", "Not valid with this kind of interface")
    kernel = rules.checked_choice("kernel", body.get("kernel", config.kernel), request.account.belongings.kernels)
    if "devices" in body:
        rules.check_known(body["devices"], DEVICES)
        known = [disk.id for disk in plain.disks]
        named = {name: device.get("disk_id") for name, device in body["devices"].items() if device}
        devices = {name: rules.checked_choice(f"devices.{name}", disk, known) for name, disk in named.items()}
        if len(set(devices.values())) < len(devices):
            raise invalid("devices", "A disk can be only one device")
        config.devices = devices
    config.kernel, config.helpers = kernel, body.get("helpers", config.helpers)
    return _config_json(config)


def boot_instance(request: Request) -> Json:
    plain = _idle(request)
    if request.instance().shown_status != "offline":
        raise Refusal(400, "Linode is already booted.")
    if plain.disk_at("sda") is None:
        raise Refusal(400, "Linode has no configuration profile to boot")
    request.account.boot(request.instance())
    return {}


def get_image(request: Request) -> Json:
    image = found(request.account.belongings.images.get(request.path["image"]))
    return {"id": request.path["image"], "is_public": True, **vars(image)}


def get_firewall(request: Request) -> Json:
    number = found(next((each for each in request.account.belongings.firewalls if each == _number(request)), None))
    return {"id": number, "label": f"firewall-{number}", "status": "enabled", "rules": {}, "tags": [], "entities": []}


def get_vpc(request: Request) -> Json:
    number = _number(request)
    vpc = found(request.account.belongings.vpcs.get(number))
    subnets = [
        {
            "id": subnet,
            "label": f"subnet-{subnet}",
            "ipv4": f"10.0.{index}.0/24",
            "ipv6": [{"range": f"2001:db8:{index}::/56"}] if has_ipv6 else [],
            "linodes": [],
        }
        for index, (subnet, has_ipv6) in enumerate(vpc.subnets.items())
    ]
    return {"id": number, "label": f"vpc-{number}", "region": vpc.region, "subnets": subnets}


def get_placement_group(request: Request) -> Json:
    number = _number(request)
    group = found(request.account.belongings.placement_groups.get(number))
    return {
        "id": number,
        "label": f"group-{number}",
        "region": group.region,
        "placement_group_type": "anti_affinity:local",
        "placement_group_policy": "strict",
        "is_compliant": True,
        "members": [{"linode_id": each.id, "is_compliant": True} for each in request.account.members_of(number)],
    }


def _number(request: Request) -> int:
    return int(request.path["number"])


def _plain(request: Request) -> Plain:
    return found(request.instance().plain)


def _idle(request: Request) -> Plain:
    plain = _plain(request)
    if plain.busy:
        raise Refusal(400, "Linode busy.")
    return plain


def _disk_label(label: Any) -> str:
    if not isinstance(label, str) or not 1 <= len(label) <= 48:
        raise invalid("label", "Length must be 1-48 characters")
    return label


def _disk_json(disk: Disk) -> Json:
    status = "ready" if time.time() >= disk.ready_at else "not ready"
    return {"id": disk.id, "label": disk.label, "size": disk.size, "filesystem": disk.filesystem, "status": status}


def _config_json(config: Config) -> Json:
    disks = {name: {"disk_id": disk, "volume_id": None} for name, disk in config.devices.items()}
    return {
        "id": config.id,
        "label": "My Disk Profile",
        "kernel": config.kernel,
        "root_device": "/dev/sda",
        "devices": {name: disks.get(name) for name in DEVICES},
        "interfaces": config.interfaces,
        "helpers": config.helpers,
    }


PLAIN_OPERATIONS = (
    Operation("POST", "/linode/instances", create_instance),
    Operation("GET", INSTANCE + "/disks", list_disks, ("label",)),
    Operation("POST", INSTANCE + "/disks", create_disk),
    Operation("PUT", INSTANCE + "/disks/{disk:[0-9]+}", update_disk),
    Operation("GET", INSTANCE + "/configs", list_configs, ("label",)),
    Operation("PUT", INSTANCE + "/configs/{config:[0-9]+}", update_config),
    Operation("POST", INSTANCE + "/boot", boot_instance),
    Operation("GET", "/images/{image:.+}", get_image, public=True),
    Operation("GET", "/networking/firewalls/{number:[0-9]+}", get_firewall, read_scope="firewall"),
    Operation("GET", "/vpcs/{number:[0-9]+}", get_vpc),
    Operation("GET", "/placement/groups/{number:[0-9]+}", get_placement_group),
)
