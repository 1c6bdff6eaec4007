"""Checks that the cluster's CRDs are this release's. The API server silently drops a field that its CRD lacks."""

from collections.abc import Iterator

from pydantic import Field

from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from domain.apis.formatting import some_of
from domain.apis.meta import Json, KubeObject
from domain.state.gates import CAPACITY_BUFFER, NODE_OVERLAY, Gates
from worker.cli.doctor.findings import Finding, failed, unless_any, warning
from worker.cli.plan.files import crd_of

_INSTALL = "install or upgrade the chart with crds.install=true, or apply the files in charts/tenon/files/crds"


class _Definition(KubeObject):
    spec: Json = Field(default_factory=dict)


_CRDS = kinds.Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", _Definition)


async def check_definitions(kube: KubeClient, gates: Gates) -> list[Finding]:
    findings = []
    for kind in ("NodePool", "NodeClaim", "LinodeNodeClass", *(["NodeOverlay"] if NODE_OVERLAY in gates else [])):
        ours = crd_of(kind)
        name = ours["metadata"]["name"]
        installed = await kube.get(_CRDS, name)
        if installed is None:
            findings.append(failed(f"the CRD {name} is not installed", _INSTALL))
        elif installed.deleting:
            fix = f"that cannot be undone; once it has gone, {_INSTALL}, and apply your manifests again"
            findings.append(failed(f"the CRD {name} is being deleted, and all of its objects with it", fix))
        elif missing := missing_fields(ours["spec"], installed.spec):
            findings.append(warning(f"the CRD {name} is not this release's, and lacks {some_of(missing)}", _INSTALL))
    if CAPACITY_BUFFER in gates:
        findings += await _check_buffers(kube)
    return unless_any(findings, "the CRDs are installed, with every field of this release")


async def _check_buffers(kube: KubeClient) -> list[Finding]:
    """Checks the CapacityBuffer CRD. It may be another autoscaler's, so the fix is never to replace it."""
    ours = crd_of(kinds.BUFFERS.name)
    name = ours["metadata"]["name"]
    installed = await kube.get(_CRDS, name)
    if installed is None or installed.deleting:
        state = "is being deleted" if installed else "is not installed"
        return [failed(f"the gate {CAPACITY_BUFFER} is on, but the CRD {name} {state}", f"{_INSTALL}/optional")]
    if missing := missing_fields(ours["spec"], installed.spec):
        return [warning(f"the CRD {name} lacks {some_of(missing)}", "upgrade whatever installed it")]
    return []


def missing_fields(wanted: Json, installed: Json) -> list[str]:
    served = {each["name"]: each["schema"]["openAPIV3Schema"] for each in installed["versions"] if each["served"]}
    return [
        field
        for version in wanted["versions"]
        for field in (
            _missing(version["schema"]["openAPIV3Schema"], served[version["name"]], "")
            if version["name"] in served
            else [f"version {version['name']}"]
        )
    ]


def _missing(wanted: Json, installed: Json, path: str) -> Iterator[str]:
    if installed.get("x-kubernetes-preserve-unknown-fields"):
        return
    if "items" in wanted:
        yield from _missing(wanted["items"], installed.get("items", {}), path)
    for name, schema in wanted.get("properties", {}).items():
        if name in installed.get("properties", {}):
            yield from _missing(schema, installed["properties"][name], f"{path}{name}.")
        else:
            yield f"{path}{name}"
