"""Emptiness and drift: replacements first, within budgets, and undone when anything goes wrong."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from domain.apis import names
from sandbox.machines import Boot
from tests.support import manifests
from tests.support.manifests import deployment, node_pool, pdb
from tests.support.stale_watch import stale_pod_watch
from tests.support.world import annotations_of, condition, name_of, taint_keys

ONE_AT_A_TIME = {"budgets": [{"nodes": "1"}]}
WHEN_EMPTY = {"consolidateAfter": "0s", "consolidationPolicy": "WhenEmpty"}


async def drift(world, pool="default", revision="2"):
    await world.kube.patch("NodePool", pool, {"spec": {"template": {"metadata": {"labels": {"revision": revision}}}}})


async def until_revisions(world, count, pool="default", revision="2"):
    async def check():
        claims = await world.kube.list("NodeClaim", labels=f"{names.NODE_POOL}={pool}")
        assert [claim["metadata"]["labels"].get("revision") for claim in claims] == [revision] * count
        return claims

    return await world.until(check, f"{count} claims of {pool} at revision {revision}")


async def until_unmarked(world):
    async def check():
        for claim in await world.claims():
            assert names.DECISION not in annotations_of(claim)
            assert not condition(claim, "DisruptionReason")
        return not any(names.DISRUPTED_TAINT in taint_keys(node) for node in await world.nodes())

    await world.until(check, "every mark of a decision to go")


async def test_an_empty_node_stays_for_consolidate_after(world):
    await world.start(node_pool(disruption={"consolidateAfter": "1h"}), deployment())
    await world.until_running(1)
    [claim] = await world.until_initialized()
    await world.scale("web", 0)
    await world.after_searches(4)
    assert not world.logged("decided to disrupt")
    assert (await world.kube.get("NodeClaim", name_of(claim)))["status"]["lastPodEventTime"]

    await world.kube.patch("NodePool", "default", {"spec": {"disruption": {"consolidateAfter": "1s"}}})
    await world.until_nothing_is_left()


async def test_a_rollout_brings_each_replacement_up_first_and_keeps_to_its_budget(world):
    await world.start(node_pool(disruption=ONE_AT_A_TIME), deployment(replicas=3, cpu="1500m"), pdb(maxUnavailable=1))
    old = await world.until_initialized(3)
    await world.until_running(3)
    most_disrupted, fewest_ready = 0, 3

    async def watch_from_outside():
        nonlocal most_disrupted, fewest_ready
        nodes = {}
        async for change, node in world.kube.watch("Node"):
            nodes[name_of(node)] = None if change == "DELETED" else node
            ours = [each for each in nodes.values() if each and names.INITIALIZED in each["metadata"]["labels"]]
            serving = [each for each in ours if names.EXCLUDE_FROM_LOAD_BALANCERS not in each["metadata"]["labels"]]
            running_machines = {instance.label for instance in world.linode.instances.values()}
            tainted = [each for each in ours if names.DISRUPTED_TAINT in taint_keys(each)]
            most_disrupted = max(most_disrupted, sum(name_of(each) in running_machines for each in tainted))
            fewest_ready = min(fewest_ready, len(serving)) if tainted else fewest_ready

    watching = asyncio.create_task(watch_from_outside())
    await drift(world)
    await until_revisions(world, 3)
    await world.until_running(3)
    await until_unmarked(world)
    watching.cancel()

    assert (most_disrupted, fewest_ready, len(world.creates)) == (1, 3, 6)
    story = " ".join(line["text"] for line in (await world.status(f"nodeclaim/{name_of(old[0])}"))["story"])
    assert "Leaving: Drifted: replace g6-standard-2 with g6-standard-2, same price" in story
    decision = await world.workflow(f"disruption/{world.logged('decided to disrupt')[0]['decision']}")
    assert (await decision.result())["phase"] == "Done"
    assert (await (await decision.describe()).static_summary()).startswith("Drifted: replace g6-standard-2")


async def test_r10_a_protected_pod_that_the_watch_has_not_shown_calls_the_removal_off(world, tmp_path):
    async with stale_pod_watch(world.sandbox, tmp_path) as (kubeconfig, pod_changes_flow):
        await world.start(node_pool(), deployment(), KUBECONFIG=kubeconfig, waits={"binding_settle": "4s"})
        [claim] = await world.until_initialized()
        await world.until_running(1)
        await world.scale("web", 0)
        await world.kube.patch("NodePool", "default", {"spec": {"disruption": WHEN_EMPTY}})
        async for _, changed in world.kube.watch("Node"):
            if names.DISRUPTED_TAINT in taint_keys(changed):
                break

        # As if kube-scheduler had chosen the node just before the taint landed.
        pod_changes_flow.clear()
        protected = {names.DO_NOT_DISRUPT: "true"}
        await world.apply(manifests.pod("job", annotations=protected, nodeName=claim["status"]["nodeName"]))
        await world.until_event("ConsolidationRejected", "Called off")
        pod_changes_flow.set()

        await until_unmarked(world)
        await world.after_searches()
        assert (len(await world.running("job")), len(world.pools)) == (1, 1)
        world.close()


@pytest.mark.slow
async def test_r11_a_scheduled_freeze_holds_an_empty_node_and_reads_zero_for_every_reason(world):
    began = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(minutes=5)
    freeze = {"nodes": "0", "schedule": f"{began.minute} {began.hour} * * *", "duration": "12h"}
    await world.start(node_pool(disruption={**WHEN_EMPTY, "budgets": [{"nodes": "2"}, freeze]}), deployment())
    await world.until_initialized()

    async def budgets():
        _, output, _ = await world.tenon("status", "-o", "json")
        return json.loads(output)["nodePools"][0]["budgets"]

    opens_at = (began + timedelta(hours=12)).strftime("%Y-%m-%dT%H:%M:%SZ")
    frozen = {reason: {"allowed": 0, "opensAt": opens_at} for reason in ("Empty", "Drifted", "Underutilized")}
    assert await budgets() == frozen
    await world.scale("web", 0)
    await world.until_event("DisruptionBlocked", "No allowed disruptions")
    await world.after_searches()
    assert (len(world.pools), await budgets()) == (1, frozen)

    await world.kube.patch("NodePool", "default", {"spec": {"disruption": {"budgets": [{"nodes": "2"}]}}})
    await world.until_nothing_is_left()


async def test_a_budget_that_cannot_be_parsed_allows_nothing_and_is_reported(world):
    budgets = [{"nodes": "100%"}, {"nodes": "5", "schedule": "61 * * * *", "duration": "1h"}]
    await world.start(node_pool(disruption={**WHEN_EMPTY, "budgets": budgets}), deployment())
    await world.until_initialized()
    await world.scale("web", 0)

    found = await world.until_condition("NodePool", "default", "DisruptionHealthy", "False", "InvalidBudget")
    await world.until_event("InvalidBudget")
    await world.after_searches()
    assert "budgets[1]" in found["message"]
    assert not world.logged("decided to disrupt")


@pytest.mark.slow
async def test_r12_a_rollout_whose_replacements_never_join_stops_after_three_and_starves_no_other(world):
    pools = [node_pool(name, disruption=ONE_AT_A_TIME) for name in "ab"]
    apps = [deployment(name, replicas=2, cpu="1500m", nodeSelector={names.NODE_POOL: name}) for name in "ab"]
    await world.start(*pools, *apps, waits={"replacement_deadline": "10s"})
    await world.until_initialized(4)
    old = await world.kube.list("NodeClaim", labels=f"{names.NODE_POOL}=a")
    usual = world.machines.boot
    world.machines.boot_for = lambda pool: Boot(join_seconds=None) if f"{names.NODE_POOL}=a" in pool.tags else usual

    await drift(world, "a")
    await drift(world, "b")
    await until_revisions(world, 2, "b")
    await world.until_condition("NodePool", "a", "DisruptionHealthy", "False", "ReplacementsFailing")
    await world.until_event("ReplacementsFailing", "3 replacements in a row")
    await world.until_initialized(4)
    await until_unmarked(world)
    await world.after_searches()
    kept = await world.kube.list("NodeClaim", labels=f"{names.NODE_POOL}=a")
    assert list(map(name_of, kept)) == list(map(name_of, old))
    assert (len(world.creates), len(world.pools)) == (4 + 2 + 3, 4)

    world.machines.boot_for = None
    await world.signal("scheduling", "resume-disruption", {"nodePool": "a"})
    await until_revisions(world, 2, "a")


async def test_a_decision_goes_on_after_a_wipe_without_buying_again(world):
    await world.start(node_pool(), deployment(cpu="1500m"))
    await world.until_initialized()
    world.machines.boot = Boot(join_seconds=6)
    await drift(world)
    await world.until(lambda: len(world.creates) == 2)

    await world.sandbox.temporal.wipe()
    await until_revisions(world, 1)
    await world.until_running(1)
    await until_unmarked(world)
    assert (len(world.creates), len(world.pools)) == (2, 1)


async def test_r4_a_node_that_never_initializes_goes_at_a_deadline_and_is_tried_three_times(world):
    never = {"key": "example.com/driver", "effect": "NoSchedule"}
    pool = node_pool(
        plans=["g6-standard-2", "g6-standard-4"], template={"startupTaints": [never], "expireAfter": "Never"}
    )
    await world.start(pool, deployment(), waits={"initialization_deadline": "2s"})

    await world.until_event("InitializationTimeout", "example.com/driver")
    await world.until_condition("NodePool", "default", "LaunchesHealthy", "False", "InitializationFailing")
    await world.until_nothing_is_left()
    await world.after_rounds()
    assert [call.body["type"] for call in world.creates] == ["g6-standard-2", "g6-standard-4", "g6-standard-2"]

    await world.kube.patch("NodePool", "default", {"spec": {"template": {"spec": {"startupTaints": []}}}})
    await world.until_running(1)


@pytest.mark.slow
async def test_a_node_whose_drain_is_called_off_leaves_its_decision(world):
    slow = {"sandbox.tenon/stop-seconds": "600"}
    daemon = manifests.daemon_set(annotations=slow, terminationGracePeriodSeconds=600)
    await world.start(node_pool(), daemon, deployment(replicas=2, cpu="1"))
    kept, going = map(name_of, await world.until_initialized(2))
    await world.until_running(2, "agent")
    await world.scale("web", 0)
    await world.until(lambda: _none(world.pods))
    await world.kube.patch("NodePool", "default", {"spec": {"disruption": WHEN_EMPTY}})
    for name in (kept, going):
        await world.until_status(f"nodeclaim/{name}", phase="Draining")

    await world.kube.patch("NodePool", "default", {"spec": {"disruption": {"consolidateAfter": "Never"}}})
    await world.annotate("NodeClaim", kept, {names.RETIRING: None})
    await world.until_status(f"nodeclaim/{kept}", phase="Serving")
    await world.sandbox.temporal.wipe()
    [decided] = world.logged("decided to disrupt")
    await world.until_status(f"disruption/{decided['decision']}", phase="Draining")
    assert {names.RETIRING, names.DECISION}.isdisjoint(annotations_of(await world.kube.get("NodeClaim", kept)))


async def _none(listing):
    return not await listing()


@pytest.mark.slow
async def test_a_replacement_that_a_new_pod_takes_is_given_back_rather_than_kept_past_the_limit(world):
    await world.start(node_pool(limits={"cpu": "2"}), deployment(cpu="1500m"))
    [old] = await world.until_initialized()
    launch = world.linode.hold_request("create_pool")
    await drift(world)
    await launch.reached.wait()
    await world.apply(deployment("late", cpu="1500m"))
    await world.until(lambda: world.pods("late"))
    launch.release()

    await world.until(lambda: world.linode.calls("delete_pool"))
    [kept] = await world.until_initialized()
    assert (name_of(kept), len(await world.running())) == (name_of(old), 1)
