"""The client against the stand-in, through the real `linode_api4`."""

import asyncio
import time

import pytest

from activities.clients.linode.client import LinodeClient
from activities.clients.linode.lke import LkeClient, list_clusters
from domain.cloudprovider import errors
from domain.cloudprovider.lke_pool_request import lke_pool_request
from sandbox.linode import Linode
from sandbox.linode.account import Cluster
from tests.support.objects import claim

REQUEST = lke_pool_request(claim(), "g6-standard-2", {}, "prod")


@pytest.fixture
async def linode():
    async with Linode(Cluster(label="prod", region="us-ord")) as stand_in:
        yield stand_in


@pytest.fixture
async def lke(linode):
    client = LinodeClient(f"{linode.url}/v4beta", linode.token, timeout_seconds=3)
    [cluster] = await list_clusters(client)
    yield LkeClient(client, cluster)
    client.close()


async def create(lke):
    return await lke.create_pool(REQUEST, send_by=time.time() + 60)


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ({"status": 408}, errors.UnknownOutcomeError),
        ({"status": 502, "html": True}, errors.UnknownOutcomeError),
        ({"status": 400, "html": True}, errors.UnknownOutcomeError),
        ({"status": 503, "headers": {"Retry-After": "1"}}, errors.UnknownOutcomeError),
        ({"status": 503, "headers": {"X-Maintenance-Mode": "all"}}, errors.RateLimitedError),
        ({"status": 429}, errors.RateLimitedError),
        ({"status": 400, "reason": "Account Limit reached. Please open a support ticket."}, errors.AccountError),
        ({"status": 403, "reason": "Unauthorized"}, errors.AccountError),
        ({"status": 400, "reason": "Length must be 3-50 characters"}, errors.RefusedError),
    ],
)
async def test_a_failed_create_is_sent_once_and_named_for_what_to_do(linode, lke, fault, kind):
    linode.fail("create_pool", **fault)
    with pytest.raises(kind):
        await create(lke)
    assert len(linode.calls("create_pool")) == 1


async def test_sold_out_is_told_from_other_refusals(linode, lke):
    linode.sold_out.add("g6-standard-2")
    with pytest.raises(errors.SoldOutError):
        await create(lke)


async def test_a_dropped_connection_and_a_silent_server_are_not_retried(linode, lke):
    linode.lose_reply("create_pool")
    with pytest.raises(errors.UnknownOutcomeError):
        await create(lke)
    hold = linode.hold_reply("create_pool")
    with pytest.raises(errors.UnknownOutcomeError, match="Timeout"):
        await create(lke)
    hold.release()
    assert len(linode.calls("create_pool")) == 2


async def test_nothing_is_sent_while_throttled_or_after_its_time(linode, lke):
    with pytest.raises(errors.RateLimitedError):
        await lke.create_pool(REQUEST, send_by=time.time() - 1)
    linode.fail("list_pools", status=429, headers={"Retry-After": "60"})
    for attempt in (lke.pools, lambda: create(lke)):
        with pytest.raises(errors.RateLimitedError):
            await attempt()
    assert not linode.calls("create_pool")


async def test_callers_that_wait_together_share_one_listing_of_our_pools_only(linode, lke):
    foreign = linode.add_pool("g6-standard-2")
    ours = await create(lke)

    listings = await asyncio.gather(*(lke.pools() for _ in range(20)))
    assert [[pool.id for pool in listing] for listing in listings] == [[ours.id]] * 20
    assert len(linode.calls("list_pools")) == 1
    assert await lke.pool(foreign.id) is None
