"""A machine that someone has locked against deletion."""

from contextlib import nullcontext
from unittest.mock import Mock

import pytest

from activities.nodeclaim.delete_locks import DeleteLocks
from domain.apis.names import DELETE_LOCK
from domain.cloudprovider.errors import AccountError, LockedError
from domain.nodeclaim.actions import PatchClaim
from tests.support.lifecycle import ApiServer
from tests.support.providers import MODES, open_account


def locks_of(account, api):
    async def update(_kind, _seen, change):
        api.apply([PatchClaim(change)])

    return DeleteLocks(Mock(update=update), account.providers, Mock(isolated=lambda *_: nullcontext()))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("reply", ["names the lock", "bare 403"])
async def test_a_lock_is_read_and_its_refusal_is_an_error_of_its_own(mode, reply):
    async with open_account(locked_reply=reply) as account:
        (claim, read_earlier), provider = await account.buy(mode), account.providers.of(mode)
        locks = locks_of(account, api := ApiServer(claim))
        assert not await locks.reread(claim)
        account.held(read_earlier).locks = ["cannot_delete"]
        assert await locks.reread(claim)
        assert api.claim.annotations[DELETE_LOCK] == "cannot_delete"

        for machine in (read_earlier, await provider.get(read_earlier.id)):
            with pytest.raises(LockedError, match=f"{machine.title} has the lock cannot_delete"):
                await provider.delete(machine)
        assert [call.method for call in account.linode.ledger].count("DELETE") == 1

        account.held(read_earlier).locks = []
        await provider.delete(read_earlier)
        assert await provider.everything() == []


async def test_a_refusal_of_an_unlocked_machine_is_not_taken_for_a_lock():
    async with open_account() as account:
        _, machine = await account.buy("lke")
        account.linode.fail("delete_pool", 403, "Unauthorized")
        with pytest.raises(AccountError):
            await account.providers.of("lke").delete(machine)


@pytest.mark.parametrize("covers_nodes", [True, False])
async def test_no_node_of_a_locked_shared_pool_is_deleted(covers_nodes):
    async with open_account(pool_lock_covers_nodes=covers_nodes) as account:
        claim, machine = await account.buy("lke")
        pool = account.held(machine)
        account.linode.resize_pool(pool, 2)
        pool.locks = ["cannot_delete"]

        [part] = (await account.providers.find(claim)).machines
        with pytest.raises(LockedError):
            await account.providers.of("lke").delete(part)
        assert (part.shared, pool.count, tuple(pool.tags)) == (True, 2, machine.tags)


@pytest.mark.parametrize("mode", MODES)
async def test_the_annotation_follows_the_lock_and_outlasts_a_short_listing(mode):
    async with open_account() as account:
        claim, machine = await account.buy(mode)
        api = ApiServer(claim)

        async def noted(locks, *, listed=True):
            account.held(machine).locks = locks
            machines = await account.providers.of(mode).everything() if listed else []
            await locks_of(account, api).note(machines, [api.claim])
            return api.claim.annotations.get(DELETE_LOCK)

        assert await noted(["cannot_delete_with_subresources"]) == "cannot_delete_with_subresources"
        assert await noted([], listed=False) == "cannot_delete_with_subresources"
        assert await noted([]) is None
