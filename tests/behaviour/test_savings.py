"""`tenon savings` on a cluster that has never seen Tenon, and the bill once its pools have been migrated."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest
import yaml

from sandbox import baseline
from sandbox.machines import Boot
from sandbox.machines.pods import READY_SECONDS
from tests.behaviour.test_pause import pod_ids
from tests.domain.scheduling.builders import away_from
from tests.support import manifests
from tests.support.waiting import eventually
from tests.support.world import PATIENCE, condition, is_true, name_of

APPS = {
    "web": (6, "250m", "512Mi"),
    "api": (3, "500m", "1Gi"),
    "cache": (1, "200m", "2Gi"),
    "queue": (2, "300m", "512Mi"),
}
GUARDED = ("web", "api", "queue")


@asynccontextmanager
async def watching_pods(world):
    """Yields a list that gets each pod that finds no node, and each eviction beyond a budget."""
    troubles, pods = [], {}

    async def follow():
        async for change, pod in world.kube.watch("Pod", "default"):
            app, leaving = (
                pod["metadata"]["labels"]["app"],
                change == "DELETED" or "deletionTimestamp" in pod["metadata"],
            )
            pods[name_of(pod)] = app if is_true(pod, "Ready") and not leaving else None
            if condition(pod, "PodScheduled").get("status") == "False":
                troubles.append(f"{name_of(pod)} found no node")
            if leaving and app in GUARDED and list(pods.values()).count(app) < APPS[app][0] - 1:
                troubles.append(f"{name_of(pod)} left past its budget")

    following = asyncio.create_task(follow())
    try:
        yield troubles
        assert not following.done()
    finally:
        following.cancel()


@pytest.mark.slow
@pytest.mark.timeout(900)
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
    web, api, cache, queue = (
        manifests.deployment(
            app, *size, annotations={READY_SECONDS: "3"}, affinity=away_from("api") if app == "api" else {}
        )
        for app, size in APPS.items()
    )
    budgets = [manifests.pdb(app, maxUnavailable=1) for app in GUARDED]
    await world.apply(web, api, cache, {**queue, "kind": "StatefulSet"}, *budgets)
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
    world.machines.boot = Boot.joining_in(60)
    worker = await world.start_worker()
    async with watching_pods(world) as troubles:
        for pool in fixed:
            assert (await world.tenon("migrate", "--lke-pool", str(pool.id)))[0] == 0
        await world.until(lambda: world.creates, "a purchase")
        await eventually(lambda: world.events("Evicted"), timeout=2 * PATIENCE, what="the first eviction")
        assert (await world.tenon("pause"))[0] == 0
        worker.kill()
        await world.sandbox.temporal.wipe()
        await world.start_worker()
        paused = await world.until_status(f"migration/{fixed[0].id}", phase="Paused")
        assert paused["drained"] < paused["nodes"]
        held = await pod_ids(world)
        await world.after_rounds(3, "migrate_pool", f"migration/{fixed[0].id}")
        assert held <= await pod_ids(world)
        assert (await world.tenon("resume"))[0] == 0
        for pool in fixed:
            assert (await world.tenon("migrate", "--lke-pool", str(pool.id), "--wait"))[0] == 0
        await until_all_run()
    assert troubles == []
    for pool in fixed:
        world.linode.remove_pool(pool.id)

    bill = monthly_bill(world) + estimate["tenon"]["volumeMonthlyPrice"]
    print(f"estimated {estimate['totalMonthlyPrice']}, billed {bill}, bought {len(world.creates)}")
    assert bill == pytest.approx(estimate["totalMonthlyPrice"]["after"], rel=0.1)


def monthly_bill(world):
    return sum(world.linode.plans[pool.type].price.monthly * pool.count for pool in world.linode.pools.values())
