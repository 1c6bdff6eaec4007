"""Keeps the deadlines of a node's launch, registration and initialization while their steps keep failing."""

from dataclasses import replace
from datetime import datetime

from domain.nodeclaim.actions import Actions, Observed, SetStatus, Wait, WaitReason
from domain.nodeclaim.initialization import Unready, await_readiness
from domain.nodeclaim.launch import decide_launch_deadline
from domain.nodeclaim.registration import await_node


def failing_step(error: str) -> Wait:
    return Wait(WaitReason.STEP_FAILING, f"a step that keeps failing ({error})", polling=True)


def after_failed_step(seen: Observed, error: str, now: datetime) -> Actions:
    """Waits to try again, or gives the claim up if the deadline of its phase has passed."""
    claim, wait = seen.claim, failing_step(error)
    if claim.leaving or claim.initialized:
        yield wait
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
                yield replace(wait, recheck=action.recheck) if isinstance(action, Wait) else action
