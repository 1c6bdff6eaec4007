"""What the API server accepts in the parts of a pod that decide where it runs."""

from collections.abc import Mapping
from typing import Any

from domain.apis.meta import Json
from domain.apis.quantity import CPU, MEMORY, STORAGE, amount_of
from domain.manifests.shapes import (
    BOOLEAN,
    LABEL_KEY,
    LABEL_SELECTOR,
    LABELS,
    QUANTITIES,
    QUANTITY,
    SET_OPERATORS,
    TEMPLATE_METADATA,
    TEXT,
    Shape,
    among,
    clauses,
    integer,
    list_of,
    map_of,
    record,
    shown,
    sized,
    text,
)

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
# Fields of a pod's spec that slip in or out by one level of indentation.
PLACEMENT_FIELDS = "nodeSelector affinity tolerations topologySpreadConstraints containers initContainers volumes"


def _resource_names_problem(amounts: Mapping[str, Any]) -> str | None:
    for name in amounts:
        if name not in (CPU, MEMORY, STORAGE) and not name.startswith("hugepages-") and "/" not in name:
            return f"{shown(name)} is not cpu, memory, ephemeral-storage, hugepages-SIZE or a name like nvidia.com/gpu"
    return None


def _request_over_limit(resources: Json) -> str | None:
    limits = resources.get("limits") or {}
    for name, request in (resources.get("requests") or {}).items():
        limit = limits.get(name)
        if request is not None and limit is not None and amount_of(name, str(request)) > amount_of(name, str(limit)):
            return f"the request for {name}, {request}, is above its limit, {limit}"
    return None


def _toleration_problem(toleration: Json) -> str | None:
    if toleration.get("operator") == "Exists":
        return "the operator Exists takes no value" if toleration.get("value") else None
    return None if toleration.get("key") else "a toleration without a key needs the operator Exists"


_AMOUNTS = map_of(QUANTITY, _resource_names_problem)
_RESOURCES = record({"requests": _AMOUNTS, "limits": _AMOUNTS}, _request_over_limit, unread="claims")
_PORT = record(
    {
        "containerPort": integer(1, 65535),
        "hostPort": integer(0, 65535),
        "protocol": text(among("", "TCP", "UDP", "SCTP")),
    },
    required="containerPort",
    unread="name hostIP",
)
_CONTAINER = record(
    {
        "name": TEXT,
        "resources": _RESOURCES,
        "ports": list_of(_PORT),
        "restartPolicy": text(among("Always", "OnFailure", "Never")),
    },
    unread="image imagePullPolicy command args workingDir env envFrom resizePolicy restartPolicyRules volumeMounts "
    "volumeDevices livenessProbe readinessProbe startupProbe lifecycle terminationMessagePath "
    "terminationMessagePolicy securityContext stdin stdinOnce tty",
    misplaced=f"requests limits cpu memory hostPort replicas {PLACEMENT_FIELDS}",
)

_NODE_TERM = record({"matchExpressions": clauses(*SET_OPERATORS, "Gt", "Lt"), "matchFields": clauses("In", "NotIn")})
NODE_SELECTOR = record({"nodeSelectorTerms": list_of(_NODE_TERM, sized(least=1))}, required="nodeSelectorTerms")
_POD_TERM = record(
    {
        "topologyKey": LABEL_KEY,
        "labelSelector": LABEL_SELECTOR,
        "namespaces": list_of(TEXT),
        "namespaceSelector": LABEL_SELECTOR,
        "matchLabelKeys": list_of(LABEL_KEY),
        "mismatchLabelKeys": list_of(LABEL_KEY),
    },
    required="topologyKey",
)


def _weighted(name: str, term: Shape) -> Shape:
    return list_of(record({"weight": integer(1, 100), name: term}, required=f"weight {name}"))


_POD_AFFINITY = record({_REQUIRED: list_of(_POD_TERM), _PREFERRED: _weighted("podAffinityTerm", _POD_TERM)})
_AFFINITY = record(
    {
        "nodeAffinity": record({_REQUIRED: NODE_SELECTOR, _PREFERRED: _weighted("preference", _NODE_TERM)}),
        "podAffinity": _POD_AFFINITY,
        "podAntiAffinity": _POD_AFFINITY,
    }
)
_SPREAD = record(
    {
        "topologyKey": text(sized(least=1)),
        "maxSkew": integer(1),
        "whenUnsatisfiable": text(among("DoNotSchedule", "ScheduleAnyway")),
        "labelSelector": LABEL_SELECTOR,
        "minDomains": integer(1),
        "matchLabelKeys": list_of(LABEL_KEY),
        "nodeAffinityPolicy": text(among("Honor", "Ignore")),
        "nodeTaintsPolicy": text(among("Honor", "Ignore")),
    },
    required="topologyKey maxSkew whenUnsatisfiable",
)
TOLERATIONS = list_of(
    record(
        {
            "key": TEXT,
            "operator": text(among("", "Equal", "Exists")),
            "value": TEXT,
            "effect": text(among("", "NoSchedule", "PreferNoSchedule", "NoExecute")),
        },
        _toleration_problem,
        unread="tolerationSeconds",
    )
)

PVC_SPEC = record(
    {
        "storageClassName": TEXT,
        "volumeName": TEXT,
        "accessModes": list_of(text(among("ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany", "ReadOnlyMany"))),
        "resources": record({"requests": QUANTITIES, "limits": QUANTITIES}),
    },
    unread="selector volumeMode dataSource dataSourceRef volumeAttributesClassName",
    misplaced="requests",
)
_VOLUME = record(
    {"name": TEXT, "persistentVolumeClaim": record({"claimName": TEXT}, required="claimName", unread="readOnly")},
    required="name",
    unread="ephemeral emptyDir configMap secret projected hostPath downwardAPI csi nfs image",
    misplaced="claimName",
)

POD_SPEC = record(
    {
        "containers": list_of(_CONTAINER, sized(least=1)),
        "initContainers": list_of(_CONTAINER),
        "resources": _RESOURCES,
        "overhead": _AMOUNTS,
        "nodeName": TEXT,
        "nodeSelector": LABELS,
        "affinity": _AFFINITY,
        "tolerations": TOLERATIONS,
        "topologySpreadConstraints": list_of(_SPREAD),
        "volumes": list_of(_VOLUME),
        "hostNetwork": BOOLEAN,
        "priorityClassName": TEXT,
        "runtimeClassName": TEXT,
    },
    required="containers",
    unread="ephemeralContainers restartPolicy terminationGracePeriodSeconds activeDeadlineSeconds dnsPolicy dnsConfig "
    "serviceAccountName serviceAccount automountServiceAccountToken hostPID hostIPC hostUsers hostAliases "
    "shareProcessNamespace securityContext imagePullSecrets hostname hostnameOverride subdomain setHostnameAsFQDN "
    "schedulerName priority preemptionPolicy readinessGates enableServiceLinks os schedulingGates resourceClaims "
    "schedulingGroup",
    misplaced="requests limits replicas nodeAffinity podAffinity podAntiAffinity volumeClaimTemplates",
)
POD_TEMPLATE = record({"metadata": TEMPLATE_METADATA, "spec": POD_SPEC}, required="spec")
