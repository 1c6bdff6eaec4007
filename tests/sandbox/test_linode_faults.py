import asyncio
from functools import partial

import pytest
import requests
from linode_api4 import ApiError

from tests.support.waiting import eventually


async def test_a_failure_strikes_only_matching_calls_and_only_so_often(linode, api):
    linode.fail("create_pool", status=502, times=2, when=lambda body: body["type"] == "g6-standard-4")

    await api.create_pool(type="g6-standard-2")
    for _ in range(2):
        with pytest.raises(ApiError):
            await api.create_pool(type="g6-standard-4")
    await api.create_pool(type="g6-standard-4")

    assert [call.status for call in linode.calls("create_pool")] == [200, 502, 502, 200]
    assert len(linode.pools) == 3


async def test_an_html_failure_lasts_until_cleared(linode, api):
    linode.fail("*", status=400, times=None, html=True)

    for path in (api.pools, api.cluster):
        with pytest.raises(ApiError) as caught:
            await api.get(path)
        assert (caught.value.json, caught.value.response.headers["Server"]) == (None, "nginx")

    linode.clear_faults()
    assert (await api.get(api.pools))["results"] == 1


async def test_a_lost_reply_still_buys_the_pool(linode, api):
    linode.lose_reply("create_pool")

    with pytest.raises(requests.ConnectionError):
        await api.create_pool()

    assert len(linode.pools) == 2


async def test_a_held_reply_comes_after_the_pool_exists(linode, api):
    hold = linode.hold_reply("create_pool")
    creating = asyncio.create_task(api.create_pool())
    await hold.reached.wait()

    assert (await api.get(api.pools))["results"] == 2
    assert not creating.done()
    hold.release()
    assert (await creating)["id"] in linode.pools


async def test_a_held_request_lands_after_its_client_has_given_up(linode, api):
    hold = linode.hold_request("create_pool")
    api.client.session.post = partial(api.client.session.post, timeout=0.2)
    with pytest.raises(requests.ConnectionError, match="timed out"):
        await api.create_pool()
    await hold.reached.wait()
    assert (await api.get(api.pools))["results"] == 1

    hold.release()

    await eventually(lambda: len(linode.pools) == 2)


async def test_a_reset_drops_a_held_request(linode, api):
    hold = linode.hold_request("create_pool")
    creating = asyncio.create_task(api.create_pool())
    await hold.reached.wait()

    linode.reset()

    with pytest.raises(requests.ConnectionError):
        await creating
    assert (linode.pools, linode.ledger) == ({}, [])


async def test_a_short_listing_looks_complete(linode, api):
    linode.add_pool()
    linode.hide_pools(listings=1)

    listings = [await api.get(api.pools) for _ in range(2)]

    assert [(len(listing["data"]), listing["results"]) for listing in listings] == [(1, 1), (2, 2)]


def test_a_misspelt_operation_is_refused(linode):
    with pytest.raises(ValueError, match="create_pool"):
        linode.calls("create_pools")
