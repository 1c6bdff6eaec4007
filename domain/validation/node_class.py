"""What the schema cannot check on a LinodeNodeClass."""

from domain.apis.conditions import Problem
from domain.apis.instance_settings import set_fields
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.quantity import GIB, MEMORY, STORAGE
from domain.cloudprovider.capacity import allocatable
from domain.cloudprovider.facts import LkeFacts
from domain.cloudprovider.tags import LONGEST_CLASS_NAME, LONGEST_TAG, RESERVED_TAG_KEYS, SHORTEST_TAG
from domain.state.cluster import Cluster
from domain.state.gates import TAINT_PROPAGATION, Gates
from domain.validation.instance_class import field_problem, references_problem
from domain.validation.labels import taint_faults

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
    "postJoinCommands",
    "preJoinCommands",
    "subnetID",
    "swapSize",
    "swap_size",
    "vpcID",
)


def class_problem(node_class: LinodeNodeClass, cluster: Cluster) -> Problem | None:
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


def _instance_mode_problem(node_class: LinodeNodeClass) -> Problem | None:
    if node_class.spec.lke_k8s_version:
        return Problem("UnsupportedLKEFields", "not supported in instance mode: lkeK8sVersion")
    return field_problem(node_class)


def _lke_mode_problem(node_class: LinodeNodeClass, lke: LkeFacts) -> Problem | None:
    other_fields = set_fields(node_class)
    if offending := [name for name in _INSTANCE_FIELDS if name in other_fields]:
        return Problem("UnsupportedInstanceFields", f"not supported in lke mode: {', '.join(offending)}")
    if problem := _version_problem(node_class.spec.lke_k8s_version, lke):
        return problem
    if len(node_class.name) > LONGEST_CLASS_NAME:
        message = f"metadata.name goes into a Linode tag, which leaves it {LONGEST_CLASS_NAME} characters"
        return Problem("TagValidationFailed", message)
    return None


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
    for tag in node_class.spec.tags:
        if not SHORTEST_TAG <= len(tag) <= LONGEST_TAG:
            return f"spec.tags: {tag!r} must have {SHORTEST_TAG} to {LONGEST_TAG} characters"
        if "=" in tag and tag.partition("=")[0] in RESERVED_TAG_KEYS:
            return f"spec.tags: {tag!r} has a key that Tenon sets itself"
    return None
