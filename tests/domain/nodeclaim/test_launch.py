from dataclasses import replace

import pytest

from domain.apis.launch_record import launch_record
from domain.cloudprovider import errors
from domain.cloudprovider.machine import Search
from domain.nodeclaim.actions import Wait, WaitReason
from domain.nodeclaim.launch import (
    CREATE_QUEUED,
    BringUp,
    Create,
    after_bring_up,
    after_create,
    decide_launch,
    decide_launch_deadline,
)
from tests.domain.nodeclaim.scenes import bought, claim, lke_pool, node, outcome, record, seconds
from tests.support.lifecycle import ApiServer
from tests.support.objects import CATALOG, NOW, cluster

WAITING = Wait(WaitReason.LINODE_ERROR, "Linode")


@pytest.mark.parametrize(
    ("written", "found", "expected"),
    [
        ({}, (), Create),
        (record(outcome="refused", failures=2), (), Create),
        (record(settles_at=NOW), (), Create),
        (record(settles_at=NOW + seconds(1)), (), Wait),
        (record(settles_at=NOW + seconds(1)), (lke_pool(1),), BringUp),
        (record(failures=3), (lke_pool(1),), BringUp),
        (bought(), (), BringUp),
    ],
)
def test_another_create_needs_a_look_that_began_after_the_settling_time_and_found_nothing(written, found, expected):
    api = ApiServer(claim((), written))
    assert type(api.apply(decide_launch(api.seen, Search(found, NOW), CATALOG, NOW + seconds(60)))) is expected


def test_three_failed_creates_give_the_claim_up_and_avoid_the_type_for_its_pool_only():
    api = ApiServer(claim((), record(outcome="refused", failures=3, plan="g6-standard-4")))
    assert outcome(api, api.apply(decide_launch(api.seen, Search((), NOW), CATALOG, NOW))) == "LaunchFailed"
    assert [(each.plan, each.node_pool) for each in api.state.avoided] == [("g6-standard-4", "default")]


@pytest.mark.parametrize(
    ("error", "expected", "recorded", "avoided_for"),
    [
        (errors.RefusedError("no"), "LinodeError", ("refused", 1), []),
        (errors.UnknownOutcomeError("500"), "LinodeError", ("sent", 1), []),
        (errors.RateLimitedError("429", 7), "RateLimited", ("refused", 0), []),
        (errors.AccountError("limit", "AccountLimitReached"), "LinodeError", ("refused", 0), []),
        (errors.SoldOutError("sold out"), "InsufficientCapacityError", ("refused", 1), [""]),
    ],
)
def test_only_an_error_that_may_be_the_instance_types_counts_against_it(error, expected, recorded, avoided_for):
    api = ApiServer(claim((), record()))
    wait = api.apply(after_create(api.seen, launch_record(api.claim), error, CATALOG, NOW))

    after = launch_record(api.claim)
    assert (outcome(api, wait), (after.outcome, after.failures)) == (expected, recorded)
    assert [each.node_pool for each in api.state.avoided] == avoided_for


@pytest.mark.parametrize(
    ("age", "written", "joined", "wait", "expected"),
    [
        pytest.param(300, {}, None, WAITING, "LinodeError", id="in time"),
        pytest.param(301, {}, None, WAITING, "LaunchTimeout", id="late"),
        pytest.param(301, record(outcome="refused"), None, WAITING, "LaunchTimeout", id="just refused"),
        pytest.param(301, record(), None, WAITING, "LinodeError", id="may have just been bought"),
        pytest.param(301, bought(), None, WAITING, "LinodeError", id="just bought"),
        pytest.param(301, bought(sent_at=NOW - seconds(300)), None, WAITING, "LaunchTimeout", id="never started"),
        pytest.param(301, bought(sent_at=NOW - seconds(300)), node(), WAITING, "LinodeError", id="joined meanwhile"),
        pytest.param(301, {}, None, CREATE_QUEUED, "CreateQueued", id="queued"),
    ],
)
def test_the_launch_deadline_spares_a_machine_that_may_yet_work(age, written, joined, wait, expected):
    api = ApiServer(claim((), written, age=age), joined)
    assert outcome(api, api.apply(decide_launch_deadline(api.seen, wait, NOW))) == expected


@pytest.mark.parametrize(("deleted", "expected"), [(True, "LaunchFailed"), (False, "LinodeError")])
def test_a_machine_that_was_deleted_for_its_fault_is_not_waited_for(deleted, expected):
    api, machine = ApiServer(claim((), bought())), replace(lke_pool(1), fault="no tags", deleted=deleted)
    request, refusal = BringUp(launch_record(api.claim), machine), errors.RefusedError(machine.fault)

    assert outcome(api, api.apply(after_bring_up(api.seen, request, refusal, cluster(), NOW))) == expected
