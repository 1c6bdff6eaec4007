"""Linode may show a tag in another case than Tenon sent, or not at all."""

import pytest

from domain.apis.launch_record import launch_record
from domain.cloudprovider.errors import LinodeError, RefusedError
from domain.cloudprovider.tags import Ownership, claim_key, retagged
from domain.nodeclaim.garbage_collection import Inventory
from domain.state.timing import Timing
from tests.support.lifecycle import patched
from tests.support.objects import NOW, claim
from tests.support.providers import MODES, open_account

OLDER = ["Kubernetes.io/Cluster/PROD=owned", "karpenter.k8s.linode/LKE-managed=True", "LKE-cluster-name=Prod"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("switch", [None, "keeps_first_spelling", "tag_filter_ignores_case", "tags_outlive_objects"])
async def test_a_machine_is_found_whichever_spelling_linode_shows(mode, switch):
    async with open_account(**({switch: False} if switch else {})) as account:
        account.linode.tags = list(OLDER)
        its_claim, machine = await account.buy(mode)

        assert (OLDER[0] in machine.tags) == (switch in (None, "tag_filter_ignores_case"))
        assert [each.id for each in await account.providers.of(mode).everything()] == [machine.id]
        assert [each.id for each in (await account.providers.find(its_claim)).machines] == [machine.id]
        assert not [call for call in account.linode.ledger if call.method == "PUT"]


@pytest.mark.parametrize("mode", MODES)
async def test_the_sweep_knows_the_owner_of_a_machine_whose_every_tag_is_in_another_case(mode):
    async with open_account() as account:
        its_claim, machine = await account.buy(mode)
        account.held(machine).tags = [tag.upper() for tag in machine.tags]

        [listed] = await account.providers.of(mode).everything()
        assert listed.owner == claim_key(its_claim.metadata.uid)
        unwanted = (len(list(Inventory([listed], each).unwanted({}, Timing(), NOW))) for each in ([its_claim], []))
        assert list(unwanted) == [0, 1]


def test_the_go_providers_tags_are_known_in_any_case():
    ours = Ownership("prod", "1-1")
    assert ours.is_ours([tag.upper() for tag in ours.descriptive_tags(claim())])
    assert ours.is_a_namesakes([tag.upper() for tag in Ownership("prod", "2-2").new_tags(claim())])


@pytest.mark.parametrize("mode", MODES)
async def test_tags_that_a_create_reply_lacks_are_set_again(mode):
    async with open_account(drops_tags="on create") as account:
        _, machine = await account.buy(mode)
        assert [each.id for each in await account.providers.of(mode).everything()] == [machine.id]


@pytest.mark.parametrize("mode", MODES)
async def test_a_machine_that_cannot_be_tagged_is_deleted_or_else_named(mode):
    async with open_account(drops_tags="always") as account:

        async def launch(name):
            its_claim, machine = await account.buy(mode, name=name)
            await account.providers.of(mode).bring_up(its_claim, launch_record(its_claim), machine)

        with pytest.raises(RefusedError, match=r"without the tag .* so Tenon deleted it"):
            await launch("a")
        assert len(account.linode.instances) == 1

        account.linode.fail("delete_pool" if mode == "lke" else "delete_instance")
        with pytest.raises(RefusedError, match=r"(LKE pool|Linode) \d+ without .* could not delete it yet"):
            await launch("b")


async def left_untagged(account, mode, **edits):
    """Buys a machine whose tags and deletion both fail. Returns its claim, which has yet to launch, and the machine."""
    account.linode.fail("delete_pool" if mode == "lke" else "delete_instance")
    launched, machine = await account.buy(mode)
    record = launch_record(launched).model_copy(update={"node_name": machine.nodes[0].name, **edits})
    return patched(
        launched, {"metadata": {"annotations": record.to_annotation()}, "status": {"providerID": ""}}
    ), machine


@pytest.mark.parametrize("mode", MODES)
async def test_a_machine_that_was_left_untagged_is_tagged_at_a_later_look(mode):
    async with open_account(drops_tags="always") as account:
        (its_claim, machine), provider = await left_untagged(account, mode), account.providers.of(mode)
        assert (await provider.retagged(its_claim, launch_record(its_claim))).fault

        account.assume(drops_tags="on create")

        assert not (await provider.retagged(its_claim, launch_record(its_claim))).fault
        assert [each.id for each in await provider.everything()] == [machine.id]


@pytest.mark.parametrize("mode", MODES)
async def test_a_machine_that_was_left_untagged_is_found_for_deletion_until_it_is_gone(mode):
    async with open_account(drops_tags="always") as account:
        (its_claim, machine), providers = await left_untagged(account, mode), account.providers
        account.linode.fail("delete_pool" if mode == "lke" else "delete_instance")
        with pytest.raises(LinodeError):
            await providers.of(mode).delete(machine)

        [found] = (await providers.find_to_delete(its_claim)).machines
        await providers.of(mode).delete(found)

        assert ((await providers.find_to_delete(its_claim)).machines, len(account.linode.instances)) == ((), 1)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", ["launched", "another plan", "another claim's"])
async def test_no_other_untagged_machine_is_found_for_deletion(mode, case):
    async with open_account(drops_tags="always") as account:
        edits = {"plan": "g6-standard-8"} if case == "another plan" else {}
        its_claim, machine = await left_untagged(account, mode, **edits)
        if case == "launched":
            its_claim = patched(its_claim, {"status": {"providerID": f"linode://{machine.nodes[0].instance_id}"}})
        elif case == "another claim's":
            account.held(machine).tags = ["tenon/claim=ffff"]

        assert (await account.providers.find_to_delete(its_claim)).machines == ()


@pytest.mark.parametrize(
    ("current", "wanted", "before", "written"),
    [
        (["Team", "theirs"], ["team"], [], None),
        (["Team", "theirs"], ["team"], ["TEAM"], None),
        (["OLD", "theirs"], ["new", "New"], ["old"], ["theirs", "new"]),
        (["old"], [], ["old"], []),
    ],
)
def test_an_instance_is_retagged_only_for_more_than_a_spelling(current, wanted, before, written):
    assert retagged(current, wanted, before) == written
