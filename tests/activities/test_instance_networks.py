"""A plain Linode's network, on accounts with either kind of interface and with Network Helper on or off."""

import pytest

from domain.apis.launch_record import launch_record
from domain.cloudprovider.errors import InterfaceGenerationError, RefusedError
from tests.support.providers import open_account

IN_A_VPC = {"vpcID": 100, "firewallID": 12345, "ipv6Options": {"enableSLAAC": True}}


async def booted(account, name="a", **spec):
    claim, machine = await account.buy("instance", name=name, **spec)
    provider = account.providers.of("instance")
    await provider.bring_up(claim, launch_record(claim), await provider.get(machine.id))
    assert account.held(machine).status == "booting"
    return account.held(machine).plain


def creates(account):
    return [(call.body["interface_generation"], call.status) for call in account.linode.calls("create_instance")]


@pytest.mark.parametrize("refusal", ["field", "sentence"])
async def test_one_refusal_teaches_which_kind_of_interface_the_account_allows(refusal):
    async with open_account(interface_refusal=refusal) as account:
        account.linode.interface_generations = ["linode"]
        public, private = await booted(account, firewallID=12345), await booted(account, "b", **IN_A_VPC)
        assert creates(account) == [("legacy_config", 400), ("linode", 200), ("linode", 200)]
        assert public.interfaces == [{"public": {}, "firewall_id": 12345}]
        [interface] = private.interfaces
        assert (interface["firewall_id"], interface["vpc"]["subnet_id"]) == (12345, 102)
        assert interface["vpc"]["ipv4"]["addresses"][0]["nat_1_1_address"] == "auto"
        assert interface["vpc"]["ipv6"]["slaac"] == [{"range": "/64"}]

        account.linode.interface_generations = ["legacy_config"]
        await booted(account, "c")
        assert creates(account)[3:] == [("linode", 400), ("legacy_config", 200)]


async def test_an_account_that_allows_both_kinds_gets_the_one_with_a_private_address():
    async with open_account() as account:
        account.linode.interface_generations = ["linode", "legacy_config"]
        account.linode.fail("create_instance", 400, "Something else")
        with pytest.raises(RefusedError):
            await booted(account)
        await booted(account)
        assert creates(account) == [("legacy_config", 400), ("legacy_config", 200)]


async def test_each_kind_is_tried_only_once():
    async with open_account() as account:
        account.linode.fail("create_instance", 400, "interface_generation is not valid", times=None)
        with pytest.raises(InterfaceGenerationError):
            await booted(account)
        assert creates(account) == [("legacy_config", 400), ("linode", 400)]


@pytest.mark.parametrize("by_default", [True, False])
@pytest.mark.parametrize("spec", [{}, {"configuration": {"kernel": "linode/latest-64bit"}}])
async def test_network_helper_is_on_before_the_boot_whatever_the_accounts_default(by_default, spec):
    async with open_account() as account:
        account.linode.network_helper = by_default
        assert (await booted(account, **spec)).configs[0].helpers == {"distro": True, "network": True}
        account.linode.interface_generations = ["linode"]
        assert (await booted(account, "b", **spec)).network_helper


async def test_linode_refuses_a_boot_disk_under_8_gib():
    async with open_account() as account:
        with pytest.raises(RefusedError, match="boot_size"):
            await booted(account, osDisk={"size": "8191Mi"})
        await booted(account, osDisk={"size": "8Gi"})
