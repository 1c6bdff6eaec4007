"""The pause holds: whoever sends it, whatever it carries, and whatever restarts."""

import asyncio
import json

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from domain.apis import names
from sandbox.machines import Boot
from tests.behaviour.test_disruption import ONE_AT_A_TIME, WHEN_EMPTY, drift, until_revisions, until_unmarked
from tests.support import manifests
from tests.support.manifests import deployment, node_claim, node_pool, pdb
from tests.support.world import annotations_of, name_of, taint_keys


async def temporal_cli(*arguments):
    process = await asyncio.create_subprocess_exec("temporal", "workflow", *arguments, stdout=asyncio.subprocess.PIPE)
    output, _ = await process.communicate()
    assert process.returncode == 0
    return output.decode()


async def pod_ids(world, app="web"):
    return {pod["metadata"]["uid"] for pod in await world.running(app)}


async def until_a_drain_is_held_by_the_pdb(world):
    async def draining():
        return next((name_of(claim) for claim in await world.claims() if names.RETIRING in annotations_of(claim)), None)

    name = await world.until(draining, "a drain")
    await world.until_status(f"nodeclaim/{name}", waitingFor="disruption budget")
    return name


async def test_a_pause_from_the_temporal_cli_stops_a_rollout_across_a_kill_while_provisioning_goes_on(world):
    # A moved pod is never Ready in time, so the PDB holds the first drain half way.
    slow_start = {"sandbox.tenon/ready-seconds": "5"}
    web = deployment(replicas=4, cpu="700m", annotations=slow_start)
    worker = await world.start(node_pool(disruption=ONE_AT_A_TIME), web, pdb(maxUnavailable=1))
    await world.until_initialized(2)
    await world.until_running(4)
    await drift(world)
    draining = await until_a_drain_is_held_by_the_pdb(world)

    await temporal_cli("signal", "-w", "scheduling", "--name", "pause-disruption", "--input", '"release day"')
    await world.until_status(f"nodeclaim/{draining}", waitingFor="release day")
    worker.kill()
    evictions = len(world.logged("evicted pod"))
    await world.until_running(4)
    pods = await pod_ids(world)
    await world.start_worker()

    await world.apply(deployment("new", cpu="1500m"))
    await world.until_running(1, "new")
    await world.after_searches()
    assert (await pod_ids(world), len(world.logged("evicted pod"))) == (pods, evictions)
    assert 0 < evictions < 4
    assert '"paused":true' in (await temporal_cli("query", "-w", "scheduling", "--name", "status")).replace(" ", "")

    await temporal_cli("signal", "-w", "scheduling", "--name", "resume-disruption")
    await until_revisions(world, 3)
    await world.until_running(4)


async def test_a_pause_sent_while_no_worker_runs_beats_the_first_eviction(world):
    worker = await world.start(node_claim("lone"), manifests.pod("job"), pdb("job", minAvailable=1))
    await world.until_running(1, "job")
    await world.until_initialized()
    await world.annotate("NodeClaim", "lone", {names.RETIRING: "Drifted"})
    await until_a_drain_is_held_by_the_pdb(world)
    worker.kill()

    await world.signal("scheduling", "pause-disruption")
    await world.kube.delete("PodDisruptionBudget", "job", "default")
    await world.start_worker()
    await world.until_status("nodeclaim/lone", waitingFor="a pause to end")
    assert len(await world.running("job")) == 1

    await world.annotate("NodeClaim", "lone", {names.RETIRING: None})
    await world.until_status("nodeclaim/lone", phase="Serving")
    await until_unmarked(world)


async def test_a_decision_that_is_not_yet_draining_rolls_back(world):
    await world.start(node_pool(), deployment(cpu="1500m"))
    [old] = await world.until_initialized()
    world.machines.boot = Boot(join_seconds=None)
    await drift(world)
    await world.until(lambda: len(world.pools) == 2)

    code, output, _ = await world.tenon("pause", "--reason", "incident")
    assert code == 0
    assert "Rolled back" in output
    assert "Drifted: replace g6-standard-2" in output
    assert "had already been" in output
    assert "Too late" not in output
    await until_unmarked(world)
    [kept] = await world.until_initialized()
    assert name_of(kept) == name_of(old)


@pytest.mark.slow
async def test_each_scope_holds_its_own_nodes_and_is_lifted_only_by_name(world):
    pools = [node_pool(name, disruption=WHEN_EMPTY) for name in ("signalled", "annotated", "single", "free")]
    apps = [deployment(name_of(pool), nodeSelector={names.NODE_POOL: name_of(pool)}) for pool in pools]
    await world.start(*pools)
    await world.signal("scheduling", "pause-disruption", {"reason": "audit", "nodePool": "signalled"})
    await world.annotate("NodePool", "annotated", {names.PAUSED: "ticket 7"})
    await world.apply(*apps)
    claims = {
        claim["metadata"]["labels"][names.NODE_POOL]: name_of(claim) for claim in await world.until_initialized(4)
    }
    await world.signal(f"nodeclaim/{claims['single']}", "pause-disruption", "debugging")
    for app in apps:
        await world.scale(name_of(app), 0)

    await world.until_gone("NodeClaim", claims["free"])
    code, output, _ = await world.tenon("resume", "-o", "json")
    assert (code, len(json.loads(output)["pauses"])) == (0, 3)
    await world.after_searches()
    assert len(world.pools) == 3
    await world.until_status(f"nodeclaim/{claims['annotated']}", paused=True)

    await world.signal("scheduling", "resume-disruption", {"nodePool": "signalled"})
    await world.until_gone("NodeClaim", claims["signalled"])
    await world.annotate("NodePool", "annotated", {names.PAUSED: None})
    await world.until_gone("NodeClaim", claims["annotated"])
    assert len(world.pools) == 1
    assert (await world.tenon("resume", "--node", claims["single"]))[0] == 0
    await world.until_nothing_is_left()


@pytest.mark.slow
async def test_a_pause_holds_expiry_until_it_runs_out_but_not_a_persons_delete(world):
    await world.start()
    await world.signal("scheduling", "pause-disruption")
    await world.apply(node_claim("expiring", expireAfter="1s"), node_claim("deleted"))
    await world.until_initialized(2)
    await world.until_status("nodeclaim/expiring", phase="Serving", waitingFor="has expired")

    await world.kube.delete("NodeClaim", "deleted")
    await world.until_gone("NodeClaim", "deleted")
    assert len(world.pools) == 1

    await world.signal("scheduling", "pause-disruption", {"for": "2s"})
    await world.until_nothing_is_left()
    await world.until_status("scheduling", paused=False)


@pytest.mark.slow
async def test_a_pause_holds_a_machine_that_joined_and_took_a_pod_after_its_launch_was_given_up(world):
    await world.start(waits={"launch_deadline": "2s"})
    await world.signal("scheduling", "pause-disruption")
    await world.after_sweeps(1)
    world.linode.lose_reply("create_pool")
    world.linode.fail("list_pools", status=500, times=None)
    await world.apply(node_claim("lone", terminationGracePeriod="1h"), deployment())
    await world.until_event("LaunchTimeout")
    await world.until_running(1)
    pods = await pod_ids(world)

    world.linode.clear_faults()
    await world.until_status("nodeclaim/lone", phase="Deleting", waitingFor="a pause to end")
    [node], [claim] = await world.nodes(), await world.claims()
    assert (await pod_ids(world), names.DISRUPTED_TAINT in taint_keys(node)) == (pods, True)
    assert names.TERMINATION_TIMESTAMP not in annotations_of(claim)
    told = json.loads((await world.tenon("pause", "-o", "json"))[1])
    assert ([each["nodeClaim"] for each in told["drainsStopped"]], told["goingAhead"]) == (["lone"], [])

    await world.signal("scheduling", "resume-disruption")
    await world.until_nothing_is_left()


@pytest.mark.slow
async def test_of_two_nodes_that_miss_their_deadline_in_a_pause_only_the_empty_one_goes(world):
    stuck = {"key": "example.com/starting", "effect": "NoSchedule"}
    await world.start(waits={"initialization_deadline": "10s"})
    await world.signal("scheduling", "pause-disruption")
    pod = manifests.pod("job", annotations={names.DO_NOT_DISRUPT: "true"}, tolerations=[{"key": stuck["key"]}])
    await world.apply(node_claim("used", startupTaints=[stuck], terminationGracePeriod="1h"), pod)
    await world.until_running(1, "job")
    await world.apply(node_claim("empty", startupTaints=[stuck]))
    await world.until_status("nodeclaim/used", phase="Draining", waitingFor="a pause to end")
    await world.until_gone("NodeClaim", "empty")
    assert annotations_of(await world.kube.get("NodeClaim", "used"))[names.GRACE_LEFT].startswith("1h")

    await world.signal("scheduling", "resume-disruption")
    await world.until_status("nodeclaim/used", waitingFor=names.DO_NOT_DISRUPT)
    assert (len(await world.running("job")), len(world.pools)) == (1, 1)


@pytest.mark.slow
async def test_paused_time_does_not_count_towards_the_grace_period(world):
    guarded = manifests.pod("job", annotations={names.DO_NOT_DISRUPT: "true"}, terminationGracePeriodSeconds=1)
    await world.start(node_claim("lone", terminationGracePeriod="10s"), guarded)
    await world.until_running(1, "job")
    await world.until_initialized()
    await world.annotate("NodeClaim", "lone", {names.RETIRING: "Drifted"})
    await world.until_event("TerminationGracePeriodExpiring")

    await world.signal("nodeclaim/lone", "pause-disruption", {"for": "14s"})
    await world.until_status("nodeclaim/lone", waitingFor="a pause to end")
    await world.until_status("nodeclaim/lone", paused=False, waitingFor=names.DO_NOT_DISRUPT)
    assert len(await world.running("job")) == 1
    await world.until_nothing_is_left()


async def test_no_signal_of_any_shape_stalls_a_workflow_and_an_unreadable_pause_still_pauses(world):
    await world.start(node_pool(), node_claim("lone"))
    await world.until_initialized()
    not_json = RawValue(Payload(metadata={"encoding": b"json/plain"}, data=b"\xff{"))
    unknown_encoding = RawValue(Payload(metadata={"encoding": b"binary/zip"}, data=b"PK"))
    too_deep = RawValue(Payload(metadata={"encoding": b"json/plain"}, data=b"[" * 50_000))
    half_a_pair = RawValue(Payload(metadata={"encoding": b"json/plain"}, data=b'{"\\ud800": "\\ud800"}'))
    shapes = [[42], [["a"]], [{"for": "soon"}], [{"nodepool": "a"}], ["a", "b"], [not_json], [unknown_encoding]]
    shapes += [[too_deep], [half_a_pair], [{"for": "9" * 30 + "h"}]]

    for workflow_id in ("scheduling", "nodeclaim/lone"):
        for arguments in shapes:
            await world.signal(workflow_id, "pause-disruption", *arguments)
            await world.signal(workflow_id, "resume-disruption", *arguments)
            status = await world.until_status(workflow_id, saved=True)
            assert (status["paused"], len(status["notUnderstood"])) == (True, 2), arguments
            await world.signal(workflow_id, "resume-disruption", None)
            await world.until_status(workflow_id, paused=False, saved=True)
    for workflow_id in ("scheduling", "housekeeping", "nodeclaim/lone"):
        for name in ("changed", "configure", "admit", "pods-pending", "pause"):
            await world.signal(workflow_id, name, not_json, 7)
    for decision in ("", "none" * 500):
        await world.signal(
            "scheduling", "admit", {"planned_at": "2030-01-01T00:00:00Z", "manifests": [{}], "decision": decision}
        )

    await world.apply(deployment(replicas=2, cpu="1500m"))
    await world.until_running(2)
    await world.after_sweeps(1)
