from sandbox.linode import Plan, Price
from sandbox.machines import Boot
from tests.sandbox.workloads import is_ready, node_name, pod, taint_keys, until, until_gone
from tests.support.waiting import eventually

LKE_TAINT = "lke.linode.com/labels-taints"
TEAM_TAINT = {"key": "team", "value": "web", "effect": "NoSchedule"}


async def test_a_node_appears_bare_and_is_filled_in_by_stages(sandbox):
    changes = sandbox.kube.watch("Node")
    await anext(changes)
    pool = sandbox.linode.add_pool(labels={"team": "web"}, taints=[TEAM_TAINT])
    name = node_name(sandbox, pool)
    sandbox.machines.boot = Boot(join_seconds=None)
    never = sandbox.linode.add_pool()

    history = []
    async for _, node in changes:
        if node["metadata"]["name"] == name:
            history.append(node)
        if taint_keys(node) == {"team"}:
            break
    await changes.aclose()

    assert "providerID" not in history[0]["spec"]
    assert "node.kubernetes.io/instance-type" not in history[0]["metadata"]["labels"]
    assert not is_ready(history[0])
    with_id = next(node for node in history if "providerID" in node["spec"])
    assert with_id["spec"]["providerID"] == f"linode://{pool.nodes[0].instance_id}"
    assert "team" not in with_id["metadata"]["labels"]
    assert {LKE_TAINT, "node.kubernetes.io/network-unavailable"} <= taint_keys(with_id)
    settled = history[-1]
    assert is_ready(settled)
    assert settled["metadata"]["labels"]["team"] == "web"
    assert settled["metadata"]["labels"]["node.kubernetes.io/instance-type"] == "g6-standard-2"
    allocatable = {"cpu": "2", "memory": "3919624Ki", "ephemeral-storage": "76004668905", "pods": "110"}
    assert settled["status"]["allocatable"] == allocatable
    assert (await sandbox.kube.get("CSINode", name))["spec"]["drivers"][0]["allocatable"] == {"count": 7}
    assert await sandbox.kube.get("Lease", name, "kube-node-lease")
    assert await sandbox.kube.get("Node", node_name(sandbox, never)) is None


async def test_a_boot_can_stall_and_report_other_resources(sandbox):
    sandbox.linode.plans["g2-gpu-synthetic-1"] = Plan("g2-gpu-synthetic-1", 8, 32768, 655360, Price(1.5), gpus=1)
    sandbox.machines.allocatable["g2-gpu-synthetic-1"] = {"cpu": "7900m"}
    stalled = Boot(provider_id_seconds=None, extra_taints=(TEAM_TAINT,), extended_resources={"nvidia.com/gpu": 1})
    sandbox.machines.boot_for = lambda pool: stalled if "stalled" in pool.tags else None
    name = node_name(sandbox, sandbox.linode.add_pool(type="g2-gpu-synthetic-1", tags=["stalled"]))

    node = await until(sandbox, "Node", name, lambda node: LKE_TAINT not in taint_keys(node))

    assert "providerID" not in node["spec"]
    assert "node.kubernetes.io/instance-type" not in node["metadata"]["labels"]
    assert {"team", "node.cloudprovider.kubernetes.io/uninitialized"} <= taint_keys(node)
    assert node["status"]["allocatable"].items() >= {"cpu": "7900m", "nvidia.com/gpu": "1"}.items()


async def test_pool_edits_reach_the_node_and_spare_what_others_put_there(sandbox, api_for):
    api = api_for(sandbox.linode)
    pool = sandbox.linode.add_pool(labels={"team": "web"}, taints=[TEAM_TAINT])
    name = node_name(sandbox, pool)
    await until(sandbox, "Node", name, lambda node: taint_keys(node) == {"team"})
    theirs = {"key": "theirs", "effect": "NoSchedule"}
    await sandbox.kube.patch("Node", name, {"spec": {"taints": [TEAM_TAINT, theirs]}})

    await api.put(f"{api.pools}/{pool.id}", {"labels": {"tier": "gold"}, "taints": []})

    node = await until(sandbox, "Node", name, lambda node: "tier" in node["metadata"]["labels"])
    assert "team" not in node["metadata"]["labels"]
    assert taint_keys(node) == {"theirs"}


async def test_pods_start_and_stop_as_annotated_and_die_with_their_machine(sandbox):
    kube = sandbox.kube
    pool = sandbox.linode.add_pool()
    slow_stop = {"sandbox.tenon/stop-seconds": "600"}
    await kube.create(pod("plain"))
    await kube.create(pod("slow-start", annotations={"sandbox.tenon/ready-seconds": "600"}))
    await kube.create(pod("slow-stop", annotations=slow_stop, terminationGracePeriodSeconds=600))
    await kube.create(pod("short-grace", annotations=slow_stop, terminationGracePeriodSeconds=1))
    for name in ("plain", "slow-stop", "short-grace"):
        assert (await until(sandbox, "Pod", name, is_ready))["status"]["podIP"]
    await until(sandbox, "Pod", "slow-start", lambda pod: pod["status"]["phase"] == "Running")

    for name in ("slow-stop", "short-grace", "plain"):
        await kube.delete("Pod", name)
    await until_gone(sandbox, "Pod", "plain")
    await until_gone(sandbox, "Pod", "short-grace")
    assert await kube.get("Pod", "slow-stop")
    assert not is_ready(await kube.get("Pod", "slow-start"))

    name = node_name(sandbox, pool)
    sandbox.linode.remove_pool(pool.id)

    async def collected():
        return not await kube.list("Pod", fields=f"spec.nodeName={name}")

    assert sandbox.machines.killed_pods == ["default/slow-start"]
    await until_gone(sandbox, "Node", name)
    await eventually(collected, timeout=15)


async def test_a_stopped_kubelet_leaves_its_pods_terminating(sandbox):
    name = node_name(sandbox, sandbox.linode.add_pool())
    await sandbox.kube.create(pod("stuck"))
    await sandbox.kube.create(pod("elsewhere", nodeName=sandbox.system_node))
    await until(sandbox, "Pod", "stuck", is_ready)

    sandbox.machines.stop_kubelet(name)
    await until(sandbox, "Node", name, lambda node: "node.kubernetes.io/unreachable" in taint_keys(node))
    await sandbox.kube.delete("Pod", "stuck")
    await sandbox.kube.delete("Pod", "elsewhere")

    await until_gone(sandbox, "Pod", "elsewhere")
    assert (await sandbox.kube.get("Pod", "stuck"))["metadata"]["deletionTimestamp"]


async def test_a_deleted_node_does_not_register_again(sandbox):
    name = node_name(sandbox, sandbox.linode.add_pool())
    await until(sandbox, "Node", name)

    await sandbox.kube.delete("Node", name)

    later = node_name(sandbox, sandbox.linode.add_pool())
    await until(sandbox, "Node", later, lambda node: not taint_keys(node))
    assert await sandbox.kube.get("Node", name) is None
