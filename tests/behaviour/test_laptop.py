"""The commands on a laptop that has a kubeconfig with the chart's operator role, and nothing else."""

import asyncio
import json
import os
import signal
import socket
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from domain.apis import names
from tests.support.chart import of_kind, render
from tests.support.chart_pods import Administrator
from tests.support.manifests import deployment, node_pool
from tests.support.world import annotations_of, name_of

WHEN_EMPTY = {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "0s"}
USER = "system:serviceaccount:default:on-call"


class Laptop:
    def __init__(self, kubeconfig, dead_address):
        self.kubeconfig = kubeconfig
        self.env = {"PYTHONPATH": os.environ.get("PYTHONPATH", ""), "TEMPORAL_ADDRESS": dead_address, "LC_ALL": "C"}

    @asynccontextmanager
    async def running(self, *arguments, **env):
        command, pipe = (sys.executable, "-P", "-m", "worker", "--kubeconfig", self.kubeconfig), asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *command, *arguments, stdout=pipe, stderr=pipe, env=self.env | env
        )
        try:
            yield process
        finally:
            if process.returncode is None:
                process.kill()

    async def tenon(self, *arguments, code=0, **env):
        async with self.running(*arguments, **env) as process:
            text = b"".join(await process.communicate()).decode()
        print(text)
        assert process.returncode == code
        return text


@pytest.fixture
async def laptop(world, tmp_path):
    await world.kube.create({"kind": "Namespace", "metadata": {"name": "ops"}})
    access = {"operators": [{"kind": "ServiceAccount", "name": "on-call", "namespace": "default"}]}
    objects = render(world.sandbox.env["PATH"], {"access": access}, namespace="ops")
    await world.apply(*of_kind(objects, "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"))
    await world.apply({"kind": "ServiceAccount", "metadata": {"name": "on-call"}})
    with socket.socket() as dead_end:
        dead_end.bind(("127.0.0.1", 0))
        kubeconfig = Administrator(world.sandbox).kubeconfig_of("default", "on-call", tmp_path)
        yield Laptop(kubeconfig, "{}:{}".format(*dead_end.getsockname()))


async def start(world, *objects):
    worker = await world.start(*objects, SYSTEM_NAMESPACE="ops")
    await world.until(lambda: world.kube.get("ConfigMap", "tenon-worker", "ops"))
    return worker


async def test_an_operator_pauses_while_temporal_is_down_and_the_pause_holds_when_it_returns(world, laptop):
    await start(world, node_pool(disruption=WHEN_EMPTY), deployment())
    [claim] = await world.until_initialized()
    await world.until_running(1)
    await world.sandbox.temporal.stop()

    assert "Could not confirm" in await laptop.tenon("pause", "--reason", "incident")
    await world.scale("web", 0)
    await world.sandbox.temporal.start()

    await world.until_status("scheduling", paused=True)
    await world.until_condition("NodeClaim", name_of(claim), "Consolidatable")
    await world.after_searches(2)
    assert list(map(name_of, await world.until_initialized())) == [name_of(claim)]
    [logged] = await world.until(lambda: world.logged("disruption paused"))
    assert f"Paused by {USER}" in logged["what"]

    told = await laptop.tenon("resume")
    assert "Lifted the pause of the cluster (incident)" in told
    assert f"1 empty node ({claim['status']['nodeName']}): to be removed" in told
    await world.until_gone("NodeClaim", name_of(claim))


@pytest.mark.slow
async def test_one_node_is_paused_without_temporal_and_a_signal_names_the_kubernetes_user(world, laptop):
    await start(world, node_pool(), deployment())
    [claim] = map(name_of, await world.until_initialized())

    await laptop.tenon("pause", "--node", f"nodeclaim/{claim}", "--for", "1h")
    await world.until_status(f"nodeclaim/{claim}", paused=True)

    told = await laptop.tenon("resume", "--node", claim, "-ojson", TEMPORAL_ADDRESS=world.sandbox.temporal.address)
    assert (json.loads(told)["confirmed"], len(json.loads(told)["lifted"])) == (True, 1)
    assert names.SIGNALLED_PAUSE not in annotations_of(await world.kube.get("NodeClaim", claim))
    [logged] = await world.until(lambda: world.logged("disruption resumed"))
    assert f"Resumed by {USER}" in logged["what"]


@pytest.mark.slow
async def test_a_resume_that_temporal_held_does_not_lift_a_later_pause(world, laptop):
    await (await start(world)).stop()
    await world.signal("scheduling", "resume-disruption")
    await laptop.tenon("pause", "--reason", "later")

    await start(world)

    await world.until(lambda: world.logged("disruption resumed"))
    await world.until_status("scheduling", saved=True, paused=True)


@pytest.mark.slow
async def test_another_clusters_temporal_is_left_alone_and_the_way_to_the_right_one_is_printed(world, laptop):
    await (await start(world)).stop()
    published = {"cluster": "other (LKE 7)", "temporalAddress": "prod-temporal.ops.svc:7233", "temporalNamespace": "eu"}
    await world.kube.patch("ConfigMap", "tenon-worker", {"data": published}, "ops")
    reachable = {"TEMPORAL_ADDRESS": world.sandbox.temporal.address, "TEMPORAL_NAMESPACE": "default"}

    assert "other (LKE 7)" in await laptop.tenon("pause", **reachable)
    assert "pause-disruption" not in (await (await world.workflow("scheduling")).fetch_history()).to_json()
    for lines in (await laptop.tenon("history", code=1), await laptop.tenon("cost", code=1, **reachable)):
        assert f"  kubectl port-forward --kubeconfig={laptop.kubeconfig} -n ops svc/prod-temporal 7233:7233\n" in lines
        assert "  export TEMPORAL_ADDRESS=localhost:7233 TEMPORAL_NAMESPACE=eu\n" in lines


@pytest.mark.slow
async def test_following_a_migration_ends_when_no_worker_runs(world, laptop):
    await (await start(world, node_pool())).stop()
    pool = (await world.kube.get("Node", world.sandbox.system_node))["metadata"]["labels"]["lke.linode.com/pool-id"]

    assert "the request is stored" in await laptop.tenon("migrate", "--lke-pool", pool, "--wait", code=1)


@pytest.mark.slow
async def test_a_watched_status_follows_the_cluster_across_an_outage_and_ends_on_ctrl_c(world, laptop):
    await start(world, node_pool(limits={"cpu": "20", "memory": "64Gi"}), deployment(), deployment("huge", cpu="96"))
    [claim] = await world.until_initialized()
    node = claim["status"]["nodeName"]

    async def until_printed(words):
        async with asyncio.timeout(60):
            while words not in (line := (await watch.stdout.readline()).decode("ascii")):
                assert line, await watch.stderr.read()
                print(line, end="")

    async with laptop.running("status", "-w", COLUMNS="80") as watch:
        await until_printed("needs 96")
        await world.sandbox.control_plane.stop_api_server()
        await until_printed("interrupted")
        await world.sandbox.control_plane.start_api_server()
        await world.kube.patch("Node", node, {"spec": {"unschedulable": True}})
        await until_printed("cordoned")
        watch.send_signal(signal.SIGINT)
        rest, errors = await watch.communicate()
    print(rest.decode())
    assert (watch.returncode, errors) == (0, b"")


@pytest.mark.slow
async def test_before_any_worker_has_run_the_commands_find_tenon_by_the_charts_objects(world, laptop):
    values = {"fullnameOverride": "scaler", "temporal": {"namespace": "eu"}}
    await world.apply(*of_kind(render(world.sandbox.env["PATH"], values, namespace="ops"), "Service", "Deployment"))

    lines = await laptop.tenon("history", code=1)

    assert ("-n ops svc/scaler-temporal 7233:7233\n" in lines, "TEMPORAL_NAMESPACE=eu\n" in lines) == (True, True)
    await laptop.tenon("pause")
    assert await world.kube.get("ConfigMap", "tenon-state", "ops")


@pytest.mark.slow
async def test_why_looks_in_the_namespace_of_the_context(world, laptop):
    laptop.env["SYSTEM_NAMESPACE"] = "ops"
    config = json.loads(Path(laptop.kubeconfig).read_text())
    config["contexts"].append({"name": "in-ops", "context": {**config["contexts"][0]["context"], "namespace": "ops"}})
    Path(laptop.kubeconfig).write_text(json.dumps(config))

    assert "no pod/a in namespace ops" in await laptop.tenon("why", "pod", "a", "--context", "in-ops", code=1)
    assert "in namespace shop" in await laptop.tenon("-n", "shop", "why", "po/a", "--context", "in-ops", code=1)
