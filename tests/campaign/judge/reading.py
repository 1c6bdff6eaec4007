"""Kubernetes objects as plain JSON. The names are spelled out here, so that the judge shares no mistake with Tenon."""

import json

NODE_POOL = "karpenter.sh/nodepool"
PLAN = "node.kubernetes.io/instance-type"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
DISRUPTED = "karpenter.sh/disrupted"
RETIRING = "tenon/retiring"
DECISION = "tenon/decision"
# What the campaign writes, so that its own acts have their place in the order of changes.
FOREIGN = "campaign/foreign"
RESTORED = "campaign/restored"
PAUSE_MARK = "pause"
FAULT_MARK = "fault-"


def name(obj):
    return obj["metadata"]["name"]


def labels(obj):
    return obj["metadata"].get("labels", {})


def annotations(obj):
    return obj["metadata"].get("annotations", {})


def deleting(obj):
    return "deletionTimestamp" in obj["metadata"]


def condition(obj, kind):
    return next((each for each in obj.get("status", {}).get("conditions", ()) if each["type"] == kind), {})


def is_true(obj, kind):
    return condition(obj, kind).get("status") == "True"


def taints(node):
    return {taint["key"] for taint in node["spec"].get("taints", ())}


def node_of(obj):
    """Of a pod or a claim."""
    return obj["spec"].get("nodeName") or obj.get("status", {}).get("nodeName", "")


def pool_of(claim):
    return labels(claim).get(NODE_POOL, "")


def pool_wanted_by(pod_spec):
    return pod_spec.get("nodeSelector", {}).get(NODE_POOL, "")


def app_of(pod):
    return labels(pod).get("app", "")


def available(pod):
    return is_true(pod, "Ready") and not deleting(pod)


def evicted(pod):
    return condition(pod, "DisruptionTarget").get("reason") == "EvictionByEvictionAPI"


def decision(claim):
    return json.loads(annotations(claim).get(DECISION, "{}"))


def leaving(claim):
    return deleting(claim) or RETIRING in annotations(claim)
