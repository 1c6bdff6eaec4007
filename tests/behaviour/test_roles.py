"""The chart's roles for people, on a real API server and with Temporal down."""

import json

import pytest

from domain.apis import names
from tests.support.chart import of_kind, render
from tests.support.chart_pods import Administrator
from tests.support.manifests import deployment, node_pool
from tests.support.world import annotations_of, name_of

GATES = "NodeOverlay=true,PredictionEnabled=true,CapacityBuffer=true"


@pytest.mark.slow
async def test_a_viewer_can_look_and_only_an_operator_can_replace_a_node(world, tmp_path, monkeypatch):
    await world.kube.create({"kind": "Namespace", "metadata": {"name": "ops"}})
    worker = await world.start(
        node_pool(), deployment(), SYSTEM_NAMESPACE="ops", FEATURE_GATES=GATES, IGNORE_DRA_REQUESTS="false"
    )
    await world.until_initialized()
    [pod], [node] = await world.until_running(1), await world.nodes()
    worker.kill()
    await world.sandbox.temporal.stop()
    roles = ("viewer", "operator")
    access = {f"{role}s": [{"kind": "ServiceAccount", "name": role, "namespace": "default"}] for role in roles}
    objects = render(world.sandbox.env["PATH"], {"access": access}, namespace="ops")
    await world.apply(*of_kind(objects, "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"))
    await world.apply(*({"kind": "ServiceAccount", "metadata": {"name": role}} for role in roles))

    async def tenon_as(role, *arguments):
        kubeconfig = Administrator(world.sandbox).kubeconfig_of("default", role, tmp_path)
        monkeypatch.setitem(world.sandbox.env, "KUBECONFIG", kubeconfig)
        return await world.tenon(*arguments)

    code, output, errors = await tenon_as("viewer", "status", "-o", "json")
    assert (code, errors) == (0, "")
    assert not [note for note in json.loads(output)["notes"] if "No worker has run" in note]
    for target in (f"pod/{name_of(pod)}", f"node/{name_of(node)}"):
        assert (await tenon_as("viewer", "why", target))[::2] == (0, "")

    code, _, errors = await tenon_as("viewer", "replace", f"node/{name_of(node)}")
    assert (code, "cannot patch" in errors) == (2, True)
    assert (await tenon_as("operator", "replace", f"node/{name_of(node)}"))[::2] == (0, "")
    assert names.REPLACE in annotations_of(await world.kube.get("Node", name_of(node)))
