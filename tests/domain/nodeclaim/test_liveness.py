"""A deadline holds whichever call fails."""

import pytest

from domain.nodeclaim.liveness import after_failed_step
from tests.domain.nodeclaim.scenes import LAUNCHED, REGISTERED, RETIRING, SERVING, claim, node, outcome
from tests.support.lifecycle import ApiServer
from tests.support.objects import NOW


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

    wait = api.apply(after_failed_step(api.seen, "denied by policy", NOW))

    assert outcome(api, wait) == expected
    assert "denied by policy" in (wait.message if expected == "StepFailing" else str(api.claim.annotations))
