"""A VerticalPodAutoscaler's recommendation sizes a replacement, whenever its CRD comes and goes."""

import pytest

from sandbox.kube import persistently
from tests.support.manifests import deployment, example, node_pool
from tests.support.world import name_of, plan_of

KIND, GROUP = "VerticalPodAutoscaler", "autoscaling.k8s.io"
# With no status subresource, so that a test can write a recommendation with the rest.
CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {
        "name": f"verticalpodautoscalers.{GROUP}",
        "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
    },
    "spec": {
        "group": GROUP,
        "scope": "Namespaced",
        "names": {"kind": KIND, "plural": "verticalpodautoscalers"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            }
        ],
    },
}


@pytest.mark.slow
async def test_a_recommendation_sizes_a_replacement_while_the_crd_arrives_and_leaves(world):
    pool = node_pool(plans=["g6-standard-2", "g6-standard-4", "g6-standard-6"])
    await world.start(pool, deployment(), waits={"crd_period": "500ms"}, FEATURE_GATES="PredictionEnabled=true")
    await world.until_running(1)

    async def replaced_by(revision):
        [old] = await world.until_initialized()
        await world.kube.patch("NodePool", "default", {"spec": {"template": {"metadata": {"labels": revision}}}})
        await world.until_gone("NodeClaim", name_of(old))
        [new] = await world.until_initialized()
        await world.until_running(1)
        return plan_of(old), plan_of(new)

    [vpa] = example("predictions")
    recommended = {"containerRecommendations": [{"containerName": "main", "target": {"cpu": "5"}}]}
    await world.apply(CRD)
    await world.until(
        lambda: persistently(lambda: world.kube.apply({**vpa, "status": {"recommendation": recommended}}))
    )
    await world.until_event("PredictionStored", "main: cpu 3")
    assert await replaced_by({"revision": "2"}) == ("g6-standard-2", "g6-standard-4")
    assert len(await world.events("PredictionStored")) == 1

    await world.kube.delete("CustomResourceDefinition", name_of(CRD))
    await world.until_gone("CustomResourceDefinition", name_of(CRD))
    assert await replaced_by({"revision": "3"}) == ("g6-standard-4", "g6-standard-2")
