"""Every wait and deadline, in one object."""

from datetime import timedelta
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field

from domain.apis.duration import parse_duration

_LONGEST = timedelta(days=3650)


def _go_duration(value: object) -> object:
    # Payloads spell a duration the ISO way, as in PT5S.
    return parse_duration(value) if isinstance(value, str) and not value.startswith("P") else value


Duration = Annotated[timedelta, BeforeValidator(_go_duration), Field(ge=timedelta(0), le=_LONGEST)]
Period = Annotated[timedelta, BeforeValidator(_go_duration), Field(gt=timedelta(0), le=_LONGEST)]


class Timing(BaseModel, frozen=True):
    """docs/reference/settings.md says what each one is for."""

    batch_idle: Duration = timedelta(seconds=1)
    batch_max: Duration = timedelta(seconds=10)
    provisioning_period: Period = timedelta(seconds=10)
    disruption_period: Period = timedelta(seconds=10)
    status_period: Period = timedelta(seconds=5)
    resync_period: Period = timedelta(seconds=150)
    sweep_period: Period = timedelta(minutes=2)
    catalog_period: Period = timedelta(hours=12)
    dry_run_period: Period = timedelta(minutes=1)
    crd_period: Period = timedelta(minutes=1)
    supervision_period: Period = timedelta(seconds=30)
    startup_wait: Duration = timedelta(minutes=1)

    poll: Period = timedelta(seconds=1)
    slow_poll: Period = timedelta(seconds=10)
    safety_net: Period = timedelta(minutes=1)
    heartbeat: Period = timedelta(seconds=10)

    settle: Duration = timedelta(seconds=20)
    orphan_settle: Duration = timedelta(seconds=30)
    avoid_plan: Duration = timedelta(minutes=3)
    launch_deadline: Period = timedelta(minutes=5)
    registration_deadline: Period = timedelta(minutes=15)
    initialization_deadline: Period = timedelta(minutes=15)
    opening_hold: Duration = timedelta(minutes=1)
    undeclared_taint_wait: Duration = timedelta(minutes=2)
    breaker_hold: Duration = timedelta(hours=6)

    validation: Duration = timedelta(seconds=15)
    binding_settle: Duration = timedelta(seconds=2)
    replacement_deadline: Period = timedelta(minutes=10)
    landing: Duration = timedelta(seconds=5)
    moving_patience: Duration = timedelta(minutes=5)
    minimum_drain: Duration = timedelta(seconds=5)
    stuck_pod: Duration = timedelta(minutes=1)
    repair_after: Duration = timedelta(minutes=30)
    accelerator_repair_after: Duration = timedelta(minutes=10)

    @property
    def lease(self) -> timedelta:
        """How long the leader's Lease lasts without being renewed."""
        return self.heartbeat * 1.5
