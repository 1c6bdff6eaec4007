"""The version and the protection that a new LKE pool is asked to have."""

from dataclasses import replace
from datetime import timedelta

import pytest

from activities.cloudprovider.catalog import CatalogSource
from domain.cloudprovider.errors import RefusedError
from domain.state.timing import Timing
from tests.support.providers import MODES, open_account
from worker.cli.doctor.protection import compare_protection

NEWER = "v1.35.0+lke1"


@pytest.mark.parametrize("needed", [True, False])
async def test_an_enterprise_pool_names_the_version_that_the_cluster_has_at_that_moment(needed):
    async with open_account("enterprise", needs_pool_version=needed) as account:
        linode = account.linode
        await account.buy("lke")
        linode.cluster = replace(linode.cluster, k8s_version=NEWER)
        await account.buy("lke", name="b")
        assert [call.body["k8s_version"] for call in linode.calls("create_pool")] == ["v1.34.3+lke1", NEWER]

        bare = account.client.call("post", "/lke/clusters/1001/pools", {"type": "g6-standard-2", "count": 1})
        if needed:
            with pytest.raises(RefusedError, match="k8s_version"):
                await bare
        else:
            assert (await bare)["k8s_version"] == NEWER


async def test_a_standard_pool_names_no_version():
    async with open_account() as account:
        await account.buy("lke")
        assert "k8s_version" not in account.linode.calls("create_pool")[0].body


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dry_run", [True, False])
async def test_the_catalogue_follows_an_upgrade_of_the_cluster(mode, dry_run):
    async with open_account() as account:
        source, seen = CatalogSource(account.client, account.cluster, 0.075, dry_run=dry_run, mode=mode), []
        for version in ("1.34", "1.35"):
            account.linode.cluster = replace(account.linode.cluster, k8s_version=version)
            await source.refresh(Timing(dry_run_period=timedelta(microseconds=1)))
            seen.append(source.catalog.lke.k8s_version)
        assert seen == ["1.34", "1.35"]


@pytest.mark.parametrize("by_default", [True, False])
@pytest.mark.parametrize(
    ("fixed", "asked"), [(["enabled", "enabled"], "enabled"), (["enabled", "disabled"], None), ([], None)]
)
async def test_encryption_is_asked_for_when_every_fixed_pool_has_it(fixed, asked, by_default):
    async with open_account(encrypts_pools_by_default=by_default) as account:
        account.linode.pools.clear()
        for encryption in fixed:
            account.linode.add_pool().disk_encryption = encryption
        _, machine = await account.buy("lke")

        assert account.linode.calls("create_pool")[0].body.get("disk_encryption") == asked
        assert (account.held(machine).disk_encryption == "enabled") == bool(asked or by_default)


async def findings(account):
    rows = await account.client.list("/lke/clusters/1001/pools")
    return [each.message for each in compare_protection(account.cluster, rows, buys_pools=True)]


async def test_an_unencrypted_pool_of_tenons_is_reported_and_does_not_set_the_example():
    async with open_account() as account:
        _, older = await account.buy("lke")
        assert await findings(account) == []
        account.linode.pools[5001].disk_encryption = "enabled"
        await account.lke.pools()
        _, newer = await account.buy("lke", name="b")

        assert account.held(newer).disk_encryption == "enabled"
        assert await findings(account) == [
            f"the fixed LKE pools have disk encryption, and Tenon's LKE pool {older.id} does not"
        ]


@pytest.mark.parametrize("shows_default", [True, False])
async def test_the_doctor_reports_a_firewall_that_differs_from_the_fixed_pools(shows_default):
    async with open_account("enterprise", shows_default_firewall=shows_default) as account:
        fixed = account.linode.pools[5001]
        fixed.firewall_id = 12345
        [before] = await findings(account)
        assert "firewall 12345, and Tenon's will get LKE's default" in before

        _, machine = await account.buy("lke")
        assert await findings(account) == [
            f"the fixed LKE pools have firewall 12345, and Tenon's LKE pool {machine.id} does not"
        ]
        account.held(machine).firewall_id = 12345
        assert await findings(account) == []
        fixed.firewall_id = account.held(machine).firewall_id = None
        assert await findings(account) == []
