"""`tenon doctor --launch` with a real worker."""

import asyncio
import json
import os
import pty
import signal
import sys
from dataclasses import replace

import pytest

from domain.apis import names
from sandbox.machines import Boot
from tests.support import manifests
from tests.support.instances import secrets_in
from tests.support.manifests import node_class, node_pool
from tests.support.world import name_of

PHASES = ["Launching", "Registering", "Initializing", "Serving", "Draining", "Deleting"]
ASLEEP = {names.SLEEP_SCHEDULE: "0 * * * *", names.SLEEP_DURATION: "2h"}
slow = pytest.mark.slow


async def start(world, *arguments, stdin=asyncio.subprocess.DEVNULL, **settings):
    environment = {name: value for name, value in {**os.environ, **world.sandbox.env, **settings}.items() if value}
    command = (sys.executable, "-P", "-m", "worker", "doctor", "--launch", *arguments)
    pipe = asyncio.subprocess.PIPE
    return await asyncio.create_subprocess_exec(*command, stdin=stdin, stdout=pipe, stderr=pipe, env=environment)


async def report_of(process):
    output, errors = await process.communicate()
    print(errors.decode(), output.decode())
    report = json.loads(output)
    assert process.returncode == (0 if report["healthy"] else 1)
    assert all(each["fix"] for each in report["checks"] if each["status"] in ("failed", "warning"))
    return report


async def launch(world, *arguments, **settings):
    return await report_of(await start(world, "--yes", "-o", "json", *arguments, **settings))


def said(report, *statuses):
    found = {}
    for each in report["checks"]:
        if each["status"] in statuses:
            found[each["check"]] = found.get(each["check"], "") + each["message"]
    return found


async def assert_nothing_is_left(world):
    assert (await world.claims(), world.pools, len(world.linode.instances)) == ([], [], 1)


@pytest.mark.parametrize(
    ("tier", "mode"),
    [
        ("standard", "lke"),
        pytest.param("enterprise", "lke", marks=slow),
        pytest.param("standard", "instance", marks=slow),
    ],
)
async def test_it_passes_with_the_workers_own_rights_and_no_workload_lands(world, tier, mode):
    world.linode.change_tier(tier)
    settings = {"KARPENTER_MODE": mode, "FEATURE_GATES": "MachineTaintPropagation=true"}
    pool = node_pool(plans=("g6-standard-4", "g6-standard-2"), disruption={"consolidateAfter": "0s"})
    pool["metadata"]["annotations"] = ASLEEP
    eager = manifests.pod("eager", tolerations=[{"operator": "Exists", "effect": "NoSchedule"}])
    eager["spec"]["nodeSelector"] = {names.NODE_POOL: "default"}
    await world.start(node_class(tags=["team=a"]), pool, eager, manifests.daemon_set(), **settings)

    report = await launch(world, KUBECONFIG=str(world.kubeconfig_for(**settings)), **settings)

    assert said(report, "failed", "warning") == {}
    assert said(report, "skipped").keys() == {"daemonsets"}
    assert "default/agent" in said(report, "skipped")["daemonsets"]
    assert "kube-system/" in said(report, "ok")["daemonsets"]
    assert (report["tier"], report["mode"], report["instanceType"]) == (tier, mode, "g6-standard-2")
    assert [each["phase"] for each in report["phases"]] == PHASES
    await assert_nothing_is_left(world)
    [create] = [*world.creates, *world.linode.calls("create_instance")]
    secrets = [world.linode.token, *(secrets_in(create.body) if mode == "instance" else ())]
    assert not [secret for secret in secrets if secret in json.dumps(report)]
    assert "nodeName" not in (await world.pods("eager"))[0]["spec"]


@slow
async def test_it_names_each_difference(world):
    world.machines.allocatable["g6-standard-2"] = {"memory": "3000Mi"}
    taint = {"key": "example.com/cni", "effect": "NoSchedule"}
    world.machines.boot = Boot(extra_taints=[taint], extra_taint_seconds=0.05)
    world.linode.assume = replace(world.linode.assume, drops_tags="on create")
    await world.start(node_pool())

    report = await launch(world)

    failures, warnings = said(report, "failed"), said(report, "warning")
    assert (failures.keys(), warnings.keys()) == ({"allocatable", "tags"}, {"taints"})
    assert "memory is 3000Mi, where Tenon assumed 3688Mi" in failures["allocatable"]
    assert "tenon/claim=" in failures["tags"]
    assert "example.com/cni:NoSchedule" in warnings["taints"]
    await assert_nothing_is_left(world)

    world.linode.assume = replace(world.linode.assume, drops_tags="always")
    assert "without the tag" in said(await launch(world), "failed")["launch"]
    await assert_nothing_is_left(world)
    state = await world.kube.get("ConfigMap", "tenon-state", "kube-system")
    assert "without the tag" not in state["data"].get("poolHealth", "")


@slow
@pytest.mark.parametrize("join_seconds", [0.3, None], ids=["serving", "never joining"])
async def test_killed_under_a_pause_it_leaves_no_machine(world, join_seconds):
    world.machines.boot = Boot(join_seconds=join_seconds)
    pool = node_pool(disruption={"budgets": [{"nodes": "0"}]})
    pool["metadata"]["annotations"] = {names.EXPIRY: "graceful"}
    await world.start(pool, waits={"safety_net": "10m"})
    assert (await world.tenon("pause"))[0] == 0

    process = await start(world, "--yes")
    await world.until(lambda: world.pools, "the machine")
    process.kill()
    await process.communicate()

    await world.until_nothing_is_left()
    assert len(world.creates) == 1


@slow
async def test_it_asks_renews_its_claim_and_on_ctrl_c_removes_the_node(world):
    world.machines.boot = Boot(join_seconds=None)
    await world.start(node_pool())

    refused = await start(world)
    errors = (await refused.communicate())[1].decode()
    assert (refused.returncode, "--yes" in errors, "$0.036/hour" in errors) == (2, True, True)

    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")
    declined = await start(world, stdin=terminal)
    assert ((await declined.communicate())[0], declined.returncode, world.creates) == (b"", 1, [])

    os.write(keyboard, b"y\n")
    process = await start(world, "-o", "json", stdin=terminal, LINODE_TOKEN="")

    async def is_renewed():
        return [each for each in await world.claims() if each["metadata"]["annotations"]["tenon/launch-check"] != "30s"]

    await world.until(is_renewed)
    process.send_signal(signal.SIGINT)
    report = await report_of(process)
    os.close(keyboard)
    os.close(terminal)
    assert said(report, "failed") == {"launch": "the check was interrupted"}
    assert "LINODE_TOKEN" in said(report, "skipped")["tags"]
    await assert_nothing_is_left(world)


@slow
async def test_a_static_pool_keeps_its_node_and_without_a_worker_nothing_is_bought(world):
    static = node_pool(replicas=1)
    del static["spec"]["disruption"]["consolidateAfter"]
    worker = await world.start(static, FEATURE_GATES="StaticCapacity=true")
    [claim] = await world.until_initialized()

    process = await start(world, "--yes", "--node-pool", "default")
    output = (await process.communicate())[0].decode()
    print(output)
    assert (process.returncode, "Registering" in output) == (0, True)
    assert [name_of(each) for each in await world.until_initialized()] == [name_of(claim)]

    worker.kill()
    assert "no worker is running" in said(await launch(world), "failed")["worker"]
    assert (len(await world.claims()), len(world.creates)) == (1, 2)
