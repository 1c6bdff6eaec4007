"""Where Tenon follows Kubernetes and not Karpenter, the real scheduler and the Eviction API bear it out."""

import pytest

from tests.behaviour.test_disruption import drift, until_revisions
from tests.domain.scheduling.builders import away_from, near, spread
from tests.support.manifests import deployment, node_pool, pdb
from tests.support.world import name_of

pytestmark = pytest.mark.slow


async def test_pairs_that_are_tied_by_affinity_all_run_on_the_node_that_they_share(world):
    caches = [deployment(f"cache{each}", cpu="300m") for each in range(8)]
    apps = [deployment(f"app{each}", cpu="500m", affinity=near(f"cache{each}")) for each in range(8)]
    await world.apply(*caches, *apps)

    async def all_wait():
        return sum(bool(each["status"].get("conditions")) for each in await world.kube.list("Pod", "default")) == 16

    await world.until(all_wait)
    await world.start(node_pool(plans=["g6-dedicated-8"]))

    for each in range(8):
        await world.until_running(1, f"app{each}")
    assert len(world.creates) == 1


async def test_a_spread_goes_on_past_a_rack_in_which_no_node_can_be_bought(world):
    pools = node_pool("a", labels={"rack": "a"}), node_pool("b", labels={"rack": "b"}, limits={"cpu": "0"})
    rule = {**spread("web", "rack"), "maxSkew": 1}
    await world.start(*pools, deployment(replicas=3, cpu="1200m", topologySpreadConstraints=[rule]))

    await world.until_running(3)
    assert len(world.creates) == 3


async def test_the_successor_of_a_slow_pod_with_anti_affinity_gets_a_node(world):
    slow = {"annotations": {"sandbox.tenon/stop-seconds": "3600"}, "terminationGracePeriodSeconds": 3600}
    await world.start(node_pool(), deployment(cpu="500m", affinity=away_from("web"), **slow))
    [old] = await world.until_running(1)

    await world.kube.delete("Pod", name_of(old), "default")

    async def successor_runs():
        return [each for each in await world.running() if name_of(each) != name_of(old)]

    await world.until(successor_runs)
    assert len(world.creates) == 2


async def test_the_node_of_an_unready_pod_drifts_past_a_budget_that_has_its_healthy_pods(world):
    await world.start(node_pool(), deployment(replicas=2, cpu="1500m"), pdb(minAvailable=1))
    sick, _ = await world.until_running(2)
    await world.until_initialized(2)
    unready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    await world.kube.patch("Pod", name_of(sick), unready, "default", subresource="status", strategic=True)

    await drift(world)

    await until_revisions(world, 2)
    await world.until_running(2)
