"""Names and payloads that a release put into histories stay readable: they may gain fields, and nothing else."""

import copy

import pytest

from tests.releases.contract import breaks, todays_contract
from tests.releases.sets import contract_of, releases


@pytest.mark.parametrize("release", releases())
def test_every_released_name_and_payload_is_still_served(release):
    assert list(breaks(contract_of(release), todays_contract())) == []


def claim_ref(contract):
    return contract["activities"]["launch_pool"]["arguments"][0]


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda contract: contract["activities"].pop("drain_node"), "drain_node is gone"),
        (lambda contract: claim_ref(contract)["properties"].pop("uid"), "uid is gone"),
        (lambda contract: claim_ref(contract)["required"].append("trace"), "now needs trace"),
        (lambda contract: claim_ref(contract)["properties"]["name"].update(maxLength=5), "gained the rule maxLength"),
        (lambda contract: claim_ref(contract)["properties"]["name"].update(type="integer"), "changed from string"),
    ],
)
def test_a_breaking_change_is_noticed(edit, complaint):
    edited = copy.deepcopy(released := contract_of("0.1.0"))
    edit(edited)

    [found] = breaks(released, edited)
    assert complaint in found
