"""A failure stays with its object, backs off, and is told without the text of an unknown error."""

from datetime import timedelta
from unittest.mock import Mock

import pytest

from activities.clients.failures import Failures
from activities.clients.kube.errors import KubeError
from domain.state.failures import after_attempt
from domain.state.timing import Timing
from tests.support.objects import NOW, claim


@pytest.fixture
def failures():
    return Failures(Mock(), Mock(), Timing())


def raising(error):
    async def work():
        raise error

    return work


async def succeed():
    pass


@pytest.mark.parametrize("status", [400, 401, 403, 422, 429, 500, 503, 504])
async def test_a_refusal_backs_off_for_its_object_alone(failures, status):
    assert not await failures.attempt(claim("a"), "step", raising(KubeError(status, "denied")))

    assert "denied" in failures.of(claim("a"), "step").message
    assert not await failures.attempt(claim("a"), "step", succeed)
    assert await failures.attempt(claim("b"), "step", succeed)
    assert await failures.attempt(claim("a"), "another step", succeed)


async def test_an_outage_is_blamed_on_no_object(failures):
    with pytest.raises(KubeError):
        await failures.attempt(claim("a"), "step", raising(KubeError(0, "down")))
    assert failures.current == []


async def test_the_text_of_a_crash_is_not_shown_since_it_may_hold_a_secret(failures):
    await failures.attempt(claim("a"), "step", raising(ValueError("hunter2")))

    [failure] = failures.current
    assert ("ValueError" in failure.message, "hunter2" in failure.message) == (True, False)


def test_the_wait_doubles_up_to_the_resync_period():
    failure, waits = None, []
    for _ in range(100):
        failure = after_attempt(failure, "pod/a", "step", "denied", Timing(), NOW)
        waits.append(failure.retry_at - NOW)

    assert [*waits[:3], waits[-1]] == [timedelta(seconds=each) for each in (2, 4, 8, 150)]
