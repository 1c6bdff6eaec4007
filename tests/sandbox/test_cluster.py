import pytest
from temporalio.client import Client
from temporalio.service import RPCError

from sandbox.kube import KubeError
from sandbox.machines import Boot
from tests.sandbox.workloads import deployment, is_ready, node_name, pod, taint_keys, until


async def assert_starting_state(sandbox):
    kube = sandbox.kube
    (node,) = await kube.list("Node")
    assert (node["metadata"]["name"], taint_keys(node)) == (sandbox.system_node, {"CriticalAddonsOnly"})
    pods = await kube.list("Pod")
    assert sorted(p["spec"]["containers"][0]["name"] for p in pods) == ["calico-node", "csi-linode-node", "kube-proxy"]
    assert all(map(is_ready, pods))
    for kind in ("NodePool", "NodeClaim", "NodeOverlay", "LinodeNodeClass", "Deployment", "PersistentVolumeClaim"):
        assert await kube.list(kind) == []
    assert [pool.type for pool in sandbox.linode.pools.values()] == ["g6-standard-2"]


async def test_a_reset_undoes_a_messy_test(sandbox, api_for):
    kube = sandbox.kube
    await assert_starting_state(sandbox)
    usual_boot = sandbox.machines.boot
    stuck = {"finalizers": ["example.com/never"]}
    await api_for(sandbox.linode).create_pool()
    await kube.create({"kind": "Namespace", "metadata": {"name": "team"}})
    await kube.create(deployment("web", replicas=20, namespace="team"))
    await kube.create(pod("slow", annotations={"sandbox.tenon/stop-seconds": "600"}))
    await kube.create({"kind": "Node", "metadata": {"name": "stray", **stuck}})
    await kube.create({"kind": "LinodeNodeClass", "metadata": {"name": "default", **stuck}, "spec": {}})
    await kube.create({"kind": "ConfigMap", "metadata": {"name": "tenon-state", "namespace": "kube-system"}})
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    await kube.create({"kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim})
    await kube.create({"kind": "Event", "metadata": {"name": "old-news"}, "involvedObject": {"namespace": "default"}})
    await kube.delete("DaemonSet", "calico-node", "kube-system")
    await until(sandbox, "Pod", "slow", is_ready)
    sandbox.linode.sold_out.add("g6-standard-2")
    sandbox.linode.fail("create_pool", times=None)
    sandbox.machines.boot = Boot(join_seconds=None)

    await sandbox.reset()

    await assert_starting_state(sandbox)
    assert await kube.get("Namespace", "team") is None
    assert await kube.list("ServiceAccount", "team") == []
    assert await kube.get("ConfigMap", "tenon-state", "kube-system") is None
    assert await kube.get("Event", "old-news") is None
    assert (sandbox.linode.ledger, sandbox.machines.killed_pods, sandbox.machines.boot) == ([], [], usual_boot)
    assert await api_for(sandbox.linode).create_pool()


async def test_temporal_keeps_workflows_through_a_restart_but_not_a_reset(sandbox):
    address = sandbox.temporal.address
    await (await Client.connect(address)).start_workflow("Anything", id="kept", task_queue="nobody")

    await sandbox.temporal.stop()
    await sandbox.temporal.start()
    assert (await (await Client.connect(address)).get_workflow_handle("kept").describe()).workflow_type == "Anything"

    await sandbox.reset()
    with pytest.raises(RPCError, match="not found"):
        await (await Client.connect(address)).get_workflow_handle("kept").describe()


async def test_machines_carry_on_after_the_api_server_was_away(sandbox):
    await sandbox.control_plane.stop_api_server()
    name = node_name(sandbox, sandbox.linode.add_pool())
    with pytest.raises(KubeError, match="cannot be reached"):
        await sandbox.kube.list("Node")

    await sandbox.control_plane.start_api_server()

    await sandbox.kube.create(pod("after", nodeName=name))
    await until(sandbox, "Pod", "after", is_ready)
    await sandbox.reset()
    await assert_starting_state(sandbox)
