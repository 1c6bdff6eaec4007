"""The short form of the fault campaign, and the proof that its judge can fail. `make campaign` runs the long one."""

import pytest

from tests.campaign.report import describe
from tests.campaign.run import Script, run
from tests.support.commits import RELEASE_0_1_0, unpack_or_skip

HAND = (
    "reply lost",
    "worker killed while buying",
    "watches stale",
    "Linode 5xx",
    "Temporal wiped",
    "write late",
    "machine deleted",
    "workflows terminated",
)


@pytest.mark.timeout(900)
async def test_a_short_campaign_breaks_no_rule(sandbox, tmp_path):
    outcome = await run(sandbox, tmp_path, Script(seed=1, faults=HAND, seconds=40, fewest_faults=len(HAND)))

    print((tmp_path / "diary.log").read_text())
    assert not outcome.breaches, describe(outcome)


@pytest.mark.timeout(900)
@pytest.mark.slow
async def test_without_the_look_before_a_create_call_the_judge_finds_a_machine_bought_twice(sandbox, tmp_path):
    script = Script(seed=1, faults=("reply lost",), seconds=0, fewest_faults=1, blind=True)

    outcome = await run(sandbox, tmp_path, script)

    assert outcome.surplus_within == 1
    assert "bought twice" in {each.rule for each in outcome.breaches}


@pytest.mark.timeout(900)
@pytest.mark.slow
@pytest.mark.parametrize(("fault", "rule"), [("NodeClaim update denied", "starved"), ("pool never joins", "waste")])
async def test_the_worker_of_0_1_0_breaks_the_rules_that_were_added_since(sandbox, tmp_path, fault, rule):
    unpack_or_skip(RELEASE_0_1_0, tmp_path / "source")
    script = Script(seed=1, faults=(fault,), seconds=0, fewest_faults=1, commit=RELEASE_0_1_0)

    outcome = await run(sandbox, tmp_path, script)

    print(describe(outcome))
    assert rule in {each.rule for each in outcome.breaches}


@pytest.mark.timeout(900)
@pytest.mark.slow
async def test_tenon_cost_gives_the_stand_ins_bill_with_surplus_and_recycled_machines(sandbox, tmp_path):
    hand = ("write too late", "machine recycled", "workflows terminated", "node never joins", "claims restored")
    hand += ("worker killed while buying", "machine deleted")

    outcome = await run(sandbox, tmp_path, Script(seed=1, faults=hand, seconds=40, fewest_faults=len(hand)))

    print((tmp_path / "diary.log").read_text())
    assert not outcome.breaches, describe(outcome)
