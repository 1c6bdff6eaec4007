"""One cluster, first as a plain Karpenter manifest and then with each annotation turned on."""

import json

import pytest

from domain.apis import names
from tests.behaviour.test_disruption import ONE_AT_A_TIME, drift
from tests.support.manifests import daemon_set, deployment, node_pool, pdb
from tests.support.world import annotations_of, condition, is_true, name_of

FROZEN = {"budgets": [{"nodes": "0"}]}


@pytest.mark.slow
async def test_full_nodes_make_room_for_a_daemon_set_one_at_a_time_and_only_when_asked(world):
    pool = node_pool(plans=["g6-standard-4"], disruption=ONE_AT_A_TIME)
    await world.start(pool, deployment(replicas=6, cpu="1200m"))
    await world.until_running(6)
    old = {name_of(claim) for claim in await world.until_initialized(2)}
    await world.apply(daemon_set(cpu="300m"))

    async def both_are_refused():
        return [condition(pod, "PodScheduled").get("reason") for pod in await world.pods("agent")] == [
            "Unschedulable"
        ] * 2

    await world.until(both_are_refused, "two pending pods of the DaemonSet")
    await world.annotate("NodePool", "default", {"tenon/make-room-for-daemonsets": "yes"})
    await world.until_event("InvalidAnnotation", '"true" or "false"')
    await world.after_searches(2)
    assert not world.logged("decided to disrupt")

    await world.annotate("NodePool", "default", {"tenon/make-room-for-daemonsets": "true"})
    most_leaving = 0

    async def replaced():
        nonlocal most_leaving
        claims = await world.claims()
        most_leaving = max(most_leaving, sum(is_true(claim, "DisruptionReason") for claim in claims))
        return old.isdisjoint(map(name_of, claims))

    await world.until(replaced, "both full nodes to go")
    await world.until_running(6)
    await world.until_running(3, "agent")
    await world.after_searches(2)
    assert (most_leaving, len(world.logged("decided to disrupt")), len(world.pools)) == (1, 2, 3)


@pytest.mark.slow
async def test_an_expired_node_waits_for_its_budget_and_its_replacement_only_when_asked(world):
    graceful = node_pool(template={"expireAfter": "10s"}, disruption=FROZEN)
    graceful["metadata"]["annotations"] = {"tenon/expiry": "graceful"}
    await world.start(graceful, deployment())
    [pod] = await world.until_running(1)
    [claim] = await world.until_initialized()

    await world.until_condition("NodeClaim", name_of(claim), "Drifted", reason="Expired")
    _, output, _ = await world.tenon("why", f"nodeclaim/{name_of(claim)}", "-o", "json")
    assert "allows no disruption" in json.loads(output)["why"][0]
    assert [name_of(each) for each in await world.running()] == [name_of(pod)]

    # For one node only: the freeze is back before its replacement has expired in its turn.
    await world.kube.patch("NodePool", "default", {"spec": {"disruption": ONE_AT_A_TIME}})
    await world.until_event("DisruptionTerminating", "Drifted: replace")
    await world.kube.patch("NodePool", "default", {"spec": {"disruption": FROZEN}})
    [replacement] = [each for each in await world.claims() if name_of(each) != name_of(claim)]
    assert is_true(replacement, "Ready")
    await world.until_gone("NodeClaim", name_of(claim))

    await world.until_condition("NodeClaim", name_of(replacement), "Drifted", reason="Expired")
    await world.annotate("NodePool", "default", {"tenon/expiry": None})
    await world.until_gone("NodeClaim", name_of(replacement))
    assert len(world.logged("decided to disrupt")) == 1


async def test_a_plain_manifest_gets_no_twin_and_no_note(world):
    await world.start(node_pool(), deployment(), pdb(minAvailable=1))
    [pod] = await world.until_running(1)
    [claim] = await world.until_initialized()

    await drift(world)
    await world.until_event("DisruptionBlocked", "never allows")
    await world.kube.delete("NodeClaim", name_of(claim))
    await world.until_event("FailedDraining")
    await world.after_rounds()

    [same] = await world.pods()
    assert (same["metadata"], len(world.creates)) == (pod["metadata"], 1)
    assert names.DECISION not in annotations_of(await world.kube.get("NodeClaim", name_of(claim)))
    assert not await world.events("InvalidAnnotation") + await world.events("SurgeRefused")
