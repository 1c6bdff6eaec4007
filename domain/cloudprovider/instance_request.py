"""The body of the call that creates a claim's Linode."""

import base64
import re
from collections.abc import Sequence

from domain.apis.meta import Json
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodeclass import InstanceSettings
from domain.cloudprovider.facts import Subnet
from domain.cloudprovider.tags import claim_key, distinct_tags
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
    legacy_interfaces: bool = True,
) -> Json:
    """Returns the create call's body, which contains secrets. The Linode stays off until its disks are in place."""
    settings = joining.settings
    optional = {
        "authorized_keys": [key.strip() for key in settings.authorized_keys] or None,
        "authorized_users": list(settings.authorized_users) or None,
        "backups_enabled": settings.backups_enabled,
        "disk_encryption": settings.disk_encryption or None,
        "placement_group": settings.placement_group.to_wire() if settings.placement_group else None,
    }
    return {
        "label": joining.node_name,
        "type": instance_type,
        "region": region,
        "tags": distinct_tags(tags),
        "image": settings.image,
        "root_pass": password,
        "booted": False,
        "boot_size": root_size,
        "swap_size": settings.swap_size,
        "metadata": {"user_data": base64.b64encode(user_data(joining)).decode()},
        **(_legacy_network if legacy_interfaces else _linode_network)(settings, subnet),
        **{name: value for name, value in optional.items() if value is not None},
    }


def _legacy_network(settings: InstanceSettings, subnet: Subnet | None) -> Json:
    # Named, since an account can default to the other kind.
    fields = {"interface_generation": "legacy_config", **_firewall(settings)}
    if subnet is None:
        return {**fields, "private_ip": True}
    # The 1:1 NAT is its way out, to the packages and to a public control plane.
    vpc = {"purpose": "vpc", "primary": True, "subnet_id": subnet.id, "ipv4": {"nat_1_1": "any"}, **_ipv6(settings)}
    return {**fields, "interfaces": [vpc]}


def _linode_network(settings: InstanceSettings, subnet: Subnet | None) -> Json:
    """Returns the same for Linode interfaces, which each name their firewall and allow no private address."""
    interface: Json = {"public": {}}
    if subnet:
        address = {"address": "auto", "primary": True, "nat_1_1_address": "auto"}
        vpc = {"subnet_id": subnet.id, "ipv4": {"addresses": [address]}, **_ipv6(settings)}
        interface = {"vpc": vpc, "default_route": {"ipv4": True}}
    return {"interface_generation": "linode", "network_helper": True, "interfaces": [interface | _firewall(settings)]}


def _firewall(settings: InstanceSettings) -> Json:
    return {"firewall_id": settings.firewall_id} if settings.firewall_id else {}


def _ipv6(settings: InstanceSettings) -> Json:
    options = settings.ipv6_options
    asked = {"slaac": options.enable_slaac, "ranges": options.enable_ranges}
    ranges = {name: [{"range": "/64"}] for name, enabled in asked.items() if enabled}
    return {"ipv6": {**ranges, "is_public": options.is_public}} if options.wanted else {}
