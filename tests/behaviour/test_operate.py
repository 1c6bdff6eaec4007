"""`tenon status` and `tenon why`, as a platform engineer runs them."""

import json
from dataclasses import replace

import pytest

from sandbox.linode import Price
from sandbox.machines import Boot
from tests.support.manifests import deployment, node_pool
from tests.support.world import name_of


async def why(world, target):
    code, output, errors = await world.tenon("why", target)
    assert code == 0, errors
    return output


@pytest.mark.slow
async def test_why_follows_a_pod_and_its_node_from_the_wait_to_after_both_are_gone(world):
    driver = {"key": "example.com/driver", "effect": "NoSchedule"}
    world.machines.boot = Boot(extra_taints=[driver])
    pool = node_pool(template={"startupTaints": [driver]})
    worker = await world.start(pool, deployment(), deployment("huge", cpu="96"))
    [claim] = map(name_of, await world.until(world.claims))
    await world.until_status(f"nodeclaim/{claim}", waitingFor="example.com/driver")
    [[pod], [huge], [node]] = [
        map(name_of, each) for each in (await world.pods(), await world.pods("huge"), await world.nodes())
    ]

    assert "needs 96 CPUs" in await why(world, f"pod/{huge}")
    waiting = await why(world, f"pod/{pod}")
    assert f"It waits for nodeclaim/{claim}" in waiting
    assert "startup taints to be lifted: example.com/driver" in waiting

    await world.kube.patch("Node", node, {"spec": {"taints": []}})
    await world.until_initialized()
    await world.until_running(1)
    serving = await why(world, f"node/{node}")
    assert "consolidateAfter: Never" in serving
    assert "A g6-standard-2 at $0.036/hour, bought for 1 pod of default/web" in serving

    await world.kube.delete("Node", node)
    await (await world.workflow(f"nodeclaim/{claim}")).result()
    await worker.stop()
    assert "It went because: its Node was deleted" in await why(world, f"node/{node}")
    assert f"Evicted pod from Node {node}: its Node was deleted" in await why(world, f"pod/{pod}")
    assert (await world.tenon("why", "node/never-was"))[0] == 1
    assert (await world.tenon("why", "node/a' OR 'b"))[0] == 2


@pytest.mark.slow
async def test_status_shows_pools_nodes_prices_and_pauses_even_without_temporal(world):
    await world.start(
        node_pool(disruption={"budgets": [{"nodes": "50%"}]}),
        deployment(replicas=3, cpu="1500m"),
        SYSTEM_NAMESPACE="default",
    )
    claims = await world.until_initialized(3)
    await world.until_running(3)
    assert (await world.tenon("pause", "--node-pool", "defualt"))[0] == 1
    assert (await world.tenon("pause", "--for", "2 days"))[0] == 2
    code, output, _ = await world.tenon("pause", "--node-pool", "default", "--for", "2h", "--reason", "[red]sale\x1b")
    assert (code, "Nothing was under way" in output) == (0, True)

    status = json.loads((await world.tenon("status", "-o", "json"))[1])
    [pool] = status["nodePools"]
    assert (status["paused"], status["totalHourlyPrice"], status["notes"]) == (False, 0.108, [])
    assert (pool["nodes"], pool["paused"], pool["budgets"]["Drifted"]["allowed"]) == (3, True, 2)
    assert {(node["phase"], node["pods"], node["paused"]) for node in status["nodes"]} == {("Serving", 1, True)}

    await world.apply(node_pool("unreadable", template={"expireAfter": "99999999999h"}))
    [note] = json.loads((await world.tenon("status", "-o", "json"))[1])["notes"]
    assert "unreadable" in note

    await world.sandbox.temporal.stop()
    code, table, _ = await world.tenon("status")
    assert code == 0
    for words in (
        "3 nodes at $0.108/hour",
        r"([red]sale\x1b)",
        claims[0]["status"]["nodeName"],
        "no answer from Temporal",
    ):
        assert words in table
    code, output, _ = await world.tenon("resume")
    assert (code, "Nothing to lift" in output, "tenon resume --node-pool default" in output) == (0, True, True)


@pytest.mark.slow
async def test_a_live_plan_previews_an_edit_with_the_workers_prices_and_changes_nothing(world, tmp_path):
    world.linode.plans["g6-dedicated-2"] = replace(world.linode.plans["g6-dedicated-2"], price=Price(0.05))
    await world.start(node_pool(), deployment(cpu="1500m"))
    [claim] = await world.until_initialized()
    [pod] = await world.until_running(1)
    edit = tmp_path / "edit.json"
    edit.write_text(json.dumps(node_pool(plans=["g6-dedicated-2"])))

    async def plan(*arguments):
        code, output, errors = await world.tenon("plan", "--live", "--disrupt", "-o", "json", *arguments)
        assert code == 0, errors
        return json.loads(output)

    unchanged, edited = await plan(), await plan("-f", str(edit))
    assert (unchanged["launch"], unchanged["remove"]) == ([], [])
    assert edited["remove"] == [{"node": claim["status"]["nodeName"], "reason": "Drifted"}]
    assert [(each["instanceType"], each["pods"]) for each in edited["launch"]] == [
        ("g6-dedicated-2", [f"default/{name_of(pod)}"])
    ]
    # The node that the cluster starts with costs 0.036 too.
    assert edited["totalHourlyPrice"] == {"before": 0.072, "after": 0.086}
    assert len(world.creates) == 1
