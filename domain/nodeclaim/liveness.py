"""Gives a claim up when its machine is lost, or when its steps keep failing past the deadline of its phase."""

from dataclasses import replace
from datetime import datetime

from domain.apis.deletion_reason import DeletionReason
from domain.nodeclaim.actions import Actions, DeleteClaim, Observed, SetStatus, Wait, WaitReason
from domain.nodeclaim.failures import count_failure
from domain.nodeclaim.initialization import Unready, await_readiness
from domain.nodeclaim.launch import decide_launch_deadline
from domain.nodeclaim.registration import await_node
from domain.state.failures import Failure


def failing_step(error: str) -> Wait:
    return Wait(WaitReason.STEP_FAILING, f"a step that keeps failing ({error})", polling=True)


def after_loss(seen: Observed, reason: DeletionReason, now: datetime) -> Actions:
    """Deletes a claim whose Node or machine has gone. One that never got to work was bought in vain."""
    if not (seen.claim.leaving or seen.claim.initialized):
        yield count_failure(seen, reason.message, now)
    yield DeleteClaim(reason)


def after_failed_step(seen: Observed, failure: Failure, now: datetime) -> Actions:
    """Waits to try again, or gives the claim up if the deadline of its phase has passed."""
    claim, wait = seen.claim, failing_step(failure.message)
    if claim.leaving or claim.initialized:
        yield wait.until(None, "the step is tried again until it works")
    elif now < (patience := failure.since + seen.timing.safety_net):
        # After an outage the deadline may be long past, and one more try may find a node that works.
        yield wait.until(patience, "the deadline of its phase applies, if the step still fails")
    elif not claim.launched:
        yield from decide_launch_deadline(seen, wait, now)
    else:
        decided = (
            await_readiness(seen, Unready("StepFailing", wait.message), now)
            if claim.registered
            else await_node(seen, wait.message, now)
        )
        for action in decided:
            # The status may be the very thing that cannot be written.
            if not isinstance(action, SetStatus):
                yield replace(action, reason=wait.reason, polling=True) if isinstance(action, Wait) else action
