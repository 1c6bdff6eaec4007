"""The rules that Linode applies to the fields of a new instance."""

import base64
import re
from collections.abc import Collection, Mapping
from typing import Any

from sandbox.linode.account import Account
from sandbox.linode.plain import Image
from sandbox.linode.refusals import Refusal, invalid

Json = Mapping[str, Any]

CREATE_FIELDS = {
    *("region", "type", "label", "tags", "image", "root_pass", "authorized_keys", "authorized_users", "booted"),
    *("swap_size", "boot_size", "kernel", "backups_enabled", "disk_encryption", "firewall_id", "private_ip"),
    *("placement_group", "metadata", "interface_generation", "interfaces", "network_helper"),
}
LABEL = re.compile(r"[A-Za-z](?!.*(--|__|\.\.))[A-Za-z0-9._-]{1,62}[A-Za-z0-9]")
SSH_KEY = re.compile(r"(ssh-(rsa|dss|ed25519)|(sk-)?ecdsa-sha2-\S+|sk-ssh-ed25519\S+)[ \t]+[A-Za-z0-9+/]+=*([ \t].*)?")
MOST_USER_DATA = 16384
LEAST_BOOT_SIZE = 8192


def check_known(body: Json, fields: Collection[str]) -> None:
    # Linode may well ignore these. A refusal is what shows a client its misspelling.
    if unknown := sorted(body.keys() - set(fields)):
        raise invalid(unknown[0], "Unknown field")


def checked_choice(field: str, value: Any, choices: Collection[Any]) -> Any:
    if isinstance(value, list | dict) or value not in choices:
        raise invalid(field, f"{field} is not valid")
    return value


def checked_size(field: str, size: object, least: int, most: int) -> int:
    if not isinstance(size, int) or isinstance(size, bool) or size < least:
        raise invalid(field, f"Must be an integer of at least {least}")
    if size > most:
        raise invalid(field, "You do not have enough unallocated storage to create this Disk")
    return size


def checked_label(label: object, account: Account) -> str:
    if not isinstance(label, str) or not LABEL.fullmatch(label):
        raise invalid("label", "Must be 3-64 letters, digits, and single dashes, underscores or periods")
    if any(instance.label == label for instance in account.instances.values()):
        raise invalid("label", "Label must be unique")
    return label


def check_login(body: Json, account: Account) -> None:
    password, keys, users = body.get("root_pass"), body.get("authorized_keys") or [], body.get("authorized_users") or []
    if not (password or keys or users):
        raise Refusal(400, "Must provide valid root_pass, authorized_keys, or authorized_users")
    if password is not None:
        kinds = sum(bool(re.search(kind, str(password))) for kind in ("[a-z]", "[A-Z]", "[0-9]", r"[^a-zA-Z0-9]"))
        if not 7 <= len(str(password)) <= 128 or kinds < 2:
            raise invalid("root_pass", "Password does not meet strength requirement")
    if not isinstance(keys, list) or not all(isinstance(key, str) and SSH_KEY.fullmatch(key) for key in keys):
        raise invalid("authorized_keys", "SSH Key is not valid")
    for user in users:
        checked_choice("authorized_users", user, account.belongings.users)


def checked_user_data(body: Json, image: Image | None, account: Account) -> bytes:
    if not body.get("metadata"):
        return b""
    try:
        content = base64.b64decode(body["metadata"]["user_data"], validate=True)
    except (ValueError, TypeError, KeyError):
        raise invalid("metadata.user_data", "Must be base64") from None
    if len(content) > MOST_USER_DATA:
        raise invalid("metadata.user_data", f"Must be at most {MOST_USER_DATA} bytes before encoding")
    if body["region"] in account.belongings.regions_without_metadata:
        raise invalid("metadata", "The Metadata service is not available in this region")
    if image and "cloud-init" not in image.capabilities:
        raise invalid("metadata", "The image does not support cloud-init")
    return content


def checked_placement_group(body: Json, account: Account) -> int | None:
    asked = body.get("placement_group")
    if asked is None:
        return None
    groups = account.belongings.placement_groups
    number: int = checked_choice("placement_group", asked.get("id") if isinstance(asked, dict) else None, groups)
    check_known(asked, ("id", "compliant_only"))
    if groups[number].region != body["region"]:
        raise invalid("placement_group", "The placement group is in another region")
    if len(account.members_of(number)) >= groups[number].most_members:
        raise invalid("placement_group", "The placement group is full")
    return number


def checked_generation(body: Json, account: Account) -> str:
    allowed = account.interface_generations
    generation = body.get("interface_generation") or allowed[0]
    if generation not in allowed and account.assume.interface_refusal == "sentence":
        raise Refusal(400, f"This account may create Linodes only with {allowed[0]} interfaces")
    checked_choice("interface_generation", generation, allowed)
    for field in ("firewall_id", "private_ip") if generation == "linode" else ("network_helper",):
        if body.get(field):
            raise invalid(field, "Not valid with this kind of interface")
    return str(generation)


def checked_interfaces(body: Json, account: Account, generation: str) -> list[dict[str, Any]]:
    interfaces = body.get("interfaces") or []
    if not isinstance(interfaces, list) or len(interfaces) > 3 or not all(isinstance(i, dict) for i in interfaces):
        raise invalid("interfaces", "Must be a list of at most 3 interfaces")
    vpcs = (vpc for vpc in account.belongings.vpcs.values() if vpc.region == body["region"])
    has_ipv6 = {subnet: ranged for vpc in vpcs for subnet, ranged in vpc.subnets.items()}
    for interface in interfaces:
        if (vpc := _linode_vpc(interface, account) if generation == "linode" else _legacy_vpc(interface)) is not None:
            subnet = checked_choice("interfaces.subnet_id", vpc.get("subnet_id"), has_ipv6)
            if vpc.get("ipv6") and not has_ipv6[subnet]:
                raise invalid("interfaces.ipv6", "The subnet has no IPv6 range")
    return interfaces


def _legacy_vpc(interface: Json) -> Json | None:
    check_known(interface, ("purpose", "primary", "subnet_id", "ipv4", "ipv6", "ip_ranges", "label"))
    purpose = checked_choice("interfaces.purpose", interface.get("purpose"), ("public", "vlan", "vpc"))
    return interface if purpose == "vpc" else None


def _linode_vpc(interface: Json, account: Account) -> Json | None:
    check_known(interface, ("firewall_id", "default_route", "public", "vpc", "vlan"))
    checked_choice("interfaces.firewall_id", interface.get("firewall_id"), (None, *account.belongings.firewalls))
    if sum(interface.get(kind) is not None for kind in ("public", "vpc", "vlan")) != 1:
        raise invalid("interfaces", "Must be exactly one of public, vpc and vlan")
    vpc: Json | None = interface.get("vpc")
    if vpc is not None:
        check_known(vpc, ("subnet_id", "ipv4", "ipv6"))
        check_known(vpc.get("ipv4", {}), ("addresses", "ranges"))
    return vpc
