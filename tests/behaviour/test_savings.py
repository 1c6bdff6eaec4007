"""`tenon savings` on a cluster that has never seen Tenon, and the bill once its pods have moved."""

import json

import pytest
import yaml

from sandbox import baseline
from tests.support import manifests
from tests.support.world import name_of

APPS = {"web": (6, "250m", "512Mi"), "api": (3, "500m", "1Gi"), "cache": (1, "200m", "2Gi")}


@pytest.mark.slow
async def test_the_bill_after_the_move_is_within_a_tenth_of_the_estimate(spare_world, tmp_path):
    world, crds, written = spare_world, baseline.read_crds(), tmp_path / "pool.yaml"
    for crd in crds:
        await world.kube.delete("CustomResourceDefinition", name_of(crd))
        await world.until_gone("CustomResourceDefinition", name_of(crd))
    fixed = [world.linode.add_pool("g6-standard-4", 4), world.linode.add_pool("g6-dedicated-4", 2)]

    async def all_are_open():
        nodes = await world.nodes()
        return len(nodes) == 6 and not any(node["spec"].get("taints") for node in nodes)

    async def until_all_run():
        for app, (replicas, *_) in APPS.items():
            await world.until_running(replicas, app)

    await world.until(all_are_open, "the fixed nodes")
    await world.apply(*(manifests.deployment(app, *size) for app, size in APPS.items()))
    await until_all_run()

    code, output, errors = await world.tenon("savings", "-o", "json", "--write-node-pool", str(written))

    assert (code, errors) == (0, "")
    estimate = json.loads(output)
    assert estimate["totalMonthlyPrice"]["before"] == monthly_bill(world) == 360
    assert [each["node"] for each in estimate["keep"]] == [world.sandbox.system_node]
    assert any("metrics API is not served" in note for note in estimate["notes"])

    await baseline.install_crds(world.kube, crds)
    await world.until(lambda: baseline.are_served(world.kube, crds), "the CRDs")
    await world.apply(*yaml.safe_load_all(written.read_text()))
    await world.start_worker()
    for each in estimate["remove"]:
        await world.kube.patch("Node", each["node"], {"spec": {"unschedulable": True}})
    for pod in await world.kube.list("Pod", "default"):
        await world.kube.delete("Pod", name_of(pod), "default", grace_seconds=0)
    await until_all_run()
    for pool in fixed:
        world.linode.remove_pool(pool.id)

    bill = monthly_bill(world) + estimate["tenon"]["volumeMonthlyPrice"]
    assert bill == pytest.approx(estimate["totalMonthlyPrice"]["after"], rel=0.1)


def monthly_bill(world):
    return sum(world.linode.plans[pool.type].price.monthly * pool.count for pool in world.linode.pools.values())
