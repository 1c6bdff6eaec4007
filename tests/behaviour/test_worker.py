"""The worker as a process: starting, stopping, and living through its servers' outages."""

import asyncio

import pytest
from temporalio.api.enums.v1 import EventType, IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest

from domain.apis import names
from sandbox.machines import Boot
from tests.support.manifests import deployment, node_pool
from tests.support.world import name_of


async def last_words(world, **settings):
    """The exit code, and what a worker that refuses to start wrote apart from its JSON log."""
    world.log.write_text("")
    worker = world.spawn_worker({"startup_wait": "1s"}, **settings)
    code = await asyncio.to_thread(worker.process.wait, 90)
    return code, [line for line in world.log.read_text().splitlines() if not line.startswith("{")]


@pytest.mark.slow
async def test_what_stops_a_start_is_one_line_with_the_cause_and_the_fix(world, tmp_path):
    nobody = f"127.0.0.1:{world.sandbox.free_port()}"
    kubeconfig = world.sandbox.control_plane.kubeconfig.read_text()
    server = kubeconfig.partition("https://")[2].split('"')[0].split()[0]
    (tmp_path / "nowhere").write_text(kubeconfig.replace(server, nobody))
    (tmp_path / "broken").write_text("users: [token: 'hunter2")
    cases = [
        ({"LINODE_TOKEN": ""}, 2, "LINODE_TOKEN is not set"),
        ({"LINODE_TOKEN": "wrong"}, 2, "Invalid Token; set LINODE_TOKEN"),
        ({"CLUSTER_NAME": "sandbax"}, 2, "no LKE cluster named 'sandbax'; set CLUSTER_NAME to one of: sandbox"),
        ({"LINODE_URL": f"http://{nobody}"}, 1, "check the network and LINODE_URL"),
        ({"KUBECONFIG": str(tmp_path / "none")}, 2, "not a file"),
        ({"KUBECONFIG": str(tmp_path / "broken")}, 2, "cannot read the kubeconfig"),
        ({"KUBECONFIG": str(tmp_path / "nowhere")}, 1, f"no answer from Kubernetes at https://{nobody}"),
        ({"TEMPORAL_ADDRESS": nobody}, 1, f"no answer from Temporal at {nobody}"),
        ({"TEMPORAL_NAMESPACE": "other"}, 1, "no namespace 'other'"),
        ({"HEALTH_PROBE_PORT": world.sandbox.temporal.address.rpartition(":")[2]}, 2, "set HEALTH_PROBE_PORT"),
    ]
    for settings, expected_code, words in cases:
        code, lines = await last_words(world, **settings)
        assert (code, len(lines)) == (expected_code, 1), lines
        assert words in lines[0]
        assert "hunter2" not in lines[0]


async def test_a_namespace_that_serves_another_cluster_is_refused(world):
    temporal = await world.temporal()
    await temporal.start_workflow("scheduling", id="scheduling", task_queue="tenon", memo={"cluster": "prod (LKE 7)"})

    code, [line] = await last_words(world)
    assert code == 2
    assert "already serves prod (LKE 7)" in line


async def test_it_waits_for_servers_that_are_starting_and_stops_cleanly(world):
    await world.sandbox.temporal.stop()
    world.linode.fail("list_clusters", status=503, times=2)
    worker = world.spawn_worker()

    await world.until(lambda: any("Temporal" in entry["cause"] for entry in world.logged("waiting for a server")))
    assert (await worker.probe("/healthz"), await worker.probe("/readyz")) == (200, 503)
    await world.sandbox.temporal.start()
    await worker.until_ready()
    assert await worker.stop() == 0
    assert world.logged("stopped")


async def test_it_follows_the_cluster_across_a_restart_of_the_api_server(world):
    worker = await world.start(node_pool())
    await world.sandbox.control_plane.stop_api_server()

    async def unready():
        return await worker.probe("/readyz") == 503

    await world.until(unready)
    await world.sandbox.control_plane.start_api_server()
    await world.apply(deployment())
    await world.until_running(1)
    await worker.until_ready()
    assert len(world.creates) == 1


@pytest.mark.parametrize(
    "loss", ["database wiped", *(pytest.param(each, marks=pytest.mark.slow) for each in ("terminate", "cancel"))]
)
async def test_work_resumes_when_temporal_forgets_it(world, loss):
    world.machines.boot = Boot(join_seconds=6)
    await world.start(node_pool(), deployment())
    [claim] = await world.until(world.claims)
    await world.until_condition("NodeClaim", name_of(claim), "Launched")
    await world.signal("scheduling", "pause-disruption", "freeze")
    await world.until_status("scheduling", paused=True, saved=True)

    if loss == "database wiped":
        await world.sandbox.temporal.wipe()
    else:
        for workflow_id in ("scheduling", "housekeeping", f"nodeclaim/{name_of(claim)}"):
            await getattr(await world.workflow(workflow_id), loss)()

    await world.until_initialized()
    await world.until_status("scheduling", paused=True)
    await world.until_status(f"nodeclaim/{name_of(claim)}", phase="Serving", paused=True)
    assert (len(world.creates), len(world.linode.calls("delete_pool"))) == (1, 0)


async def test_a_node_can_be_found_and_read_in_temporal_and_costs_nothing_while_idle(world):
    await world.start(node_pool(), deployment())
    [claim] = await world.until_initialized()
    node, workflow = claim["status"]["nodeName"], await world.workflow(f"nodeclaim/{name_of(claim)}")
    query = (
        f"TenonNodePool = 'default' AND TenonInstanceType = 'g6-standard-2' AND TenonNode = '{node}' "
        "AND TenonPhase = 'Serving'"
    )

    async def found():
        return [each.id async for each in (await world.temporal()).list_workflows(query)] == [workflow.id]

    await world.until(found)
    summary = await (await workflow.describe()).static_summary()
    assert summary == "g6-standard-2 of NodePool default, bought for 1 pod of default/web"

    async def activities():
        events = (await workflow.fetch_history()).events
        assert world.linode.token not in str(events)
        return sum(event.event_type == EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED for event in events)

    await world.until_status(workflow.id, waitingFor="a reason to retire")
    await world.after_rounds(1)
    before = await activities()
    await world.scale("web", 3)
    await world.until_running(3)
    await world.after_sweeps(2)
    assert await activities() == before


async def test_a_class_edit_retags_instances_in_place_and_leaves_other_tags(world):
    await world.start(node_pool(), deployment())
    await world.until_initialized()
    instance = world.linode.instances[world.pools[0].nodes[0].instance_id]
    await world.kube.patch(names.NODE_CLASS_KIND, "default", {"spec": {"tags": ["old", "kept"]}})
    await world.until(lambda: "old" in instance.tags)
    instance.tags.append("billing")

    await world.kube.patch(names.NODE_CLASS_KIND, "default", {"spec": {"tags": ["new", "kept"]}})
    await world.until(lambda: "new" in instance.tags)
    await world.after_searches()
    assert {"old", "new", "kept", "billing"}.intersection(instance.tags) == {"new", "kept", "billing"}
    assert len(world.creates) == 1


async def test_a_kubeconfig_of_another_cluster_is_refused_before_anything_is_swept(world):
    world.machines.stop_kubelet(world.sandbox.system_node)
    await world.kube.delete("Node", world.sandbox.system_node)
    await world.apply(
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "lke7-1-abc"}, "spec": {"providerID": "linode://7"}}
    )

    code, [line] = await last_words(world)
    assert (code, "point KUBECONFIG and CLUSTER_NAME at the same cluster" in line) == (2, True)


async def test_without_its_search_attributes_it_warns_and_works(world):
    clash = AddSearchAttributesRequest(
        namespace="default", search_attributes={"TenonPhase": IndexedValueType.INDEXED_VALUE_TYPE_INT}
    )
    await (await world.temporal()).operator_service.add_search_attributes(clash)
    await world.start(node_pool(), deployment())

    await world.until_initialized()
    assert "TenonPhase exists with another type" in world.log.read_text()


async def test_with_temporal_down_it_is_not_ready_and_still_stops_cleanly(world):
    worker = await world.start()
    await world.sandbox.temporal.stop()

    async def unready():
        return await worker.probe("/readyz") == 503

    await world.until(unready)
    assert await worker.stop() == 0
