"""A machine is bought exactly once, whatever happens to the create call."""

import asyncio
import json

import pytest

from domain.apis import names
from sandbox.machines import Boot
from tests.support.manifests import deployment, node_claim, node_pool
from tests.support.world import annotations_of, name_of


async def test_r2_a_worker_killed_just_after_the_create_call_adopts_its_machine(world):
    hold = world.linode.hold_reply("create_pool")
    worker = await world.start(node_pool(), deployment())
    await hold.reached.wait()
    worker.kill()
    hold.release()

    await world.start_worker()
    await world.until_initialized()
    await world.until_running(1)
    assert (len(world.creates), len(world.pools)) == (1, 1)


async def test_r2_a_lost_reply_and_a_short_listing_buy_no_second_machine(world):
    await world.start(waits={"settle": "0s", "sweep_period": "1h"})
    await world.until(lambda: world.linode.calls("list_pools"), "the first sweep")
    world.linode.lose_reply("create_pool")
    world.linode.hide_pools(listings=1)
    await world.apply(node_claim("lone"))

    await world.until_initialized()
    assert (len(world.creates), len(world.pools)) == (1, 1)


async def test_a_write_that_lands_later_still_is_removed_and_counted(world):
    hold = world.linode.hold_request("create_pool")
    await world.start(node_claim("lone"), LINODE_CLIENT_TIMEOUT="2")
    await world.until_initialized()
    [kept] = world.pools
    hold.release()

    await world.until_event("DuplicateMachineRemoved")
    assert world.pools == [kept]

    async def counted():
        return (await world.kube.get("ConfigMap", "tenon-state", "kube-system"))["data"].get("duplicatesRemoved") == "1"

    await world.until(counted)


async def test_two_workers_buy_each_machine_once(world):
    await asyncio.gather(world.start(node_pool()), world.start_worker())
    await world.apply(deployment(replicas=6, cpu="1500m"))

    await world.until_running(6)
    await world.after_rounds()
    assert len(world.creates) == 6


@pytest.mark.parametrize("failure", [400, *(pytest.param(each, marks=pytest.mark.slow) for each in ("sold out", 500))])
async def test_r5_a_failing_pool_gives_way_to_its_fallback(world, failure):
    if failure == "sold out":
        world.linode.sold_out.add("g6-standard-4")
    else:
        in_first_pool = lambda body: body["type"] == "g6-standard-4"  # noqa: E731
        world.linode.fail("create_pool", status=failure, reason="Something new", times=None, when=in_first_pool)
    first, second = (
        node_pool("first", plans=["g6-standard-4"], weight=100),
        node_pool("second", plans=["g6-standard-6"], weight=10),
    )
    await world.start(first, second, deployment(replicas=3, cpu="3000m"))

    await world.until_running(3)
    await world.until_initialized(3)
    assert world.plans == ["g6-standard-6"] * 3
    assert sum(call.body["type"] == "g6-standard-4" for call in world.creates) <= (3 if failure == "sold out" else 9)


async def test_r5_a_stuck_claim_holds_up_no_other(world):
    hold = world.linode.hold_reply("create_pool")
    await world.start(node_claim("stuck", plans=["g6-standard-1"]), node_pool(), LINODE_CLIENT_TIMEOUT="120")
    await hold.reached.wait()
    await world.apply(deployment(cpu="1500m"))

    await world.until_running(1)
    assert json.loads(annotations_of(await world.kube.get("NodeClaim", "stuck"))[names.LAUNCH])["outcome"] == "sent"
    hold.release()


@pytest.mark.slow
async def test_throttling_and_the_account_limit_are_waited_out_on_the_same_plan(world):
    limit = "You've reached a limit for the number of active services on your account."
    world.linode.fail("create_pool", status=429, reason="Too many requests", times=2, headers={"Retry-After": "1"})
    world.linode.fail("create_pool", status=400, reason=limit, times=3)
    pool = node_pool(plans=["g6-standard-2", "g6-standard-4"])
    await world.start(pool, deployment(), waits={"safety_net": "1s"})

    await world.until_event("AccountLimitReached")
    await world.until_running(1)
    assert [call.body["type"] for call in world.creates] == ["g6-standard-2"] * 6


@pytest.mark.slow
async def test_a_machine_that_never_joins_is_deleted_at_the_deadline_and_its_pod_gets_another(world):
    joins = iter([Boot(join_seconds=None)] * 2)
    world.machines.boot_for = lambda pool: next(joins, world.machines.boot)
    await world.start(node_pool(), deployment(), waits={"registration_deadline": "4s"})

    await world.until_event("RegistrationTimeout")
    await world.until_running(1)
    [claim] = await world.until_initialized()
    await world.until_condition("NodePool", "default", "NodeRegistrationHealthy", "False", "RegistrationFailed")
    assert [pool.nodes[0].id in claim["status"]["nodeName"] for pool in world.pools] == [True]


@pytest.mark.slow
async def test_deadlines_that_pass_while_no_worker_runs_cost_no_working_node(world):
    waits = {"launch_deadline": "1s", "registration_deadline": "1s"}
    hold = world.linode.hold_reply("create_pool")
    worker = await world.start(node_pool(), deployment())
    await hold.reached.wait()
    worker.kill()
    hold.release()
    await world.until_running(1)
    [before] = await world.claims()

    await world.start_worker(waits)
    [after] = await world.until_initialized()
    assert (name_of(after), len(world.creates)) == (name_of(before), 1)
