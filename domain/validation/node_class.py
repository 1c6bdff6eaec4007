"""What the schema cannot check on a LinodeNodeClass, in either mode."""

import ipaddress
import re
from collections.abc import Iterator
from functools import lru_cache

from pydantic import ValidationError

from domain.apis import nodeclass
from domain.apis.conditions import Problem
from domain.apis.quantity import GIB, MEMORY, STORAGE
from domain.cloudprovider.capacity import (
    DATA_DEVICES,
    LEAST_ROOT_DISK,
    allocatable,
    data_disks,
    least_storage,
    swap_device,
)
from domain.cloudprovider.facts import CLUSTER, Finding, InstanceFacts, LkeFacts, Reference
from domain.cloudprovider.instance_types import Catalog
from domain.cloudprovider.tags import LONGEST_CLASS_NAME, LONGEST_TAG, SHORTEST_TAG, is_reserved
from domain.cloudprovider.user_data import MOST_BYTES, bytes_over
from domain.state.cluster import Cluster
from domain.state.gates import TAINT_PROPAGATION, Gates
from domain.validation.instance_fields import instance_fields
from domain.validation.labels import taint_faults

PENDING = "ValidationPending"

_LONGEST_DISK_LABEL = 48
_REASONS = {
    "region": "RegionValidationFailed",
    "image": "ImageValidationFailed",
    "firewall": "FirewallValidationFailed",
    "VPC": "VPCValidationFailed",
    "placement group": "PlacementGroupValidationFailed",
}


def field_problem(node_class: nodeclass.LinodeNodeClass) -> Problem | None:
    return _field_problem(node_class.spec.model_dump_json(by_alias=True))


def references_problem(node_class: nodeclass.LinodeNodeClass, catalog: Catalog, facts: InstanceFacts) -> Problem | None:
    """Checks that the disks fit and that what the class names exists in Linode. Its fields must be valid."""
    settings, unknown = nodeclass.instance_settings(node_class), []
    needed, largest = least_storage(settings), max((each.disk for each in catalog.linode_types), default=0)
    if needed > largest:
        return Problem(
            "DiskValidationFailed", f"the disks need {needed} MiB, and the largest instance type has {largest}"
        )
    for reference in facts.needed(settings, catalog.region):
        finding = facts.of(reference)
        if finding is None:
            unknown.append(reference)
        elif finding.refusal:
            return Problem("ClusterNotJoinable" if reference == CLUSTER else "AuthorizationFailed", finding.refusal)
        elif fault := next(_unsuitable(reference, finding, settings, catalog.region, facts), None):
            return Problem(_REASONS[reference.kind], f"{reference} {fault}")
    return Problem(PENDING, f"the {unknown[0]} has not been looked up yet") if unknown and not facts.trusting else None


def _unsuitable(
    reference: Reference, finding: Finding, settings: nodeclass.InstanceSettings, region: str, facts: InstanceFacts
) -> Iterator[str]:
    if not finding.exists or finding.status == "deleted":
        yield "does not exist, or LINODE_TOKEN's user may not see it"
    if finding.region not in ("", region):
        yield f"is in {finding.region}, not in {region}"
    if reference.kind == "region":
        needed = ["Metadata", *(["Disk Encryption"] if settings.disk_encryption == "enabled" else [])]
        yield from (f"does not offer {each}" for each in needed if each not in finding.capabilities)
    elif reference.kind == "image":
        if "cloud-init" not in finding.capabilities:
            yield "does not support cloud-init, so its machines could not join"
        if finding.status not in ("", "available"):
            yield f"is {finding.status}, not available"
        if finding.size > (settings.os_disk.mib or finding.size):
            yield f"needs {finding.size} MiB, which is more than spec.osDisk.size"
    elif reference.kind == "VPC" and facts.subnet_for(settings) is None:
        which = f"subnet {settings.subnet_id}" if settings.subnet_id else "subnet"
        yield f"has no {which}" + (" with an IPv6 range" if settings.ipv6_options.wanted else "")


@lru_cache(maxsize=256)
def _field_problem(spec_json: str) -> Problem | None:
    """Checks a class's fields. Cached, since every claim's drift asks, and this parses keys and renders user data."""
    node_class = nodeclass.LinodeNodeClass(spec=nodeclass.NodeClassSpec.model_validate_json(spec_json))
    try:
        settings = nodeclass.instance_settings(node_class)
        disk_faults = list(_disk_faults(settings))
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        return Problem("InstanceValidationFailed", f"spec.{'.'.join(map(str, first['loc']))}: {first['msg']}")
    except ValueError as error:
        return Problem("DiskValidationFailed", str(error))
    kubelet = node_class.spec.kubelet
    checks = {
        "ImageValidationFailed": _image_faults(settings),
        "AuthorizedKeysValidationFailed": _login_faults(settings),
        "DiskValidationFailed": iter(disk_faults),
        "VPCValidationFailed": _network_faults(settings),
        "KubeletValidationFailed": _dns_faults(kubelet),
        "UserDataValidationFailed": _user_data_faults(settings, kubelet),
    }
    return next((Problem(reason, fault) for reason, faults in checks.items() for fault in faults), None)


def _image_faults(settings: nodeclass.InstanceSettings) -> Iterator[str]:
    if not re.fullmatch(r"\w[\w.-]{0,63}/\w[\w.+-]{0,127}", settings.image, re.ASCII):
        yield "spec.image is not an image's ID; write it like linode/debian12 or private/12345"


def _login_faults(settings: nodeclass.InstanceSettings) -> Iterator[str]:
    for index, key in enumerate(settings.authorized_keys):
        # Not quoted, as it may be a private key.
        if not _is_public_key(key.strip()):
            yield f"spec.authorizedKeys[{index}] is not a public SSH key; give the one line of a .pub file"
    for index, user in enumerate(settings.authorized_users):
        if not re.fullmatch(r"[\w.@+-]{1,64}", user, re.ASCII):
            yield f"spec.authorizedUsers[{index}] is not a Linode username"


def _is_public_key(text: str) -> bool:
    # Imported here, as no command should pay for it in lke mode.
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_ssh_public_key

    try:
        load_ssh_public_key(text.encode())
    except (ValueError, UnsupportedAlgorithm, NotImplementedError):
        return False
    # A second line would be a second key, which nothing has checked.
    return text.replace("\t", " ").isprintable()


def _disk_faults(settings: nodeclass.InstanceSettings) -> Iterator[str]:
    yield from _faults_of_disk("spec.osDisk", settings.os_disk)
    if (settings.os_disk.mib or LEAST_ROOT_DISK) < LEAST_ROOT_DISK:
        yield f"spec.osDisk.size is {settings.os_disk.mib} MiB, and Linode's smallest boot disk is 8Gi"
    if settings.os_disk.filesystem not in ("", "ext4"):
        yield "spec.osDisk.filesystem can only be ext4, as the image brings its own"
    for device, disk in sorted(settings.data_disks.items()):
        if device not in DATA_DEVICES or disk.size is None:
            yield f"spec.dataDisks.{device} needs a size, and a device from sdb to sdh"
        yield from _faults_of_disk(f"spec.dataDisks.{device}", disk)
    labels = [settings.os_disk.label, *(disk.label for disk in data_disks(settings))]
    if len(set(labels)) < len(labels):
        yield "each disk needs a label of its own, since Tenon finds it again by that"
    if settings.swap_size < 0:
        yield "spec.swapSize is negative"
    if settings.swap_size and not swap_device(settings):
        yield "seven data disks leave no device for swap; remove one, or spec.swapSize"


def _faults_of_disk(field: str, disk: nodeclass.Disk) -> Iterator[str]:
    if disk.disk_id:
        yield f"{field}.diskID cannot be used: a disk belongs to one Linode, and each node is a new one"
    if disk.mib == 0:
        yield f"{field}.size is under 1Mi; write it with a unit, like 40Gi"
    if len(disk.label) > _LONGEST_DISK_LABEL:
        yield f"{field}.label has more than {_LONGEST_DISK_LABEL} characters"


def _network_faults(settings: nodeclass.InstanceSettings) -> Iterator[str]:
    options = settings.ipv6_options
    if not settings.vpc_id and (settings.subnet_id or options.wanted):
        yield f"spec.{'subnetID' if settings.subnet_id else 'ipv6Options'} needs spec.vpcID"
    if options.is_public and not (options.enable_slaac or options.enable_ranges):
        yield "spec.ipv6Options.isPublicIPv6 needs enableSLAAC or enableRanges"


def _dns_faults(kubelet: nodeclass.Kubelet) -> Iterator[str]:
    for address in (kubelet.model_extra or {}).get("clusterDNS", ()):
        try:
            ipaddress.ip_address(address)
        except ValueError:
            yield f"spec.kubelet.clusterDNS: {address!r} is not an IP address"


def _user_data_faults(settings: nodeclass.InstanceSettings, kubelet: nodeclass.Kubelet) -> Iterator[str]:
    if over := bytes_over(settings, kubelet):
        yield (
            f"with spec.preJoinCommands and postJoinCommands the user data is {over} bytes over Linode's limit of "
            f"{MOST_BYTES}; shorten them, or have one fetch a script"
        )


def class_problem(node_class: nodeclass.LinodeNodeClass, cluster: Cluster) -> Problem | None:
    lke, facts = cluster.catalog.lke, cluster.catalog.instances
    of_the_mode = _instance_mode_problem(node_class) if facts else _lke_mode_problem(node_class, lke)
    if problem := of_the_mode or _taint_problem(node_class, cluster.gates):
        return problem
    if message := _tag_problem(node_class):
        return Problem("TagValidationFailed", message)
    try:
        allocatable({MEMORY: GIB, STORAGE: GIB}, node_class.spec.kubelet)
    except ValueError as error:
        return Problem("KubeletValidationFailed", f"spec.kubelet: {error}")
    if lke.refusal:
        return Problem("AuthorizationFailed", lke.refusal)
    return references_problem(node_class, cluster.catalog, facts) if facts else None


def _instance_mode_problem(node_class: nodeclass.LinodeNodeClass) -> Problem | None:
    if node_class.spec.lke_k8s_version:
        return Problem("UnsupportedLKEFields", "not supported in instance mode: lkeK8sVersion")
    return field_problem(node_class)


def _lke_mode_problem(node_class: nodeclass.LinodeNodeClass, lke: LkeFacts) -> Problem | None:
    if offending := instance_fields(node_class):
        return Problem("UnsupportedInstanceFields", f"not supported in lke mode: {', '.join(offending)}")
    if problem := _version_problem(node_class.spec.lke_k8s_version, lke):
        return problem
    if len(node_class.name) > LONGEST_CLASS_NAME:
        message = f"metadata.name goes into a Linode tag, which leaves it {LONGEST_CLASS_NAME} characters"
        return Problem("TagValidationFailed", message)
    return None


def _taint_problem(node_class: nodeclass.LinodeNodeClass, gates: Gates) -> Problem | None:
    faults = list(taint_faults(node_class.spec.taints, gates))
    if node_class.spec.taints and TAINT_PROPAGATION not in gates:
        faults = [f"needs the feature gate {TAINT_PROPAGATION}"]
    return Problem("TaintValidationFailed", f"spec.taints: {'; '.join(faults)}") if faults else None


def _version_problem(version: str, lke: LkeFacts) -> Problem | None:
    if version and not lke.enterprise:
        return Problem("LKEK8sVersionUnsupported", "spec.lkeK8sVersion needs an LKE Enterprise cluster")
    if version and lke.dry_run and lke.k8s_version not in ("", version):
        message = f"spec.lkeK8sVersion is {version}, but the control plane runs {lke.k8s_version}; upgrade that first"
        return Problem("LKEK8sVersionControlPlaneMismatch", message)
    return None


def _tag_problem(node_class: nodeclass.LinodeNodeClass) -> str | None:
    for tag in node_class.spec.tags:
        if not SHORTEST_TAG <= len(tag) <= LONGEST_TAG:
            return f"spec.tags: {tag!r} must have {SHORTEST_TAG} to {LONGEST_TAG} characters"
        if is_reserved(tag):
            return f"spec.tags: {tag!r} has a key that Tenon sets itself"
    return None
