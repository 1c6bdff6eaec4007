"""Tenon's calls for plain Linodes, against the stand-in."""

import asyncio
import time

import pytest

from activities.clients.linode.client import LinodeClient
from activities.clients.linode.instances import CreateLimit, InstanceClient
from activities.cloudprovider.instance import InstanceProvider
from domain.apis.meta import ObjectMeta
from domain.cloudprovider.errors import RefusedError, UnknownOutcomeError
from domain.cloudprovider.instance_request import instance_label
from domain.cloudprovider.machine import provider_id
from domain.cloudprovider.tags import Ownership
from domain.nodeclaim.garbage_collection import Inventory
from domain.state.timing import Timing
from sandbox.linode import Linode
from sandbox.linode.rate_limits import RateLimit
from tests.support.objects import claim


@pytest.fixture
async def linode():
    async with Linode() as stand_in:
        yield stand_in


@pytest.fixture
def instances(linode):
    client = LinodeClient(f"{linode.url}/v4beta", linode.token, 10)
    yield InstanceClient(client, Ownership("prod", "uid"))
    client.close()


async def create(instances, label, secrets=()):
    request = {"label": label, "type": "g6-standard-2", "region": "us-ord"}
    return await instances.create(request, send_by=time.time() + 60, secrets=secrets)


async def test_a_burst_of_creates_is_never_throttled(linode, instances):
    linode.rate_limits["create_instance"], limit = RateLimit(5, 0.3), CreateLimit(5, 0.3)

    async def in_turn(number):
        async with limit.turn(patience=60) as turn:
            turn.used = True
            await create(instances, f"node-{number}")

    await asyncio.gather(*map(in_turn, range(17)))
    assert [call.status for call in linode.calls("create_instance")] == [200] * 17


async def test_a_turn_that_sent_nothing_is_handed_on_and_one_that_did_is_not():
    limit, granted = CreateLimit(1, 1000), []
    for used in (False, True, False):
        async with limit.turn(patience=0.2) as turn:
            turn.used = used
            granted.append(turn.granted)
    assert granted == [True, True, False]


async def test_a_taken_label_means_look_again_and_a_refusal_quotes_no_secret(linode, instances):
    await create(instances, "node-1")
    with pytest.raises(UnknownOutcomeError):
        await create(instances, "node-1")
    password, user_data = "p" * 40, "u" * 5000
    linode.fail("create_instance", 400, f"{password} is weak and so is {user_data}")
    with pytest.raises(RefusedError, match=r"400: \(hidden\) is weak and so is \(hidden\)$"):
        await create(instances, "node-2", [password, user_data])


async def test_a_clone_of_a_node_is_reported_and_never_taken_for_a_machine_of_ours(linode, instances):
    its_claim = claim().model_copy(update={"metadata": ObjectMeta(name="web", uid="01234567-89ab-cdef")})
    label, tags = instance_label(its_claim), instances.ownership.new_tags(its_claim)
    original, clone = (linode.add_instance(each, tags=tags) for each in (label, f"{label}-clone"))
    provider = InstanceProvider(instances, None, Timing())

    async def strays(claim):
        return list(Inventory([], [claim]).strays(instances.ownership, await instances.tagged()))

    assert [each.id for each in await provider.everything()] == [original.id]
    assert [each.id for each in await provider.find(its_claim, None)] == [original.id]
    [(number, report)] = await strays(its_claim)
    assert (number, "as a clone would" in report) == (clone.id, True)

    # A claim that names it by its ID shows that it is a node that someone renamed.
    its_claim = its_claim.model_copy(
        update={"status": its_claim.status.model_copy(update={"provider_id": provider_id(number)})}
    )
    assert [each.id for each in await provider.find(its_claim, None)] == [clone.id]
    assert await strays(its_claim) == []
