"""Karpenter objects with one field changed, and whether they are valid. For the API server and `tenon plan`."""

import copy
from dataclasses import dataclass

UNSET = object()
CLASS_REF = {"group": "karpenter.k8s.linode", "kind": "LinodeNodeClass", "name": "default"}
SMALLEST = {
    "NodePool": ("karpenter.sh/v1", {"template": {"spec": {"nodeClassRef": CLASS_REF, "requirements": []}}}),
    "NodeClaim": ("karpenter.sh/v1", {"nodeClassRef": CLASS_REF, "requirements": []}),
    "NodeOverlay": ("karpenter.sh/v1alpha1", {}),
    "LinodeNodeClass": ("karpenter.k8s.linode/v1alpha1", {}),
}


def manifest(kind, changes=None, name="case"):
    """The smallest valid object of a kind, with fields of its spec set by dotted path."""
    api_version, spec = SMALLEST[kind]
    spec = copy.deepcopy(spec)
    for path, value in (changes or {}).items():
        *parents, last = path.split(".")
        place = spec
        for parent in parents:
            place = place.setdefault(parent, {})
        if value is UNSET:
            del place[last]
        else:
            place[last] = value
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


@dataclass(frozen=True)
class Case:
    kind: str
    changes: dict
    # A word that the refusal must contain, or None for a valid object.
    refusal: str | None

    def __str__(self):
        return f"{self.kind} {self.changes}".replace(repr(UNSET), "unset")[:150]


def field(kind, path, *, good=(), bad=(), says=None, beside=None):
    refusal = says or path.rpartition(".")[2]
    return [
        *(Case(kind, {path: value, **(beside or {})}, None) for value in good),
        *(Case(kind, {path: value, **(beside or {})}, refusal) for value in bad),
    ]


def needs(key="size", operator="Exists", *values, **more):
    return [{"key": key, "operator": operator, **({"values": list(values)} if values else {}), **more}]


def taint(**changes):
    return [{"key": "example.com/a", "effect": "NoSchedule", **changes}]


WELL_KNOWN = [
    "karpenter.sh/capacity-type",
    "node.kubernetes.io/instance-type",
    "topology.kubernetes.io/zone",
    "topology.linode.com/region",
    "node-role.kubernetes.io/worker",
    "k8s.io/anything",
    "notkarpenter.sh/a",
    *(
        f"karpenter.k8s.linode/instance-{name}"
        for name in ("cpu", "memory", "disk", "transfer", "network-out", "class", "generation", "gpu-name", "gpu-count")
    ),
    "karpenter.k8s.linode/instance-accelerated-devices-count",
]
RESTRICTED = [
    "kubernetes.io/hostname",
    "karpenter.sh/other",
    "sub.karpenter.sh/a",
    "karpenter.k8s.linode/other",
    "sub.karpenter.k8s.linode/instance-cpu",
]
POOL_LABEL, CLASS_LABEL = "karpenter.sh/nodepool", "karpenter.k8s.linode/linodenodeclass"
MALFORMED_KEYS = ["", "a b", "-a", "a/b/c", "UPPER.com/a", "a" * 64, f"{'a' * 254}/{'b' * 63}"]


def requirement_cases(kind, path, *, also_allowed):
    refused = [key for key in (*RESTRICTED, POOL_LABEL, CLASS_LABEL) if key not in also_allowed]
    numeric = ("Gt", "Lt", "Gte", "Lte")
    return [
        *field(kind, path, good=[[needs(key)[0] for key in (*WELL_KNOWN, *also_allowed)], needs() * 100]),
        *field(kind, path, bad=[needs(key) for key in refused], says="restricted"),
        *field(kind, path, bad=[needs(key) for key in MALFORMED_KEYS] + [[{"operator": "Exists"}]], says="key"),
        *field(kind, path, good=[needs("a", "DoesNotExist"), needs("a", "In", ""), needs("a", "NotIn", "b")]),
        *field(kind, path, bad=[needs("a", "Equals", "b"), [{"key": "a"}]], says="operator"),
        *field(kind, path, bad=[needs("a", "In"), needs("a", "In", values=[])], says="at least one value"),
        *field(kind, path, bad=[needs("a", "In", value) for value in ("a b", "a" * 64, 4)], says="values"),
        *field(kind, path, good=[needs("a", operator, "0") for operator in numeric]),
        *field(kind, path, bad=[needs("a", operator) for operator in numeric], says="exactly one"),
        *field(kind, path, bad=[needs("a", "Gt", *each) for each in (["1", "2"], ["1.5"], ["x"])], says="exactly one"),
        *field(kind, path, bad=[needs("a", "Gt", "-1"), needs() * 101]),
    ]


def node_cases(kind, prefix):
    requirements = f"{prefix}requirements"
    bad_durations = ["1d", "1.5h", "10", "-1h", "5ms", ""]
    bad_taints = [taint(key="a b"), taint(key=""), taint(value="a b"), taint(effect="Never"), [{"key": "a"}]]
    return [
        *field(kind, requirements, good=[needs("a", "NotIn"), needs("a", "In", "b", "c", minValues=2)], bad=[UNSET]),
        *field(kind, requirements, good=[needs(minValues=50)]),
        *field(kind, requirements, bad=[needs(minValues=0), needs(minValues=51)], says="minValues"),
        *field(kind, requirements, bad=[needs("a", "In", "b", minValues=2)], says="as many values"),
        *field(kind, f"{prefix}taints", good=[taint(value="", timeAdded="2025-01-01T00:00:00Z")], bad=bad_taints),
        *field(kind, f"{prefix}startupTaints", good=[taint(effect="NoExecute")], bad=bad_taints),
        *field(kind, f"{prefix}expireAfter", good=["Never", "1h30m", "0s"], bad=bad_durations),
        *field(kind, f"{prefix}terminationGracePeriod", good=["30s"], bad=["Never", *bad_durations]),
        *field(kind, f"{prefix}nodeClassRef", bad=[UNSET]),
        *field(kind, f"{prefix}nodeClassRef.group", good=["karpenter.k8s.aws"], bad=[UNSET, "", "a/v1"]),
        *field(kind, f"{prefix}nodeClassRef.kind", bad=[UNSET, ""]),
        *field(kind, f"{prefix}nodeClassRef.name", bad=[UNSET, ""]),
    ]


def budget_cases(name, *, good=(), bad=(), **beside):
    def budgets(values):
        return [[{**beside, name: value}] for value in values]

    return field("NodePool", "disruption.budgets", good=budgets(good), bad=budgets(bad), says=name)


LABELS = "template.metadata.labels"
POOL_CASES = [
    *requirement_cases("NodePool", "template.spec.requirements", also_allowed=[]),
    *node_cases("NodePool", "template.spec."),
    *field("NodePool", "template", bad=[UNSET, {}]),
    *field("NodePool", LABELS, good=[dict.fromkeys(WELL_KNOWN, "a"), {f"k{n}": "" for n in range(100)}]),
    *field("NodePool", LABELS, bad=[{key: "a"} for key in (*RESTRICTED, POOL_LABEL, CLASS_LABEL)], says="restricted"),
    *field("NodePool", LABELS, bad=[{key: "a"} for key in MALFORMED_KEYS], says="label key"),
    *field("NodePool", LABELS, bad=[{"a": "b c"}, {"a": "b" * 64}, {f"k{n}": "" for n in range(101)}]),
    *field("NodePool", "template.metadata.annotations", good=[{"a": "any text"}], bad=[{"a": 1}]),
    *field("NodePool", "disruption.consolidationPolicy", good=["WhenEmpty", "Balanced"], bad=["WhenUnderutilized"]),
    *field("NodePool", "disruption.consolidateAfter", good=["Never", "1m30s"], bad=["never", "1d"]),
    *field("NodePool", "disruption.budgets", good=[[], [{}] * 50], bad=[[{}] * 51]),
    *budget_cases("nodes", good=["0", "250", "0%", "100%"], bad=["101%", "-1", "1.5", "", 1]),
    *budget_cases("reasons", good=[["Underutilized", "Empty", "Drifted"]], bad=[["Expired"], ["Empty"] * 51]),
    *budget_cases(
        "schedule", good=["@daily", "0 9 * * mon-fri"], bad=["@never", "* * * *", "0 0 9 * * *"], duration="1h"
    ),
    *budget_cases("duration", good=["8h", "90m", "1h30m", "8h0m0s"], bad=["30s", "1m1h", "1d"], schedule="@daily"),
    *budget_cases("schedule", bad=["@daily"]),
    *budget_cases("duration", bad=["1h"]),
    *field(
        "NodePool", "limits", good=[{"cpu": 8, "memory": "1.5Ti", "nodes": "3"}], bad=[{"cpu": "8x"}, {"cpu": "-1"}]
    ),
    *field("NodePool", "weight", good=[1, 100], bad=[0, 101, "1"]),
    *field("NodePool", "replicas", good=[0], bad=[-1]),
    *field("NodePool", "weight", bad=[1], beside={"replicas": 1}),
    *field("NodePool", "limits", good=[{}, {"nodes": 2}], bad=[{"cpu": 1}], says="only nodes", beside={"replicas": 1}),
    *field("NodePool", "limit", bad=[{"cpu": 1}]),
]
CLAIM_CASES = [
    *requirement_cases("NodeClaim", "requirements", also_allowed=[POOL_LABEL, CLASS_LABEL]),
    *node_cases("NodeClaim", ""),
    *field("NodeClaim", "resources.requests", good=[{"cpu": "1250m", "pods": "7"}], bad=[{"cpu": "much"}]),
]
OVERLAY_CASES = [
    *requirement_cases("NodeOverlay", "requirements", also_allowed=[POOL_LABEL]),
    *field("NodeOverlay", "requirements", bad=[needs("a", "NotIn"), needs(minValues=1)]),
    *field("NodeOverlay", "price", good=["5", "0.05"], bad=["+5", "-5", "5%", "", 5]),
    *field("NodeOverlay", "priceAdjustment", good=["+1", "-0.5", "+250%", "-99.9%", "-100%"]),
    *field("NodeOverlay", "priceAdjustment", bad=["1", "10%", "-101%", "-100.5%", "+"]),
    *field("NodeOverlay", "priceAdjustment", bad=["+1"], beside={"price": "1"}),
    *field("NodeOverlay", "capacity", good=[{"hugepages-2Mi": "100Mi", "example.com/fuse": 1}]),
    *field("NodeOverlay", "capacity", bad=[{name: 1} for name in ("cpu", "memory", "ephemeral-storage", "pods")]),
    *field("NodeOverlay", "weight", good=[0, 10000], bad=[-1, 10001]),
]

CLASS = "LinodeNodeClass"
DISK = {"diskID": 1, "size": "40Gi", "label": "data", "filesystem": "ext4"}
EVERY_INSTANCE_FIELD = {
    "image": "linode/ubuntu22.04",
    "authorizedKeys": ["ssh-ed25519 AAAA"],
    "authorizedUsers": ["someone"],
    "backupsEnabled": True,
    "firewallID": 1,
    "vpcID": 2,
    "configuration": {"kernel": "linode/grub2"},
    "ipv6Options": {"enableSLAAC": True, "enableRanges": False, "isPublicIPv6": True},
}
SOFT, GRACE = "kubelet.evictionSoft", "kubelet.evictionSoftGracePeriod"
CLASS_CASES = [
    Case(CLASS, EVERY_INSTANCE_FIELD, None),
    Case(CLASS, {"kubelet": {"clusterDNS": ["10.0.0.10"], "cpuCFSQuota": True, "evictionMaxPodGracePeriod": -1}}, None),
    *field(CLASS, "lkeK8sVersion", good=["v1.33.1+lke1"]),
    *field(CLASS, "tags", good=[["env:production", "t" * 50]], bad=[["t" * 51]]),
    *field(CLASS, "kubelet.maxPods", good=[0], bad=[-1]),
    *field(CLASS, "kubelet.podsPerCore", good=[0], bad=[-1]),
    *(
        case
        for path in ("kubelet.kubeReserved", "kubelet.systemReserved")
        for case in field(
            CLASS,
            path,
            good=[{"cpu": "100m", "memory": "1Gi", "ephemeral-storage": "1G", "pid": "1000"}],
            bad=[{"pods": "1"}, {"cpu": "-1"}, {"cpu": 1}],
        )
    ),
    *field(CLASS, "kubelet.evictionHard", good=[{"memory.available": each} for each in ("500Mi", "7.5%", "100%")]),
    *field(CLASS, "kubelet.evictionHard", bad=[{"memory": "1"}, {"pid.available": "101%"}, {"pid.available": "few"}]),
    *field(CLASS, GRACE, good=[{"nodefs.available": "1m30s"}], beside={SOFT: {"nodefs.available": "5%"}}),
    *field(CLASS, GRACE, bad=[{"nodefs.available": "5%"}, {}], beside={SOFT: {"nodefs.available": "5%"}}),
    *field(CLASS, SOFT, bad=[{"nodefs.available": "5%"}], says="needs an entry"),
    *field(CLASS, GRACE, bad=[{"nodefs.available": "1m"}], says="needs an entry"),
    *field(CLASS, SOFT, bad=[{"disk": "5%"}], says="eviction signals", beside={GRACE: {"disk": "1m"}}),
    *field(CLASS, "diskEncryption", good=["enabled", "disabled"], bad=["on"]),
    *field(CLASS, "swapSize", good=[512]),
    *field(CLASS, "swap_size", good=[512]),
    *field(CLASS, "swap_size", good=[512], bad=[256], beside={"swapSize": 512}),
    *field(CLASS, "placementGroup", good=[{"id": 1, "compliant_only": True}], bad=[{"compliant_only": True}]),
    *field(CLASS, "osDisk", good=[DISK], bad=[{"filesystem": "zfs"}, {"size": "big"}]),
    *field(CLASS, "dataDisks", good=[{f"sd{letter}": DISK for letter in "bcdefgh"}], bad=[{"sda": DISK}]),
]
CASES = {"NodePool": POOL_CASES, "NodeClaim": CLAIM_CASES, "NodeOverlay": OVERLAY_CASES, CLASS: CLASS_CASES}


def misjudged(case, refusal):
    """What is wrong with a verdict on the case, if anything. `refusal` is None when the object was accepted."""
    if case.refusal is None:
        return refusal and f"{case} was refused: {refusal}"
    if refusal is None:
        return f"{case} was accepted"
    return None if case.refusal in refusal else f"{case} was refused for another reason: {refusal}"
