"""The kinds that a plan reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from domain.apis import names
from domain.apis.autoscaling import CapacityBuffer, StoredPodTemplate, VerticalPodAutoscaler
from domain.apis.core import Node
from domain.apis.devices import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from domain.apis.meta import Json, KubeObject, LabelSelector
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.nodepool import NodeOverlay, NodePool
from domain.apis.pod import Pod
from domain.apis.storage import CsiNode, PersistentVolumeClaim, StorageClass
from domain.apis.workloads import DaemonSet, LimitRange, Namespace, PodDisruptionBudget, RuntimeClass, Service
from domain.manifests import models
from domain.manifests.pod_shapes import PLACEMENT_FIELDS, POD_SPEC, POD_TEMPLATE, PVC_SPEC, TOLERATIONS
from domain.manifests.shapes import (
    ANY,
    BOOLEAN,
    LABEL_SELECTOR,
    LABELS,
    QUANTITIES,
    TEMPLATE_METADATA,
    TEXT,
    Shape,
    among,
    integer,
    kube_object,
    list_of,
    matching,
    record,
    text,
)


@dataclass(frozen=True)
class Kind:
    api_version: str
    model: type[KubeObject]
    # None where a CRD gives the shape.
    shape: Shape | None
    # For a kind whose every version spells the fields that are read in the same way.
    any_version: bool = False


def _selector_misses_template(spec: Json) -> str | None:
    if spec.get("selector") is None:
        return None
    labels = (spec["template"].get("metadata") or {}).get("labels") or {}
    selector = LabelSelector.model_validate(spec["selector"])
    return None if selector.matches(labels) else "selector does not match template.metadata.labels"


def _workload(fields: Mapping[str, Shape], *, unread: str = "", misplaced: str = "") -> Shape:
    spec = record(
        {"template": POD_TEMPLATE, "selector": LABEL_SELECTOR, **fields},
        _selector_misses_template,
        required="template",
        unread=f"minReadySeconds revisionHistoryLimit {unread}",
        misplaced=f"resources {PLACEMENT_FIELDS} {misplaced}",
    )
    return kube_object({"spec": spec}, required="spec")


def _share_problem(value: Any) -> str | None:
    if type(value) is int and value >= 0:
        return None
    return matching("[0-9]{1,2}%|100%", "a count or a percentage")(value if isinstance(value, str) else str(value))


def _both_bounds(spec: Json) -> str | None:
    both = spec.get("minAvailable") is not None and spec.get("maxUnavailable") is not None
    return "minAvailable and maxUnavailable cannot both be set" if both else None


_REPLICATED = _workload(
    {"replicas": integer()}, unread="strategy paused progressDeadlineSeconds", misplaced="volumeClaimTemplates"
)
_PVC_TEMPLATE = record(
    {"metadata": TEMPLATE_METADATA, "spec": PVC_SPEC}, required="metadata", unread="apiVersion kind status"
)
_STATEFUL_SET = _workload(
    {"replicas": integer(), "ordinals": record({"start": integer()}), "volumeClaimTemplates": list_of(_PVC_TEMPLATE)},
    unread="serviceName podManagementPolicy updateStrategy persistentVolumeClaimRetentionPolicy",
)
_JOB = _workload(
    {"parallelism": integer(), "completions": integer(), "suspend": BOOLEAN},
    unread="activeDeadlineSeconds backoffLimit backoffLimitPerIndex maxFailedIndexes completionMode manualSelector "
    "ttlSecondsAfterFinished podFailurePolicy successPolicy podReplacementPolicy managedBy",
    misplaced="replicas",
)
_AUTOSCALER = kube_object(
    {
        "spec": record(
            {"minReplicas": integer(), "maxReplicas": integer()}, unread="scaleTargetRef metrics behavior", misplaced=""
        )
    }
)
_SHARE = Shape(rules=(_share_problem,))
_PDB = kube_object(
    {
        "spec": record(
            {"selector": LABEL_SELECTOR, "minAvailable": _SHARE, "maxUnavailable": _SHARE},
            _both_bounds,
            unread="unhealthyPodEvictionPolicy",
        )
    }
)
_LIMIT = record(
    {"type": TEXT, **dict.fromkeys(("default", "defaultRequest", "max", "min", "maxLimitRequestRatio"), QUANTITIES)},
    required="type",
)
_RUNTIME_CLASS = kube_object(
    {
        "overhead": record({"podFixed": QUANTITIES}),
        "scheduling": record({"nodeSelector": LABELS, "tolerations": TOLERATIONS}),
    },
    unread="handler",
)
_PRIORITY_CLASS = kube_object({"value": ANY, "globalDefault": BOOLEAN}, unread="description preemptionPolicy")
_STORAGE_CLASS = kube_object(
    {"provisioner": TEXT, "volumeBindingMode": text(among("Immediate", "WaitForFirstConsumer"))},
    required="provisioner",
    unread="parameters reclaimPolicy mountOptions allowVolumeExpansion allowedTopologies",
)
# For kinds that people seldom write by hand, or of which little is read. Their models check what is.
_LOOSE = kube_object({"spec": ANY})

KINDS: Mapping[str, Kind] = {
    "NodePool": Kind(f"{names.KARPENTER}/v1", NodePool, None),
    "NodeClaim": Kind(f"{names.KARPENTER}/v1", NodeClaim, None),
    "NodeOverlay": Kind(f"{names.KARPENTER}/v1alpha1", NodeOverlay, None),
    names.NODE_CLASS_KIND: Kind(f"{names.LINODE}/v1alpha1", LinodeNodeClass, None),
    "CapacityBuffer": Kind("autoscaling.x-k8s.io/v1beta1", CapacityBuffer, None),
    "PodTemplate": Kind("v1", StoredPodTemplate, kube_object({"template": POD_TEMPLATE}, required="template")),
    "Deployment": Kind("apps/v1", models.Deployment, _REPLICATED),
    "ReplicaSet": Kind("apps/v1", models.ReplicaSet, _REPLICATED),
    "StatefulSet": Kind("apps/v1", models.StatefulSet, _STATEFUL_SET),
    "DaemonSet": Kind("apps/v1", DaemonSet, _workload({}, unread="updateStrategy", misplaced="replicas")),
    "Job": Kind("batch/v1", models.Job, _JOB),
    "HorizontalPodAutoscaler": Kind("autoscaling/v2", models.HorizontalPodAutoscaler, _AUTOSCALER, any_version=True),
    "VerticalPodAutoscaler": Kind("autoscaling.k8s.io/v1", VerticalPodAutoscaler, _LOOSE, any_version=True),
    "Pod": Kind("v1", Pod, kube_object({"spec": POD_SPEC}, required="spec")),
    "Node": Kind("v1", Node, _LOOSE),
    "Namespace": Kind("v1", Namespace, _LOOSE),
    "Service": Kind("v1", Service, _LOOSE),
    "LimitRange": Kind("v1", LimitRange, kube_object({"spec": record({"limits": list_of(_LIMIT)})})),
    "PriorityClass": Kind("scheduling.k8s.io/v1", models.PriorityClass, _PRIORITY_CLASS),
    "RuntimeClass": Kind("node.k8s.io/v1", RuntimeClass, _RUNTIME_CLASS),
    # Helm charts fall back to v1beta1 when they are rendered without a cluster.
    "PodDisruptionBudget": Kind("policy/v1", PodDisruptionBudget, _PDB, any_version=True),
    "PersistentVolumeClaim": Kind("v1", PersistentVolumeClaim, kube_object({"spec": PVC_SPEC})),
    "PersistentVolume": Kind("v1", models.DeclaredVolume, _LOOSE),
    "StorageClass": Kind("storage.k8s.io/v1", StorageClass, _STORAGE_CLASS),
    "DeviceClass": Kind("resource.k8s.io/v1", DeviceClass, _LOOSE, any_version=True),
    "ResourceClaim": Kind("resource.k8s.io/v1", ResourceClaim, _LOOSE, any_version=True),
    "ResourceClaimTemplate": Kind("resource.k8s.io/v1", ResourceClaimTemplate, _LOOSE, any_version=True),
    "ResourceSlice": Kind("resource.k8s.io/v1", ResourceSlice, _LOOSE, any_version=True),
    "CSINode": Kind("storage.k8s.io/v1", CsiNode, _LOOSE),
}
_KIND_NAMES = {kind.model: name for name, kind in KINDS.items()}


def title_of(found: KubeObject) -> str:
    """Returns the kind and name, such as `Deployment shop/web`."""
    return f"{_KIND_NAMES.get(type(found), type(found).__name__)} {found.key}"
