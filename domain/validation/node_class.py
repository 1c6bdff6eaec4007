"""What the schema cannot check on a LinodeNodeClass."""

from domain.catalog.capacity import allocatable
from domain.lifecycle.tags import LONGEST_CLASS_NAME, LONGEST_TAG, RESERVED_TAG_KEYS, SHORTEST_TAG
from domain.validation.problem import Problem
from domain.wire.nodeclass import LinodeNodeClass
from domain.wire.quantity import GIB, MEMORY, STORAGE

_INSTANCE_FIELDS = (
    "authorizedKeys",
    "authorizedUsers",
    "backupsEnabled",
    "configuration",
    "dataDisks",
    "diskEncryption",
    "firewallID",
    "image",
    "ipv6Options",
    "osDisk",
    "placementGroup",
    "swapSize",
    "swap_size",
    "vpcID",
)


def class_problem(node_class: LinodeNodeClass) -> Problem | None:
    other_fields = {name for name, value in (node_class.spec.model_extra or {}).items() if value not in ("", [], {})}
    if offending := [name for name in _INSTANCE_FIELDS if name in other_fields]:
        return Problem("UnsupportedInstanceFields", f"not supported in lke mode: {', '.join(offending)}")
    if "lkeK8sVersion" in other_fields:
        return Problem("LKEK8sVersionUnsupported", "lkeK8sVersion needs an LKE Enterprise cluster")
    if message := _tag_problem(node_class):
        return Problem("TagValidationFailed", message)
    try:
        allocatable({MEMORY: GIB, STORAGE: GIB}, node_class.spec.kubelet)
    except ValueError as error:
        return Problem("KubeletValidationFailed", f"spec.kubelet: {error}")
    return None


def _tag_problem(node_class: LinodeNodeClass) -> str | None:
    if len(node_class.name) > LONGEST_CLASS_NAME:
        return f"metadata.name goes into a Linode tag, which leaves it {LONGEST_CLASS_NAME} characters"
    for tag in node_class.spec.tags:
        if not SHORTEST_TAG <= len(tag) <= LONGEST_TAG:
            return f"spec.tags: {tag!r} must have {SHORTEST_TAG} to {LONGEST_TAG} characters"
        if "=" in tag and tag.partition("=")[0] in RESERVED_TAG_KEYS:
            return f"spec.tags: {tag!r} has a key that Tenon sets itself"
    return None
