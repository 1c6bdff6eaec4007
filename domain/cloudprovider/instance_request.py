"""The body of the call that creates a claim's Linode."""

import base64
import re
from collections.abc import Sequence

from domain.apis.meta import Json
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodeclass import InstanceSettings
from domain.cloudprovider.facts import Subnet
from domain.cloudprovider.tags import claim_key
from domain.cloudprovider.user_data import JoinConfig, user_data

# With system:node: before it, the name then fits the 64 characters that X.509 gives a common name.
_LONGEST_LABEL = 52
_UID_DIGITS = 12


def instance_label(claim: NodeClaim) -> str:
    """Returns the Linode's label, also its Node's name. Linode refuses a duplicate label, so no retry buys twice."""
    stem = re.sub(r"[^a-z0-9]+", "-", claim.name if claim.name[:1].isalpha() else f"node-{claim.name}")
    return f"{stem[: _LONGEST_LABEL - _UID_DIGITS - 1].rstrip('-')}-{claim_key(claim.metadata.uid)[:_UID_DIGITS]}"


def is_a_given_label(label: str) -> bool:
    """Whether it has the form of an `instance_label`. Its digits say nothing, as a restore changes a claim's UID."""
    return re.search(rf"-[0-9a-f]{{{_UID_DIGITS}}}$", label) is not None


def instance_request(
    joining: JoinConfig,
    *,
    instance_type: str,
    region: str,
    root_size: int,
    tags: Sequence[str],
    subnet: Subnet | None,
    password: str,
) -> Json:
    """Returns the create call's body, which contains secrets. The Linode stays off until its disks are in place."""
    settings = joining.settings
    optional = {
        "authorized_keys": [key.strip() for key in settings.authorized_keys] or None,
        "authorized_users": list(settings.authorized_users) or None,
        "backups_enabled": settings.backups_enabled,
        "disk_encryption": settings.disk_encryption or None,
        "firewall_id": settings.firewall_id or None,
        "placement_group": settings.placement_group.to_wire() if settings.placement_group else None,
    }
    return {
        "label": joining.node_name,
        "type": instance_type,
        "region": region,
        "tags": list(dict.fromkeys(tags)),
        "image": settings.image,
        "root_pass": password,
        "booted": False,
        "boot_size": root_size,
        "swap_size": settings.swap_size,
        "metadata": {"user_data": base64.b64encode(user_data(joining)).decode()},
        # Named, since an account can default to the newer kind, which takes neither `firewall_id` nor `private_ip`.
        "interface_generation": "legacy_config",
        **({"interfaces": [_vpc_interface(settings, subnet)]} if subnet else {"private_ip": True}),
        **{name: value for name, value in optional.items() if value is not None},
    }


def _vpc_interface(settings: InstanceSettings, subnet: Subnet) -> Json:
    # The 1:1 NAT is its way out, to the packages and to a public control plane.
    interface: Json = {"purpose": "vpc", "primary": True, "subnet_id": subnet.id, "ipv4": {"nat_1_1": "any"}}
    options = settings.ipv6_options
    if options.wanted:
        asked = {"slaac": options.enable_slaac, "ranges": options.enable_ranges}
        ranges = {name: [{"range": "/64"}] for name, enabled in asked.items() if enabled}
        interface["ipv6"] = {**ranges, "is_public": options.is_public}
    return interface
