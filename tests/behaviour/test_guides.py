"""The guides' `sh` blocks, read from their pages and run on the sandbox beside a real worker."""

import asyncio
import base64
import re

import pytest

from domain.apis import names
from sandbox.machines.objects import gpu_slice
from tests.behaviour.test_cluster_upgrade import until_upgraded, upgrade
from tests.behaviour.test_migration import nodes_in
from tests.behaviour.test_predictions import CRD as VPA_CRD
from tests.support.guides import DOCS, Reader, commands_under
from tests.support.manifests import daemon_set, deployment, example, gpu_device_class, node_pool
from tests.support.world import name_of, plan_of, taint_keys


@pytest.fixture
def reader(world, tmp_path):
    return Reader(world.sandbox, tmp_path)


async def patch_pool(world, **spec):
    await world.kube.patch("NodePool", "default", {"spec": spec})


async def test_the_incident_guide_holds_a_drifted_node_until_the_resume(world, reader):
    await world.start(node_pool(), deployment())

    await reader.follow("guides/incident.md", "Stop evictions")
    [claim] = await world.until_initialized()
    await patch_pool(world, template={"metadata": {"labels": {"revision": "2"}}})
    await world.until_condition("NodeClaim", name_of(claim), "Drifted")
    seen, stuck = await asyncio.gather(
        reader.follow("guides/incident.md", "See what is happening"),
        reader.follow("guides/incident.md", "A node is stuck"),
    )
    assert "deployment/web: Running" in seen
    assert "nodepool/default: Paused" in seen
    assert "paused (incident)" in stuck
    assert len(world.creates) == 1

    await reader.follow("guides/incident.md", "Resume")
    await world.until(lambda: len(world.creates) == 2, "a replacement to be bought")


@pytest.mark.slow
async def test_the_walk_through_buys_nodes_that_are_previewed_paused_given_back_and_billed(world, reader):
    offline = await reader.follow("guides/preview-a-change.md", "Preview a change")
    shown = (DOCS / "guides/preview-a-change.md").read_text().split("```text\n")[1].split("```")[0]
    assert offline.replace("us-ord", "us-east").split() == shown.split()
    await world.start_worker()
    await reader.follow("getting-started/try-it.md", "Ask for nodes")
    assert len(await world.running()) == 5
    bought = world.plans
    await world.until_initialized(len(bought))
    assert bought[0] in await reader.follow("reference/commands.md", "`tenon status` and `tenon why`")
    reader.shell.container = reader.shell.variables
    assert "1 NodePool ready" in await reader.follow("getting-started/install.md", "`tenon doctor`")

    added = await reader.follow("guides/preview-a-change.md", "Planning on the running cluster")
    assert len(re.findall(r"^Launch \d+ node", added, re.MULTILINE)) == 2
    kept = await reader.follow("guides/preview-a-change.md", "Previewing disruption")
    assert "dedicated" not in kept
    assert all(name_of(each) in kept for each in await world.nodes())
    assert "dedicated-" in await reader.follow("guides/preview-a-change.md", "Previewing an edit")
    assert world.plans == bought

    await pause_in_each_way(world, reader)

    await reader.follow("getting-started/try-it.md", "Give the nodes back")
    await world.until_nothing_is_left()
    history = await reader.follow("guides/history-and-cost.md", "`tenon history`")
    assert all(word in history for word in ("purchase", "removal", "release day", "audit"))
    cost = await reader.follow("guides/history-and-cost.md", "`tenon cost`")
    assert all(re.search(rf"{each} +{bought.count(each)} +\$0\.(?!00)", cost) for each in bought)


async def pause_in_each_way(world, reader):
    async def is_paused():
        [pool] = (await reader.status())["nodePools"]
        return pool["paused"]

    for script in (
        commands_under("guides/pause.md", "Pause disruption"),
        commands_under("guides/pause.md", "With an annotation"),
        commands_under("guides/pause.md", "With a Temporal signal"),
    ):
        pause, resume = script.rstrip().rsplit("\n", 1)
        await reader.shell.run(pause)
        assert await is_paused()
        await reader.shell.run(resume)
        assert not await is_paused()


@pytest.mark.slow
async def test_a_fixed_pool_is_estimated_migrated_as_estimated_and_reopened(world, reader):
    await reader.follow("contributing/sandbox.md", "Adding a fixed LKE pool")
    [fixed] = world.pools

    async def is_open():
        return [taint_keys(each) for each in await nodes_in(world, fixed)] == [set()] * fixed.count

    await world.until(is_open)
    await world.apply(*example("workload"))
    await world.until_running(5)

    estimates = await reader.follow("getting-started/estimate-savings.md", "Estimate the savings")
    live, dumped = re.findall(r"Saving: \$(\S+)", estimates)
    again = await reader.follow("getting-started/estimate-savings.md", "The NodePool that it assumes")
    assert re.findall(r"Saving: \$(\S+)", again) == [live, live] == [dumped, dumped]

    await reader.shell.run("kubectl apply -f nodepool.yaml")
    await patch_pool(world, disruption={"consolidateAfter": "Never"})
    await world.start_worker()
    await world.until_condition("NodePool", "default", "Ready")
    migrated = await reader.follow("getting-started/migrate-a-pool.md", "Migrate")
    assert f"pool-delete {world.linode.cluster.id} {fixed.id}" in migrated
    hosts = {each["spec"]["nodeName"] for each in await world.until_running(5)}
    assert hosts.isdisjoint(map(name_of, await nodes_in(world, fixed)))
    claims = await world.claims()
    assert {plan_of(each) for each in claims} == set(re.findall(r"NodePool default +(\S+)", estimates))

    await reader.follow("getting-started/migrate-a-pool.md", "Replacing one node")
    await world.until_gone("Node", min(each["status"]["nodeName"] for each in claims))
    await world.until_running(5)

    reader.shell.variables["POOL_ID"] = str(fixed.id)
    assert not await is_open()
    await reader.follow("getting-started/migrate-a-pool.md", "Going back")
    assert await is_open()


@pytest.mark.slow
async def test_expiry_and_an_upgrade_obey_the_limits_on_disruption(world, reader):
    await world.start(node_pool(template={"expireAfter": "5s"}, disruption={"budgets": [{"nodes": "0"}]}))
    await reader.follow("guides/limit-disruption.md", "Graceful expiry")
    await reader.follow("reference/annotations.md", "Annotations that you set")
    await reader.follow("guides/limit-disruption.md", "Limiting the rate of disruption")
    await world.apply(deployment())
    [expired] = await world.until_initialized()
    await world.until_condition("NodeClaim", name_of(expired), "Drifted", reason="Expired")

    await reader.follow("guides/limit-disruption.md", "Moves without downtime")
    await reader.shell.run("kubectl rollout status deployment/web --timeout=1m")
    assert len(world.creates) == 1
    await patch_pool(world, template={"spec": {"expireAfter": "Never"}}, disruption={"budgets": [{"nodes": "1"}]})
    await world.until_event("SurgeStarted")
    await world.until_gone("NodeClaim", name_of(expired))

    await reader.follow("guides/upgrade-kubernetes.md", "Steps")
    await until_upgraded(world, await upgrade(world), pods=1)

    shown = await reader.follow("guides/limit-disruption.md", "Budgets and a freeze in a time zone")
    assert re.search(r"(09|17):00 in Europe/Berlin", shown)
    [pool] = (await reader.status())["nodePools"]
    assert (pool["maxDisruptions"]["allowed"], pool["upgrade"]["state"]) == (0, "Current")


@pytest.mark.slow
async def test_room_is_kept_and_spending_is_limited(world, reader):
    await world.apply(VPA_CRD)
    gates = "CapacityBuffer=true,PredictionEnabled=true,NodeOverlay=true"
    pool = node_pool(plans=["g6-standard-2", "g6-standard-4", "g6-standard-24"])
    await world.start(pool, deployment(cpu="1200m"), FEATURE_GATES=gates)
    [small] = await world.until_initialized()
    await world.until_running(1)

    await reader.follow("guides/keep-room-ready.md", "Room for a new DaemonSet")
    await world.apply(daemon_set(cpu="900m"))
    await world.until_gone("NodeClaim", name_of(small))
    await world.until_running(1, "agent")
    assert world.plans == ["g6-standard-4"]

    await reader.follow("guides/keep-room-ready.md", "Spare room with a CapacityBuffer")
    await world.until_initialized(2)
    assert len(await world.pods()) == 1

    await reader.follow("guides/keep-room-ready.md", "VPA predictions")
    recommended = {"containerRecommendations": [{"containerName": "main", "target": {"cpu": "5"}}]}
    await world.kube.patch("VerticalPodAutoscaler", "web", {"status": {"recommendation": recommended}}, "default")
    await world.until_event("PredictionStored", "main: cpu 3")
    await world.kube.delete("CustomResourceDefinition", name_of(VPA_CRD))

    await reader.follow("guides/spend-less.md", "A spending cap")
    await world.apply(deployment("large", cpu="20"))
    await world.until_event("FailedScheduling", "0.75")
    assert "g6-standard-24" not in world.plans

    await reader.follow("guides/spend-less.md", "Billing by the hour")
    await reader.follow("guides/spend-less.md", "Sleep schedules")
    await reader.follow("guides/spend-less.md", "NodeOverlays")
    await world.until_condition("NodeOverlay", "per-node-fee", "ValidationSucceeded")
    status = await reader.status()
    assert [each["name"] for each in status["nodePools"] if each["sleep"]] == ["dev"]
    node = status["nodes"][0]
    assert node["paidUntil"]
    assert node["overlayHourlyPrice"] == pytest.approx(node["hourlyPrice"] + 0.02)


@pytest.mark.slow
@pytest.mark.dra
async def test_a_claimed_gpu_gets_a_node(world, reader):
    await world.start(gpu_device_class(), IGNORE_DRA_REQUESTS="false")

    await reader.follow("guides/gpus.md", "DRA")

    [node] = await world.until(world.nodes)
    await world.apply(gpu_slice(name_of(node), node["metadata"]["uid"], 1))
    await world.until_running(1, "inference")
    assert world.plans == ["g2-gpu-rtx4000a1-s"]


@pytest.mark.slow
async def test_instance_mode_runs_the_example_on_plain_linodes(world, reader):
    await world.start_worker(KARPENTER_MODE="instance")

    await reader.follow("guides/instance-mode.md", "Run nodes as plain Linodes")

    await world.until_running(5)
    assert {each["metadata"]["labels"][names.NODE_POOL] for each in await world.nodes()} == {"instances"}
    assert world.pools == []


@pytest.mark.slow
async def test_the_gitops_secret_keeps_the_rendered_chart_the_same(world, reader):
    await reader.follow("getting-started/install.md", "GitOps")

    secret = await world.kube.get("Secret", "tenon-database", "kube-system")
    await world.kube.delete("Secret", "tenon-database", "kube-system")
    assert len(base64.b64decode(secret["data"]["password"])) == 48
    values = "settings.clusterName=a,credentialsSecretRef=b,temporal.postgresql.passwordSecretRef=tenon-database"
    render = f"helm template tenon charts/tenon --set {values}"
    assert await reader.shell.run(render) == await reader.shell.run(render)
