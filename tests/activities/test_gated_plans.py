"""Whatever Linode answers for a plan that it sells only to some accounts, the next claim gets another."""

import pytest

from domain.apis.launch_record import launch_record
from domain.cloudprovider.errors import AccountError, LinodeError
from domain.cloudprovider.machine import Search
from domain.nodeclaim.launch import MOST_FAILED_CREATES, after_create, decide_launch
from sandbox.linode import Plan, Price
from tests.domain.nodeclaim.scenes import claim, record
from tests.support.lifecycle import ApiServer
from tests.support.objects import CATALOG, NOW
from tests.support.providers import open_account

GATED = [
    ("lke", "standard", "g1-accelerated-netint-vpu-t1u1-s"),
    ("lke", "standard", "g8-premium-128-ht"),
    ("lke", "enterprise", "g2-gpu-rtx4000a1-s"),
    ("instance", "standard", "g3-gpu-rtxpro6000-blackwell-1"),
]


def sell(account, plan):
    account.linode.plans.setdefault(plan, Plan(plan, 8, 16384, 204800, Price(1)))


@pytest.mark.parametrize(("mode", "tier", "plan"), GATED)
@pytest.mark.parametrize("reply", ["400", "403", "account limit"])
async def test_a_refused_gated_plan_is_avoided(mode, tier, plan, reply):
    async with open_account(tier, gated_plan_reply=reply) as account:
        sell(account, plan)
        with pytest.raises(LinodeError) as refusal:
            await account.buy(mode, plan)

    api = ApiServer(claim((), record(plan=plan, failures=MOST_FAILED_CREATES - 1)))
    if api.apply(after_create(api.seen, launch_record(api.claim), refusal.value, CATALOG, NOW)):
        api.apply(decide_launch(api.seen, Search((), NOW), CATALOG, NOW))
    assert [each.plan for each in api.state.avoided] == [plan]


@pytest.mark.parametrize(("mode", "tier", "plan"), GATED)
async def test_an_account_that_may_have_a_gated_plan_gets_it(mode, tier, plan):
    async with open_account(tier) as account:
        sell(account, plan)
        assert (await account.buy(mode, plan))[1].instance_type == plan


@pytest.mark.parametrize(("plan", "status"), [("g6-standard-2", 403), ("g8-premium-128-ht", 401)])
async def test_a_fault_of_the_token_is_not_blamed_on_the_plan(plan, status):
    async with open_account() as account:
        sell(account, plan)
        account.linode.fail("create_pool", status, "Unauthorized")
        with pytest.raises(AccountError) as refusal:
            await account.buy("lke", plan)
        assert refusal.value.reason == "Unauthorized"
