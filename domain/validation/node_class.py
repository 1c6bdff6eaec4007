"""What the schema cannot check on a LinodeNodeClass."""

from domain.catalog.capacity import allocatable
from domain.catalog.lke import LkeFacts
from domain.cluster import Cluster
from domain.gates import TAINT_PROPAGATION, Gates
from domain.lifecycle.tags import LONGEST_CLASS_NAME, LONGEST_TAG, RESERVED_TAG_KEYS, SHORTEST_TAG
from domain.validation.problem import Problem
from domain.validation.taints import taint_faults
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


def class_problem(node_class: LinodeNodeClass, cluster: Cluster) -> Problem | None:
    lke = cluster.catalog.lke
    other_fields = {name for name, value in (node_class.spec.model_extra or {}).items() if value not in ("", [], {})}
    if offending := [name for name in _INSTANCE_FIELDS if name in other_fields]:
        return Problem("UnsupportedInstanceFields", f"not supported in lke mode: {', '.join(offending)}")
    if problem := _version_problem(node_class.spec.lke_k8s_version, lke) or _taint_problem(node_class, cluster.gates):
        return problem
    if message := _tag_problem(node_class):
        return Problem("TagValidationFailed", message)
    try:
        allocatable({MEMORY: GIB, STORAGE: GIB}, node_class.spec.kubelet)
    except ValueError as error:
        return Problem("KubeletValidationFailed", f"spec.kubelet: {error}")
    return Problem("AuthorizationFailed", lke.refusal) if lke.refusal else None


def _taint_problem(node_class: LinodeNodeClass, gates: Gates) -> Problem | None:
    faults = list(taint_faults(node_class.spec.taints, gates))
    if node_class.spec.taints and TAINT_PROPAGATION not in gates:
        faults = [f"needs the feature gate {TAINT_PROPAGATION}"]
    return Problem("TaintValidationFailed", f"spec.taints: {'; '.join(faults)}") if faults else None


def _version_problem(version: str, lke: LkeFacts) -> Problem | None:
    if version and not lke.enterprise:
        return Problem("LKEK8sVersionUnsupported", "spec.lkeK8sVersion needs an LKE Enterprise cluster")
    if version and lke.k8s_version not in ("", version):
        message = f"spec.lkeK8sVersion is {version}, but the control plane runs {lke.k8s_version}; upgrade that first"
        return Problem("LKEK8sVersionControlPlaneMismatch", message)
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
