"""A deadline holds whichever call fails."""

from datetime import timedelta

import pytest

from domain.nodeclaim.liveness import after_failed_step
from domain.state.failures import after_attempt
from domain.state.timing import Timing
from tests.domain.nodeclaim.scenes import LAUNCHED, REGISTERED, RETIRING, SERVING, claim, node, outcome
from tests.support.lifecycle import ApiServer
from tests.support.objects import NOW


def failed(seconds_ago):
    since = NOW - timedelta(seconds=seconds_ago)
    return after_attempt(None, "nodeclaim/a", "step", "denied by policy", Timing(), since)


@pytest.mark.parametrize(
    ("failing", "expected"),
    [
        (claim((), age=299), "StepFailing"),
        (claim((), age=301), "LaunchTimeout"),
        (claim(LAUNCHED, age=900), "StepFailing"),
        (claim(LAUNCHED, age=901), "RegistrationTimeout"),
        (claim(REGISTERED, age=900), "StepFailing"),
        (claim(REGISTERED, age=901), "InitializationTimeout"),
        (claim(SERVING, age=9000), "StepFailing"),
        (claim(LAUNCHED, RETIRING, age=9000), "StepFailing"),
    ],
)
def test_a_failing_step_waits_until_the_deadline_of_its_phase(failing, expected):
    api = ApiServer(failing, node() if failing.launched else None)

    wait = api.apply(after_failed_step(api.seen, failed(60), NOW))

    assert outcome(api, wait) == expected
    assert "denied by policy" in (wait.message if expected == "StepFailing" else str(api.claim.annotations))


def test_one_error_after_a_long_outage_costs_no_node():
    api = ApiServer(claim(LAUNCHED, age=9000), node())

    assert outcome(api, api.apply(after_failed_step(api.seen, failed(59), NOW))) == "StepFailing"
