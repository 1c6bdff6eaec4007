"""The CRDs on a real API server."""

from pathlib import Path

import pytest
import yaml

from sandbox.kube import KubeError
from tests.charts.crd_cases import CASES, CLASS_REF, SMALLEST, manifest, misjudged, needs

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.yaml"))
DRY_RUN = {"dryRun": "All", "fieldValidation": "Strict"}


def collection(obj):
    plural = obj["kind"].lower() + ("es" if obj["kind"].endswith("s") else "s")
    namespace = "" if obj["kind"] in SMALLEST else f"/namespaces/{obj['metadata'].get('namespace', 'default')}"
    return f"/{'apis' if '/' in obj['apiVersion'] else 'api'}/{obj['apiVersion']}{namespace}/{plural}"


async def try_out(sandbox, obj):
    """The object as it would be stored. Nothing is, so no test that only calls this needs a reset."""
    return await sandbox.kube.request("POST", collection(obj), obj, params=DRY_RUN)


async def refusal_of(request):
    try:
        await request
    except KubeError as error:
        if error.status not in (400, 422):
            raise
        return str(error)
    return None


@pytest.mark.parametrize("kind", CASES)
async def test_each_rule_accepts_and_refuses_what_it_should(running_sandbox, kind):
    wrong = [
        misjudged(case, await refusal_of(try_out(running_sandbox, manifest(kind, case.changes))))
        for case in CASES[kind]
    ]

    assert list(filter(None, wrong)) == []


DISRUPTION = {
    "consolidationPolicy": "WhenEmptyOrUnderutilized",
    "consolidateAfter": "0s",
    "budgets": [{"nodes": "10%"}],
}


@pytest.mark.parametrize(
    ("kind", "given", "stored"),
    [
        ("NodePool", {}, {"template.spec.expireAfter": "720h", "disruption": DISRUPTION}),
        (
            "NodePool",
            {"template.spec.expireAfter": "90m", "disruption.budgets": [{}]},
            {"template.spec.expireAfter": "90m", "disruption": DISRUPTION},
        ),
        ("NodeClaim", {}, {"expireAfter": "720h"}),
        ("NodeOverlay", {}, {"requirements": []}),
        ("LinodeNodeClass", {}, {}),
    ],
)
async def test_defaults_are_filled_in_and_nothing_else(running_sandbox, kind, given, stored):
    result = await try_out(running_sandbox, manifest(kind, given))

    assert result["spec"] == manifest(kind, stored)["spec"]


async def test_fixed_fields_cannot_change_and_others_can(sandbox):
    ipv6 = {"enableSLAAC": True, "enableRanges": True, "isPublicIPv6": True}
    for obj in (
        manifest("NodePool", name="dynamic"),
        manifest("NodePool", {"replicas": 1}, name="static"),
        manifest("NodeClaim"),
        manifest("LinodeNodeClass", {"ipv6Options": ipv6}),
    ):
        await sandbox.kube.create(obj)

    def reference(**change):
        return {"template": {"spec": {"nodeClassRef": change}}}

    for kind, name, change, refusal in [
        ("NodePool", "dynamic", reference(name="other"), None),
        ("NodePool", "dynamic", reference(group="other"), "group cannot be changed"),
        ("NodePool", "dynamic", reference(kind="Other"), "kind cannot be changed"),
        ("NodePool", "dynamic", {"replicas": 1}, "cannot be added or removed"),
        ("NodePool", "static", {"replicas": None}, "cannot be added or removed"),
        ("NodePool", "static", {"replicas": 2}, None),
        ("NodeClaim", "case", {"expireAfter": "1h"}, "cannot be changed"),
        ("NodeClaim", "case", {"nodeClassRef": CLASS_REF}, None),
        ("LinodeNodeClass", "case", {"tags": ["new"]}, None),
        *(("LinodeNodeClass", "case", {"ipv6Options": {option: False}}, "cannot be changed") for option in ipv6),
    ]:
        verdict = await refusal_of(sandbox.kube.patch(kind, name, {"spec": change}))
        assert verdict is None if refusal is None else refusal in (verdict or ""), (kind, change, verdict)


def condition(kind, status):
    return {"type": kind, "status": status, "reason": kind, "message": "", "lastTransitionTime": "2025-01-01T00:00:00Z"}


READY = [condition("Ready", "True")]
CLAIM_LABELS = {
    "node.kubernetes.io/instance-type": "g6-standard-4",
    "karpenter.sh/capacity-type": "on-demand",
    "topology.kubernetes.io/zone": "us-east",
    "karpenter.sh/nodepool": "default",
}
CLAIM_STATUS = {
    "nodeName": "lke1-2-3",
    "providerID": "linode://7",
    "imageID": "linode/debian12",
    "capacity": {"cpu": "4"},
    "allocatable": {"cpu": "3900m"},
    "lastPodEventTime": "2025-01-01T00:00:00Z",
    "conditions": [*READY, condition("Drifted", "True")],
}
IMAGE = {"id": "linode/debian12", "label": "Debian 12", "deprecated": False, "requirements": needs("a", "In", "b")}


async def test_each_status_is_kept_whole_and_shown_in_columns(sandbox):
    pool_status = {"nodes": 2, "resources": {"cpu": "8", "memory": "16Gi"}, "nodeClassObservedGeneration": 1}
    for kind, spec, status, narrow, wide in [
        (
            "NodePool",
            {"weight": 5},
            {**pool_status, "conditions": READY},
            {"NodeClass": "default", "Nodes": 2},
            {"Weight": 5, "CPU": "8", "Memory": "16Gi"},
        ),
        (
            "NodeClaim",
            {},
            CLAIM_STATUS,
            {"Type": "g6-standard-4", "Capacity": "on-demand", "Zone": "us-east", "Node": "lke1-2-3"},
            {
                "ImageID": IMAGE["id"],
                "ID": "linode://7",
                "NodePool": "default",
                "NodeClass": "default",
                "Drifted": "True",
            },
        ),
        ("NodeOverlay", {"weight": 5}, {"conditions": READY}, {}, {"Weight": 5}),
        ("LinodeNodeClass", {}, {"conditions": READY, "linodeImages": [IMAGE]}, {}, {}),
    ]:
        obj = manifest(kind, spec) | {"metadata": {"name": "case", "labels": CLAIM_LABELS}}
        await sandbox.kube.create(obj)

        stored = await sandbox.kube.patch(kind, "case", {"status": status}, subresource="status")
        table = await sandbox.kube.request(
            "GET", collection(obj), accept="application/json;as=Table;g=meta.k8s.io;v=v1"
        )

        assert stored["status"] == status
        cells = zip(table["columnDefinitions"], table["rows"][0]["cells"], strict=True)
        shown = [(column["name"], column["priority"], cell) for column, cell in cells]
        age = next(cell for name, _, cell in shown if name == "Age")
        assert shown == [
            *((name, 0, cell) for name, cell in {"Name": "case", **narrow, "Ready": "True", "Age": age}.items()),
            *((name, 1, cell) for name, cell in wide.items()),
        ]


async def test_a_static_pool_scales_like_a_deployment(sandbox):
    await sandbox.kube.create(manifest("NodePool", {"replicas": 1}))
    pool = await sandbox.kube.patch("NodePool", "case", {"status": {"conditions": READY}}, subresource="status")
    assert pool["status"]["nodes"] == 0
    await sandbox.kube.patch("NodePool", "case", {"status": {"nodes": 1}}, subresource="status")

    scale = await sandbox.kube.patch("NodePool", "case", {"spec": {"replicas": 3}}, subresource="scale")

    assert scale["status"]["replicas"] == 1
    assert (await sandbox.kube.get("NodePool", "case"))["spec"]["replicas"] == 3


async def test_kubectl_finds_the_kinds_by_short_name_and_category(running_sandbox):
    found = {
        each["kind"]: (each.get("shortNames"), each["categories"], each["namespaced"])
        for api_version, _ in SMALLEST.values()
        for each in (await running_sandbox.kube.request("GET", f"/apis/{api_version}"))["resources"]
        if "/" not in each["name"]
    }

    assert found == {
        "NodePool": (None, ["karpenter"], False),
        "NodeClaim": (None, ["karpenter"], False),
        "NodeOverlay": (["overlays"], ["karpenter"], False),
        "LinodeNodeClass": (["lnc", "lncs"], ["karpenter"], False),
    }


async def test_every_example_applies(running_sandbox):
    objects = [obj for example in EXAMPLES for obj in yaml.safe_load_all(example.read_text())]
    # Its CRD is another project's. The test of predictions installs one, and applies that example.
    objects = [obj for obj in objects if obj["kind"] != "VerticalPodAutoscaler"]

    stored = [await try_out(running_sandbox, obj) for obj in objects]

    assert {obj["kind"] for obj in stored} >= {"LinodeNodeClass", "NodePool", "Deployment"}
