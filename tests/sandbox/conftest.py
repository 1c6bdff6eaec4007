import asyncio

import pytest
from linode_api4 import LinodeClient

from sandbox.linode import Linode


class Api:
    """The real SDK, off the event loop that serves it."""

    def __init__(self, linode, *, token=None, version="v4beta"):
        self.client = LinodeClient(token or linode.token, base_url=f"{linode.url}/{version}", retry=False)
        self.cluster = f"/lke/clusters/{linode.cluster.id}"
        self.pools = f"{self.cluster}/pools"

    async def get(self, path, filters=None):
        return await asyncio.to_thread(self.client.get, path, filters=filters)

    async def post(self, path, data=None):
        return await asyncio.to_thread(self.client.post, path, data=data)

    async def put(self, path, data):
        return await asyncio.to_thread(self.client.put, path, data=data)

    async def delete(self, path):
        return await asyncio.to_thread(self.client.delete, path)

    async def create_pool(self, **fields):
        return await self.post(self.pools, {"type": "g6-standard-2", "count": 1, **fields})


@pytest.fixture
def api_for():
    return Api


@pytest.fixture
async def linode():
    """The stand-in alone, with one pool and no machines behind it."""
    async with Linode() as stand_in:
        stand_in.add_pool()
        yield stand_in


@pytest.fixture
def api(linode):
    return Api(linode)
