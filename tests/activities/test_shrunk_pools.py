"""A pool of Tenon's that the Go provider grew, and that has since lost the machine that it was bought for."""

from types import SimpleNamespace

from activities.clients.linode.models import LkePool, PoolNode
from activities.cloudprovider.lke import LkeProvider
from activities.nodeclaim.recycling import rebind_if_recycled
from domain.apis.launch_record import LaunchRecord
from domain.cloudprovider.tags import claim_tag
from tests.support.objects import claim

RECORD = LaunchRecord(claim_uid="uid-owner", outcome="created", creates=1, pool_id=5)
OWNER = claim("owner", meta={"annotations": RECORD.to_annotation()}, status={"providerID": "linode://1"})
GUEST = claim("guest", status={"providerID": "linode://2"})


def services_with(*claims):
    """They can only read, so a write fails the test."""

    async def pool(number):
        return LkePool(id=number, type="any", count=1, tags=[claim_tag(OWNER)], nodes=[PoolNode(id="b", instance_id=2)])

    lke = SimpleNamespace(pool=pool, node_name=lambda node: node.id, cluster=SimpleNamespace(id=7))
    watched = SimpleNamespace(objects={each.name: each for each in claims})
    return SimpleNamespace(lke=lke, cache=SimpleNamespace(node_claims=watched))


async def test_the_machine_that_is_left_goes_with_the_pools_claim_only_if_no_other_names_it():
    recycled = await LkeProvider(services_with(OWNER)).find(OWNER, RECORD)
    shrunk = await LkeProvider(services_with(OWNER, GUEST)).find(OWNER, RECORD)
    assert ([each.id for each in recycled.machines], shrunk.machines) == ([5], ())


async def test_another_claims_machine_is_not_taken_for_a_recycled_one():
    assert not await rebind_if_recycled(services_with(OWNER, GUEST), OWNER, None)
