"""What happened and what it cost, from the workflows' pages, `tenon history`, `tenon why` and `tenon cost`."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.api.sdk.v1 import WorkflowMetadata
from temporalio.client import Client

from domain.apis import names
from sandbox.machines import Boot
from tests.behaviour.test_disruption import drift, until_revisions, until_unmarked
from tests.support.manifests import deployment, node_claim, node_pool, pdb
from tests.support.telemetry import scrape
from tests.support.world import annotations_of, name_of

SECRET = "annotation-value-4711"


async def report(world, *arguments):
    code, output, errors = await world.tenon(*arguments, "-o", "json")
    assert code == 0, errors
    return json.loads(output)


async def page_of(world, workflow_id):
    return await (await world.workflow(workflow_id)).query("__temporal_workflow_metadata", result_type=WorkflowMetadata)


async def until_page(world, workflow_id, *texts):
    async def check():
        page = (await page_of(world, workflow_id)).current_details
        assert all(text in page for text in texts), page
        return page

    return await world.until(check, f"{texts} on the page of {workflow_id}")


async def listed(world, query):
    return [each.id async for each in (await world.temporal()).list_workflows(query)]


async def test_history_tells_of_a_rollout_a_pause_and_a_forced_drain_without_events_or_a_worker(world):
    worker = await world.start(node_pool(), deployment(), pdb(minAvailable=1))
    [old], [first_pod] = await world.until_initialized(), map(name_of, await world.until_running(1))
    old_id, old_node = f"nodeclaim/{name_of(old)}", old["status"]["nodeName"]

    edit = {"metadata": {"labels": {"revision": "2"}, "annotations": {"token": SECRET}}}
    await world.kube.patch("NodePool", "default", {"spec": {"template": edit}})
    held = await world.until_status(old_id, waitingFor="PodDisruptionBudget default/web")
    assert held["drift"].endswith('annotations.token was added; labels.revision went from unset to "2"')
    await world.kube.delete("PodDisruptionBudget", "web", "default")
    [new] = await until_revisions(world, 1)
    [second_pod] = map(name_of, await world.until_running(1))
    new = await world.kube.get("NodeClaim", name_of(new))
    new_id, gone = f"nodeclaim/{name_of(new)}", await (await world.workflow(old_id)).result()
    assert [each["pod"] for each in gone["evicted"]] == [f"default/{first_pod}"]
    assert [each["node"] for each in gone["replacements"]] == [new["status"]["nodeName"]]
    await until_unmarked(world)

    on_call = await Client.connect(world.sandbox.temporal.address, identity="on-call")
    await on_call.get_workflow_handle("scheduling").signal("pause-disruption", {"reason": "incident", "for": "2d"})
    await world.apply(pdb(minAvailable=1))
    await world.until(lambda: pdb_is_read(world))
    await world.kube.delete("NodeClaim", name_of(new))
    await world.until_status(new_id, waitReason="PodsLeaving", deadline=None, paused=False)
    await until_page(world, new_id, "The pause does not protect this node")
    await world.annotate("NodeClaim", name_of(new), {names.TERMINATION_TIMESTAMP: "2020-01-01T00:00:00Z"})
    await (await world.workflow(new_id)).result()
    await world.signal("scheduling", "resume-disruption")
    await world.until(lambda: world.logged("disruption resumed"))
    await world.until_initialized()
    assert (await scrape(worker)).sum("tenon_billed_dollars_total") == pytest.approx(0.108)
    await worker.stop()
    for event in await world.kube.list("Event", "default"):
        await world.kube.delete("Event", name_of(event), "default")

    history = await report(world, "history")
    story = iter(f"{each['kind']} {each['object']} {each['message']}" for each in history["events"])
    for words in (
        (f"purchase {old_id}", "for 1 pod of default/web"),
        (f"drift {old_id}", "labels.revision"),
        ("decision disruption/", f"It removes {old_id} (Node {old_node})"),
        (f"purchase {new_id}",),
        (f"eviction {old_id}", first_pod, "Drifted"),
        (f"removal {old_id}", "Drifted"),
        ("pause cluster", "by on-call", "incident"),
        (f"eviction {new_id}", second_pod, "past any PodDisruptionBudget"),
        (f"removal {new_id}", "was deleted"),
        ("resume cluster",),
    ):
        assert any(all(word in line for word in words) for line in story), (words, history)
    assert "shorter than the period" in history["notes"][0]
    assert SECRET not in json.dumps([history, gone, held])
    [decision] = await listed(world, f"TenonNodes = '{old_node}' AND TenonNodePools = 'default'")
    assert (await report(world, "why", decision))["state"] == "Done"
    assert old_node in (await report(world, "why", f"pod/{first_pod}"))["why"][0]
    cost = await report(world, "cost")
    assert (cost["billed"], cost["rows"][0]["machines"]) == (0.108, len(world.creates))


async def pdb_is_read(world):
    return (await world.kube.get("PodDisruptionBudget", "web", "default"))["status"].get("expectedPods")


@pytest.mark.slow
async def test_pages_offer_the_pause_and_say_what_had_no_effect(world):
    driver = {"key": "example.com/driver", "effect": "NoSchedule"}
    world.machines.boot = Boot(extra_taints=[driver])
    await world.start(node_pool(), node_claim("stuck", startupTaints=[driver]))
    stuck = await world.until_status("nodeclaim/stuck", waitingFor="example.com/driver", atDeadline="gives up")
    assert timedelta(minutes=13) < datetime.fromisoformat(stuck["deadline"]) - datetime.now(UTC) < timedelta(minutes=16)
    assert (await report(world, "why", "nodeclaim/stuck"))["why"][:2] == stuck["explanation"]

    for workflow_id in ("scheduling", "nodeclaim/stuck"):
        menu = (await page_of(world, workflow_id)).definition.signal_definitions
        assert [each.name for each in menu] == ["pause-disruption", "resume-disruption"]
        await world.signal(workflow_id, "pause")
        await until_page(world, workflow_id, "the signal 'pause' did nothing", '"for": "2h"')
    await world.signal("scheduling", "pause-disruption", {"nodePool": "defualt", "fro": "2h"})
    await until_page(world, "scheduling", "there is no NodePool defualt", "is not one of reason")
    await world.annotate("NodePool", "default", {names.PAUSED: "ticket 7"})
    await until_page(world, "scheduling", "kubectl annotate nodepool/default tenon/paused-")
    assert (await report(world, "why", "nodepool/default"))["state"] == "Paused"
    await world.annotate("NodePool", "default", {names.PAUSED: None})
    await world.signal("nodeclaim/stuck", "pause-disruption", {"for": "1s"})
    await world.until(lambda: len(world.logged("disruption resumed")) == 2)

    events = [each for each in (await report(world, "history"))["events"] if each["kind"] in ("pause", "resume")]
    assert [each["kind"] for each in events if each["object"] == "nodepool/default"] == ["pause", "resume"]
    assert "ran out" in events[-1]["message"]

    workflow = await world.workflow("nodeclaim/stuck")
    first_run = (await workflow.describe()).run_id
    while (await workflow.describe()).run_id == first_run:
        for _ in range(100):
            await workflow.signal("changed")
    await until_page(world, "nodeclaim/stuck", "kubectl delete nodeclaim stuck", "Bought LKE pool")
    await world.until(lambda: only_running_runs_have_the_phase(world))
    assert [each["kind"] for each in (await report(world, "history", "--node", "stuck"))["events"]].count(
        "purchase"
    ) == 1
    assert (await report(world, "cost"))["billed"] == 0.036


async def only_running_runs_have_the_phase(world):
    return await listed(world, "TenonPhase = 'Initializing'") == ["nodeclaim/stuck"]


@pytest.mark.slow
async def test_a_pause_that_is_sent_to_a_decision_pauses_its_nodes(world):
    await world.start(node_pool(), deployment(cpu="1500m"))
    [old] = map(name_of, await world.until_initialized())
    await world.until_running(1)
    world.machines.boot = Boot(join_seconds=None)
    await drift(world)
    await world.until(lambda: len(world.pools) == 2)
    decision = f"disruption/{json.loads(annotations_of(await world.kube.get('NodeClaim', old))[names.DECISION])['id']}"
    await until_page(world, decision, "Cancel and Terminate do not stop", f"nodeclaim%2F{old}")

    await world.signal(decision, "pause-disruption", "not now")

    assert (await (await world.workflow(decision)).result())["phase"] == "Undone"
    await world.until_status(f"nodeclaim/{old}", paused=True)
    await world.until(lambda: len(world.pools) == 1)
    await world.after_searches()
    assert len(world.creates) == 2
    cost = await report(world, "cost", "--by", "namespace")
    assert (cost["billed"], cost["neverServed"]) == (0.072, 0.036)
    assert [cost["rows"][place]["name"] for place in (0, -1)] == ["default", "(idle)"]
    assert sum(each["hourlyPrice"] for each in cost["rows"]) == pytest.approx(0.036, abs=1e-5)
    assert (await report(world, "why", "deploy/web"))["state"] == "Running"


@pytest.mark.slow
async def test_a_duplicate_and_an_orphan_are_in_the_bill_and_in_the_history(world):
    await world.start()
    late = world.linode.hold_request("create_pool")
    await world.apply(node_claim("lone"))
    await world.until_initialized()
    late.release()
    await world.until_event("DuplicateMachineRemoved")
    [instance] = (world.linode.instances[each.nodes[0].instance_id] for each in world.pools)
    instance.created -= 2.5 * 3600
    await world.kube.patch("NodeClaim", "lone", {"metadata": {"finalizers": None}})
    await world.kube.delete("NodeClaim", "lone")
    await world.until_nothing_is_left()

    cost, history = await report(world, "cost"), await report(world, "history")

    assert (cost["machines"], cost["billed"], cost["neverServed"]) == (2, 0.144, 0.036)
    assert sum(each["object"].startswith("machine/") for each in history["events"]) == 2
